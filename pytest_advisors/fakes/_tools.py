"""Fake tools that record their calls."""

from collections.abc import Callable, Iterator
from typing import Any

from pytest_advisors.tracing._span import enclosing_spans
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._tool import (
    ChangingTools,
    Tool,
    ToolContext,
    as_tool,
    checked_tool_name,
)
from pytest_advisors.values._value import FrozenDict

__tracebackhide__ = True

Raises = BaseException | type[BaseException] | None


class FakeTools(ChangingTools):
    """A set of fake tools: pass it as `tools=`. A name that is added again replaces the first.

    `returns` is the result or, if it is a function, gets the arguments and gives the result.
    """

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._tools: dict[str, Tool] = {}

    def __iter__(self) -> Iterator[Tool]:
        return iter(list(self._tools.values()))

    def __repr__(self) -> str:
        return f"<FakeTools: {', '.join(self._tools) or 'none'}>"

    def add(
        self,
        name: str,
        returns: object = None,
        raises: Raises = None,
        return_direct: bool = False,
        *,
        description: str = "",
    ) -> Tool:
        """A tool that takes any arguments."""
        definition = Tool(
            name=checked_tool_name(name),
            description=description,
            parameters=FrozenDict(type="object", properties={}, additionalProperties=True),
            return_direct=return_direct,
        )
        return self.like(definition, returns, raises)

    def like(
        self, function: Callable[..., Any], returns: object = None, raises: Raises = None
    ) -> Tool:
        """A tool with a real one's name, schema and argument checks. The real one never runs."""
        real = as_tool(function)

        def fake(**arguments: Any) -> object:
            given = {k: v for k, v in arguments.items() if not isinstance(v, ToolContext)}
            running = next((span.input for span in enclosing_spans() if span.kind == "tool"), None)
            self.calls.append(
                running
                if running and running.name == real.name
                else ToolCall(id="", name=real.name, arguments=given)
            )
            if raises is not None:
                raise raises
            return returns(**arguments) if callable(returns) else returns

        self._tools[real.name] = real._with(function=fake)
        return self._tools[real.name]

    def _checkpoint(self) -> Callable[[], None]:
        tools, calls = dict(self._tools), list(self.calls)

        def restore() -> None:
            self._tools, self.calls[:] = dict(tools), calls

        return restore
