"""Lets the checks work on a framework's layers as they are, importing it only when they meet it."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from pydantic import BaseModel

from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.checks._finding import Finding
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._run import Mode
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True

_FRAMEWORKS = {"langchain": "langchain", "langgraph": "langchain", "pydantic_ai": "pydantic_ai"}


class Assembly(NamedTuple):
    """One agent's layers, and the keys of its state."""

    layers: list[Any]
    keys: set[str]


class AgentTurn(NamedTuple):
    """What the caller of a framework's agent got beside the text."""

    reasoning: str | None = None
    """Of the last reply. None if this way of calling shows none."""
    is_paused: bool = False
    state: Mapping[str, Any] | None = None
    response_fields: Mapping[str, Any] | None = None
    has_untraced_model: bool = False


class Caller(Protocol):
    """Plays the turns of one conversation in one way."""

    mode: Mode

    @property
    def delivered(self) -> str: ...

    def __call__(self, target: Any, turn: Any, /, **arguments: Any) -> object: ...


class Bridge(Protocol):
    """What an integration's `_bridge` module has."""

    def name_of(self, layer: Any) -> str: ...

    def as_run(self, layers: Sequence[Any], ranks: Sequence[int]) -> list[int]:
        """The layers' indexes in the order that they run. `ranks` breaks ties that mean nothing."""

    def lint(self, layers: Sequence[tuple[str, Any]], context: set[str]) -> Iterable[Finding]: ...

    def assemblies_of(self, agent: Any) -> list[Assembly]:
        """Of the agent, then of the sub-agents that were built with it."""

    def chat_app(self, agent: Any) -> ChatApp:
        """Keeps each conversation as the framework's users do."""

    def tool_names(self, agent: Any) -> set[str]:
        """Of the tools that it is known to run, which are therefore not for its output."""

    def callers(self, loop: OwnLoop) -> dict[str, Caller]:
        """A new caller for each way to run an agent, by the name that its users know."""


def bridge_of(layer: object) -> Bridge | None:
    if module := integration_of(layer):
        return cast(Bridge, import_module(f"pytest_advisors.integrations.{module}._bridge"))
    return None


def integration_of(thing: object) -> str | None:
    libraries = (base.__module__.partition(".")[0] for base in type(thing).__mro__)
    found = next(filter(None, map(_FRAMEWORKS.get, libraries)), None)
    return None if isinstance(thing, Advisor) else found


def layers_in(given: object, demand: str) -> list[Any]:
    """`demand` starts the error's sentence, as in "lint_chain takes"."""
    if not isinstance(given, Iterable) or isinstance(given, str | BaseModel):
        raise TypeError(
            f"{demand} a list of advisors, LangChain middleware or pydantic-ai capabilities, as in "
            f"[Guard(), Memory()]; got {described(given)}."
        )
    return list(given)


def described(thing: object) -> str:
    """By its type and library, as many have an Agent and a repr that fills the screen."""
    if isinstance(thing, type):
        return f"the class {thing.__name__}, not an instance"
    library = type(thing).__module__.partition(".")[0]
    return brief(thing) if library == "builtins" else f"{type(thing).__name__} from {library}"


def is_agent(thing: object) -> bool:
    """Whether it is a framework's agent, and not one of its parts."""
    runs = hasattr(thing, "checkpointer") or hasattr(thing, "run_stream")
    return runs and integration_of(thing) is not None
