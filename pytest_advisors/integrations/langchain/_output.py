"""The replies that ChatOpenAI's `with_structured_output` raises an error for."""

from collections.abc import Callable

from langchain_core.exceptions import ModelRefusalError, OutputParserException
from langchain_core.messages import AIMessage

from pytest_advisors.values._transcript import brief

_CHECKED_METHODS = (None, "json_schema", "json_mode")


def output_check(method: object) -> Callable[[AIMessage], Exception | None]:
    """With "function_calling", a reply that calls no tool gives None and is no error."""
    if method == "function_calling":
        return _refusal_in
    if method not in _CHECKED_METHODS:
        raise ValueError(
            f"method is 'json_schema', 'json_mode' or 'function_calling'; got {method!r}."
        )
    return lambda message: _refusal_in(message) or _no_output_in(message)


def _refusal_in(message: AIMessage) -> ModelRefusalError | None:
    for block in message.content_blocks:
        if block["type"] == "refusal":
            return ModelRefusalError.from_refusal(block, raw_message=message)
    if message.response_metadata.get("finish_reason") == "content_filter":
        return ModelRefusalError("A content filter stopped the reply.", raw_message=message)
    return None


def _no_output_in(message: AIMessage) -> OutputParserException | None:
    """JSON has become a tool call by now."""
    if message.response_metadata.get("finish_reason") == "length":
        return OutputParserException("The reply was cut off at the length limit.")
    if not message.tool_calls:
        text = str(message.text)
        return OutputParserException(f"The reply is not JSON: {brief(text)}", llm_output=text)
    return None
