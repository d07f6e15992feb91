"""A fake's reply as pydantic-ai's response, or as its events."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    BinaryContent,
    FilePart,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelResponsePart,
    RequestUsage,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.messages import FinishReason, ModelResponseStreamEvent

from pytest_advisors.integrations.pydantic_ai._messages import CARRIED, OWN_PARTS
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._parts import Media, Part, Reasoning, ToolCall, arguments_text
from pytest_advisors.values._requests import Response

__tracebackhide__ = True

_FINISH_REASONS: dict[str | None, FinishReason] = {
    "tool_calls": "tool_call",
    "length": "length",
    "content_filter": "content_filter",
    "refusal": "content_filter",
}


def whole(response: Response, model_name: str) -> ModelResponse:
    parts = () if response.finish_reason == "refusal" else response.message.parts
    return replace(without_parts(response, model_name), parts=list(map(_part, parts)))


def without_parts(response: Response, model_name: str) -> ModelResponse:
    reason = response.finish_reason
    details = {"refusal": response.text} if reason == "refusal" else {"finish_reason": reason}
    return ModelResponse(
        [],
        usage=_usage(response.usage),
        model_name=model_name,
        finish_reason=_FINISH_REASONS.get(reason, "stop"),
        provider_details=details,
    )


def events_of(chunk: Chunk, index: int, parts: Any) -> Iterator[ModelResponseStreamEvent]:
    """Gives the chunk, a piece of the part at `index`, to a stream's manager of `parts`."""
    if chunk.reasoning:
        yield from parts.handle_thinking_delta(vendor_part_id=index, content=chunk.reasoning)
    if chunk.text:
        yield from parts.handle_text_delta(vendor_part_id=index, content=chunk.text)
    for piece in chunk.tool_calls:
        yield from parts.handle_tool_call_delta_events(
            vendor_part_id=index, tool_name=piece.name, args=piece.arguments, tool_call_id=piece.id
        )
    for part in chunk.media + chunk.opaque:
        yield parts.handle_part(vendor_part_id=index, part=_part(part))


def _part(part: Part) -> ModelResponsePart:
    if isinstance(part, str):
        return TextPart(part)
    if isinstance(part, Reasoning):
        return ThinkingPart(part.text)
    if isinstance(part, ToolCall):
        return ToolCallPart(part.name, arguments_text(part), part.id)
    if isinstance(part, Media):
        if part.data is None:
            raise ValueError(
                f"A reply in pydantic-ai holds files, not addresses such as {part.url!r}. "
                "Script Media(mime_type=..., data=...)."
            )
        file = BinaryContent(part.data, media_type=part.mime_type)
        return FilePart(BinaryContent.narrow_type(file))
    block = part.model_dump()["block"]
    if part.provider != OWN_PARTS:
        return ThinkingPart("", provider_name=part.provider, provider_details={CARRIED: block})
    read: Any = ModelMessagesTypeAdapter.validate_python([{"kind": "response", "parts": [block]}])
    own: ModelResponsePart = read[0].parts[0]
    return own


def _usage(usage: Usage | None) -> RequestUsage:
    if usage is None:
        return RequestUsage(unmeasured_requests=1)
    return RequestUsage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        cache_read_tokens=usage.cached_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
        details={"reasoning_tokens": usage.reasoning_tokens} if usage.reasoning_tokens else {},
    )
