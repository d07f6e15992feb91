"""What the checks need to know of pydantic-ai."""

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import Agent, UserError, toolsets
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import (
    AbstractCapability,
    CombinedCapability,
    Hooks,
    WrapperCapability,
)

from pytest_advisors.checks._bridges import Assembly, Caller
from pytest_advisors.checks._finding import Finding
from pytest_advisors.checks._lint import misspelled_hooks
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.engine._run import Mode
from pytest_advisors.integrations._frameworks.caller import AgentCaller
from pytest_advisors.integrations._frameworks.hooks import (
    hidden_hooks,
    missing_return,
    returned_values,
    running_order,
    wrong_kind,
)
from pytest_advisors.integrations.pydantic_ai._chat_app import Chat, chat_app
from pytest_advisors.integrations.pydantic_ai._hooks import (
    HOOKS,
    METHODS,
    capabilities_of,
    is_factory,
    leaves,
    methods_of,
    misplaced,
    name_of,
)

__all__ = ["as_run", "assemblies_of", "callers", "chat_app", "lint", "name_of", "tool_names"]

__tracebackhide__ = True

# In the order of a run. The rest follow, each a stage of its own.
_FIRST = [
    *(f"{when}_{what}" for what in ("run", "node_run") for when in ("wrap", "before")),
    *(f"{when}_model_request" for when in ("wrap", "before", "prepare", "after")),
]
_STAGES = {name: n for n, name in enumerate(dict.fromkeys(_FIRST + METHODS))}
_STAGES["process_history"] = _STAGES["before_model_request"]
_MAKES_A_CAPABILITY = re.compile(
    r"self|type\(self\)|(\w+\.)*(replace|copy|deepcopy|__class__|_*[A-Z]\w*)"
)
_MUST_RETURN = [
    hook
    for hook in HOOKS
    if hook != "wrap_run_event_stream"
    and not str(inspect.signature(getattr(AbstractCapability, hook)).return_annotation).endswith(
        "None"
    )
]


def as_run(layers: Sequence[Any], ranks: Sequence[int]) -> list[int]:
    places = {id(layer): index for index, layer in enumerate(layers)}
    order = [places.get(id(layer), -1) for layer in _sorted(layers)]
    if sorted(order) != list(range(len(layers))) or any(map(is_factory, layers)):
        return list(range(len(layers)))  # Groups and factories hide what they hold.
    stages = [[_STAGES[name] for name in methods_of(layers[n])] or [len(_STAGES)] for n in order]
    return [order[n] for n in running_order(stages, [ranks[n] for n in order])]


def _sorted(layers: Sequence[Any]) -> Sequence[Any]:
    return CombinedCapability([c for c in layers if isinstance(c, AbstractCapability)]).capabilities


def assemblies_of(agent: Any) -> list[Assembly]:
    if not isinstance(agent, AbstractAgent):
        raise misplaced(agent, "Expected a list of capabilities, or an Agent")
    return [Assembly(capabilities_of(agent), set())]


def lint(layers: Sequence[tuple[str, Any]], given_keys: set[str]) -> Iterator[Finding]:
    faults = [each for name, layer in layers for each in _faults_of(name, layer)]
    yield from faults
    if any(each.code == "wrong-kind-of-hook" for each in faults):
        return  # It may stop an agent from being built.
    try:
        Agent(capabilities=[layer for _, layer in layers])
    except UserError as error:
        ordered = tuple(
            n for n, c in layers if isinstance(c, AbstractCapability) and c.get_ordering()
        )
        yield Finding(
            "impossible-order",
            ordered,
            f"No agent can be built: {str(error).partition(chr(10))[0].rstrip('.')}.",
            f"See get_ordering() of {', '.join(ordered)}.",
        )


def _faults_of(name: str, layer: Any) -> Iterator[Finding]:
    held = [layer.wrapped] if isinstance(layer, WrapperCapability) else leaves(layer)
    for inner in held:
        if inner is not layer:
            yield from _faults_of(name_of(inner), inner)
    yield from misspelled_hooks(name, layer, METHODS)
    yield from hidden_hooks(name, type(layer), METHODS)
    for hook in methods_of(layer):
        function = inspect.unwrap(getattr(type(layer), hook))
        if hook != "wrap_run_event_stream" and not function.__module__.startswith("pydantic_ai."):
            is_async = inspect.iscoroutinefunction(getattr(AbstractCapability, hook))
            if (
                hook in HOOKS
                or not is_async
                or (hook == "for_run" and _returns_a_capability(function))
            ):
                yield from wrong_kind(name, hook, function, is_async)
            if hook in _MUST_RETURN:
                yield from missing_return(name, hook, function)
    for hook in _MUST_RETURN if isinstance(layer, Hooks) else ():
        for entry in layer._get(hook):
            if not hasattr(entry.func, "__wrapped__"):  # A decorator may return the value for it.
                yield from missing_return(name, hook, entry.func)


def _returns_a_capability(function: Any) -> bool:
    """Anything else that a plain `for_run` returns may be a coroutine."""
    values = returned_values(function)
    made = (ast.unparse(each.func if isinstance(each, ast.Call) else each) for each in values)
    return any(map(_MAKES_A_CAPABILITY.fullmatch, made))


def tool_names(agent: Any) -> set[str]:
    return set().union(*map(_names_shown, agent.toolsets))


def _names_shown(toolset: object) -> set[str]:
    match toolset:
        case toolsets.FunctionToolset():
            return set(toolset.tools)
        case toolsets.CombinedToolset():
            return set().union(*map(_names_shown, toolset.toolsets))
        case toolsets.PrefixedToolset():
            return {f"{toolset.prefix}_{name}" for name in _names_shown(toolset.wrapped)}
        case toolsets.RenamedToolset():
            new_names = {old: new for new, old in toolset.name_map.items()}
            return {new_names.get(name, name) for name in _names_shown(toolset.wrapped)}
        case toolsets.WrapperToolset():
            return _names_shown(toolset.wrapped)
    return set()


def callers(loop: OwnLoop) -> dict[str, Caller]:
    modes: dict[str, Mode] = {
        "run": "acall",
        "run_stream": "astream",
        "run_stream_events": "astream",
    }
    return {way: AgentCaller(Chat, getattr(Chat, way), mode, loop) for way, mode in modes.items()}
