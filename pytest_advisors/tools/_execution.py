"""Runs one tool call, and words its result for the model."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._stepping import finish, raise_if_loop_needed, resolved
from pytest_advisors.tracing._listeners import registered
from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.tracing._span import Span
from pytest_advisors.values._errors import NEVER_RECOVERED, ToolError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._output import problems
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._tool import Tool, ToolContext
from pytest_advisors.values._value import frozen_copy

__tracebackhide__ = True

_replacements: list[Callable[[Tool], Tool]] = []


def replacing_tools(replace: Callable[[Tool], Tool]) -> AbstractContextManager[None]:
    """Runs `replace(tool)` in the place of every tool, on any thread."""
    return registered(_replacements, replace)


def in_place_of(tool: Tool) -> Tool:
    for replace in _replacements if tool.function else ():
        tool = replace(tool)
    return tool


async def run_tool(chain: Chain, span: Span, tool: Tool | Message, context: ToolContext) -> Message:
    """Runs the call that is the span's input. A Message in the tool's place is its result."""
    call: ToolCall = span.input
    try:
        with span:
            span.output = text = as_text(await _invoke(chain, tool, call, context))
        return Message.tool(call.id, text)
    except NEVER_RECOVERED:
        raise
    except ToolError as error:
        text = str(error) or "The tool failed."
    except (Exception, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and _run_is_cancelled(chain):
            raise
        raise_if_loop_needed(error, f"Tool {call.name!r}")
        # The message may hold a secret, so it goes to the log and not to the model.
        LOGGER.warning("Tool %r failed.", call.name, exc_info=error)
        text = f"The tool failed with {type(error).__name__}."
    return Message.tool(call.id, text, is_error=True)


def is_async(chain: Chain) -> bool:
    return chain.mode in ("acall", "astream")


def _run_is_cancelled(chain: Chain) -> bool:
    """If not, a CancelledError came from a task that the tool itself waited for."""
    task = asyncio.current_task() if is_async(chain) else None
    return bool(task and task.cancelling())


async def _invoke(
    chain: Chain, tool: Tool | Message, call: ToolCall, context: ToolContext
) -> object:
    if isinstance(tool, Message):
        if tool.is_error:
            raise ToolError(tool.text)
        return tool.text
    assert tool.function, "A call to a bare definition waits for the caller."
    arguments = checked_arguments(tool, call, context)
    if is_async(chain) and not inspect.iscoroutinefunction(tool.function):
        return await resolved(await _on_own_thread(tool.function, arguments))
    return await chain.run(tool.function, **arguments)


def checked_arguments(tool: Tool, call: ToolCall, context: ToolContext) -> dict[str, Any]:
    if call.unparsed is not None:
        raise ToolError(f"Invalid arguments for {call.name}: they must be a JSON object.")
    try:
        return tool.bind(dict(frozen_copy(call.arguments)), context)
    except ValidationError as error:
        raise ToolError(f"Invalid arguments for {call.name}: {problems(error)}.") from None


async def _on_own_thread(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Slow tools would fill the loop's small pool, which every request's stores need."""

    async def call() -> Any:  # A coroutine turns StopIteration into an error that a future carries.
        return function(**arguments)

    thread = ThreadPoolExecutor(1, "pytest-advisors-tool")
    result = thread.submit(copy_context().run, lambda: finish(call()))
    thread.shutdown(wait=False)
    return await asyncio.wrap_future(result)


def as_text(result: object) -> str:
    if result is None:
        return "Done."
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()
