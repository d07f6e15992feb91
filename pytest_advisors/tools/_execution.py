"""Runs one tool call, and words its result for the model."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import ValidationError
from pydantic_core import to_json

from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._stepping import raise_if_loop_needed
from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.tracing._span import step
from pytest_advisors.values._errors import NEVER_RECOVERED, ToolError
from pytest_advisors.values._output import problems
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._tool import Tool, ToolContext

__tracebackhide__ = True


class Result(NamedTuple):
    text: str
    succeeded: bool = False


async def run_tool(
    chain: Chain, tools: Mapping[str, Tool], call: ToolCall, context: ToolContext
) -> Result:
    try:
        with step("tool", call.name, call) as span:
            span.output = text = _as_text(await _invoke(chain, tools, call, context))
    except NEVER_RECOVERED:
        raise
    except ToolError as error:
        return Result(str(error) or "The tool failed.")
    except Exception as error:
        raise_if_loop_needed(error, f"Tool {call.name!r}")
        # The message may hold a secret, so it goes to the log and not to the model.
        LOGGER.warning("Tool %r failed.", call.name, exc_info=error)
        return Result(f"The tool failed with {type(error).__name__}.")
    return Result(text, succeeded=True)


async def _invoke(
    chain: Chain, tools: Mapping[str, Tool], call: ToolCall, context: ToolContext
) -> object:
    tool = tools.get(call.name)
    if tool is None or tool.function is None:
        raise ToolError(f"Unknown tool {call.name!r}. Available: {', '.join(tools) or 'none'}.")
    if call.unparsed is not None:
        raise ToolError(f"Invalid arguments for {call.name}: they must be a JSON object.")
    try:
        arguments = tool.bind(dict(call.arguments), context)
    except ValidationError as error:
        raise ToolError(f"Invalid arguments for {call.name}: {problems(error)}.") from None
    return await chain.run(tool.function, **arguments)


def _as_text(result: object) -> str:
    if result is None:
        return "Done."
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()
