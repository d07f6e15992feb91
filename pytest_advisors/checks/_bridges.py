"""Lets the checks work on a framework's layers as they are, importing it only when they meet it."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from pytest_advisors.checks._finding import Finding
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._run import Mode

_FRAMEWORKS = {"langchain": "langchain", "langgraph": "langchain", "pydantic_ai": "pydantic_ai"}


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

    def callers(self, loop: OwnLoop) -> dict[str, Caller]:
        """A new caller for each way to run an agent, by the name that its users know."""


def bridge_of(layer: object) -> Bridge | None:
    if not isinstance(layer, Advisor):
        for base in type(layer).__mro__:
            if module := _FRAMEWORKS.get(base.__module__.partition(".")[0]):
                return cast(Bridge, import_module(f"pytest_advisors.integrations.{module}._bridge"))
    return None
