"""Sees the middleware that a library gives to create_agent. A compiled graph does not show it."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain.agents import factory

from pytest_advisors.checks._bridges import Assembly
from pytest_advisors.integrations.langchain._hooks import misplaced

__tracebackhide__ = True

# Where they are kept: on a graph's builder, which its configured copies share.
_KEY = "_pytest_advisors_assemblies"


def watched(build: Callable[..., Any], trace: Callable[[Any], list[Any]]) -> Callable[..., Any]:
    """`build`, with `trace` applied to the layers of each agent that it creates."""

    @functools.wraps(build)
    def building(*args: Any, **kwargs: Any) -> Any:
        create_agent, made = factory.create_agent, []

        @functools.wraps(create_agent)
        def creating(*args: Any, middleware: Any = (), **kwargs: Any) -> Any:
            layers = list(middleware)
            agent = create_agent(*args, middleware=trace(layers), **kwargs)
            made.append(Assembly(layers, set(agent.channels)))
            return agent

        with _replaced(create_agent, creating):
            built = (creating if build is create_agent else build)(*args, **kwargs)
        if not made:
            raise TypeError(
                f"{getattr(build, '__name__', build)} did not call LangChain's create_agent, so "
                "there is nothing to trace. Give traced a plain function that builds a new agent."
            )
        if hasattr(built, "builder"):
            setattr(built.builder, _KEY, made[::-1])
        return built

    return building


def assemblies_of(agent: Any) -> list[Assembly]:
    if not (found := getattr(getattr(agent, "builder", None), _KEY, None)):
        raise misplaced(agent, "Expected a list of middleware")
    return list(found)


@contextmanager
def _replaced(old: object, new: object) -> Iterator[None]:
    """Libraries import the function by name, some of them only inside the block."""
    _rebind(old, new)
    try:
        yield
    finally:
        _rebind(new, old)


def _rebind(old: object, new: object) -> None:
    for module in list(sys.modules.values()):
        if type(module) is type(sys) and vars(module).get("create_agent") is old:
            vars(module)["create_agent"] = new
