"""The logging wrapper for a tool."""

import logging
from collections.abc import Callable
from typing import Any

from pytest_advisors.tracing._log import Log
from pytest_advisors.values._tool import Tool, ToolContext, as_tool

__tracebackhide__ = True


def logged_tool(
    function: Callable[..., Any], *, logger: logging.Logger | None = None, level: int = logging.INFO
) -> Tool:
    """The same tool, logging its name, arguments, time, and result or error. Errors propagate.

    Args:
        function: A typed function, or a Tool.
        logger: Where the entries go, in place of the package's own logger.
        level: The level of the entries.
    """
    tool, log = as_tool(function), Log(logger, level)

    def logged(*args: Any, **kwargs: Any) -> Any:
        def arguments() -> str:
            named = [f"{k}={v!r}" for k, v in kwargs.items() if not isinstance(v, ToolContext)]
            return ", ".join([*map(repr, args), *named])

        return log.call(f"Tool {tool.name}", arguments, lambda: tool(*args, **kwargs), repr)

    return tool._with(function=tool.function and logged)
