"""The hooks that a pydantic-ai capability can have."""

import inspect
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability, Hooks

from pytest_advisors.checks._bridges import described
from pytest_advisors.integrations._frameworks.hooks import elsewhere, overridden

__tracebackhide__ = True

METHODS = [
    name
    for name, _ in inspect.getmembers(AbstractCapability, inspect.isfunction)
    if not name.startswith("_")
]
_HOOK_STARTS = ("before_", "after_", "wrap_", "on_", "prepare_", "process_", "handle_", "compact_")
HOOKS = [name for name in METHODS if name.startswith(_HOOK_STARTS)]
MAKERS = {"for_agent", "for_run"}


def checked(layer: Any) -> Any:
    """A capability, or a function that makes one for each run."""
    if isinstance(layer, type) or not (callable(layer) or isinstance(layer, AbstractCapability)):
        raise misplaced(layer, "Expected an instance of a pydantic-ai capability")
    return layer


def misplaced(thing: object, expected: str) -> TypeError:
    advice = elsewhere(thing, "pydantic_ai")
    if isinstance(thing, AbstractCapability):
        advice = " Put it in a list."
    elif isinstance(thing, AbstractAgent):
        advice = " Pass the agent itself, not a list that holds it."
    return TypeError(f"{expected}; got {described(thing)}.{advice}")


def name_of(layer: Any) -> str:
    checked(layer)
    return getattr(layer, "id", None) or getattr(layer, "__name__", type(layer).__name__)


def capabilities_of(agent: Any) -> list[Any]:
    """Those that the agent was given, without the ones that every agent has."""
    always = {type(each) for each in leaves(Agent().root_capability)}
    return [each for each in leaves(agent.root_capability) if type(each) not in always]


def leaves(layer: Any) -> list[Any]:
    if isinstance(layer, CombinedCapability):
        return [leaf for inner in layer.capabilities for leaf in leaves(inner)]
    return [layer]


def methods_of(layer: object) -> list[str]:
    """The hooks that it has, and the other methods by which it shapes a run."""
    if not isinstance(layer, AbstractCapability):
        return []  # A function that makes a capability for each run.
    if isinstance(layer, Hooks):
        own = overridden(type(layer), Hooks, METHODS)
        return [name for name in METHODS if name in own or layer._get(name)]
    return overridden(type(layer), AbstractCapability, METHODS)


def hooks_of(layer: object) -> list[str]:
    return [name for name in methods_of(layer) if name in HOOKS]


def is_factory(layer: object) -> bool:
    """Whether the hooks that will run are those of a capability that it has yet to make."""
    return bool(MAKERS.intersection(methods_of(layer))) and not hooks_of(layer)
