"""A fake's reply as LangChain's message, or as its chunks."""

from collections.abc import Iterator
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.output_parsers.openai_tools import make_invalid_tool_call, parse_tool_call

from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.integrations._frameworks.replies import placed
from pytest_advisors.integrations.langchain._messages import OWN_BLOCKS
from pytest_advisors.values._chunks import Chunk, ToolCallFragment, closing_chunk, part_chunks
from pytest_advisors.values._data_urls import base64_of
from pytest_advisors.values._parts import Media, Opaque, is_usual
from pytest_advisors.values._requests import Response

__tracebackhide__ = True

# Some of LangChain's layers work only for a provider that they know.
PROVIDER = "openai"

_NORMALIZED = {
    "tool_calls": "tool_call",
    **{reason: reason for reason in ("stop", "length", "content_filter", "refusal")},
}


def whole(response: Response) -> AIMessage:
    calls = list(map(_parsed, closing_chunk(response).tool_calls))
    blocks = [
        _parsed(chunk.tool_calls[0]) if chunk.tool_calls else _block(chunk, response)
        for chunk in part_chunks(response.message)
    ]
    return AIMessage(
        **({"content": blocks} if _has_blocks(response) else _plain(response.text, response)),
        tool_calls=[each for each in calls if each["type"] == "tool_call"],
        invalid_tool_calls=[each for each in calls if each["type"] == "invalid_tool_call"],
        usage_metadata=_usage(response),
        response_metadata=_format(response) | _ending(response),
    )


def pieces(answer: PreparedReply) -> Iterator[AIMessageChunk]:
    response = answer.response
    has_blocks = _has_blocks(response)
    for index, chunk in placed(answer.chunks()):
        fields = _plain(chunk.text, response)
        if has_blocks:
            block = _block(chunk, response)
            fields = {"content": [block | {"index": index}] if block else []}
        is_last = bool(chunk.finish_reason)
        yield AIMessageChunk(
            **fields,
            tool_call_chunks=list(map(_call_piece, chunk.tool_calls)),
            chunk_position="last" if is_last else None,
            usage_metadata=_usage(response) if is_last else None,
            response_metadata=_format(response) | (_ending(response) if is_last else {}),
        )


def _has_blocks(response: Response) -> bool:
    """Content is a string wherever that says it all."""
    message = response.message
    return bool(message.reasoning or message.media) or not is_usual(message.parts)


def _plain(text: str, response: Response) -> dict[str, Any]:
    if text and response.finish_reason == "refusal":
        return {"content": "", "additional_kwargs": {"refusal": text}}
    return {"content": text}


def _block(chunk: Chunk, response: Response) -> dict[str, Any]:
    if chunk.text:
        kind = "refusal" if response.finish_reason == "refusal" else "text"
        return {"type": kind, kind: chunk.text}
    if chunk.reasoning:
        return {"type": "reasoning", "reasoning": chunk.reasoning}
    if chunk.tool_calls:
        return dict(_call_piece(chunk.tool_calls[0]))
    if chunk.media:
        return _media_block(chunk.media[0])
    return _opaque_block(chunk.opaque[0]) if chunk.opaque else {}


def _media_block(media: Media) -> dict[str, Any]:
    kind = media.mime_type.partition("/")[0]
    return {
        "type": kind if kind in ("image", "audio", "video") else "file",
        **({"url": media.url} if media.url else {"base64": base64_of(media)}),
        **({"mime_type": media.mime_type} if media.mime_type else {}),
        **({"extras": {"filename": media.name}} if media.name else {}),
    }


def _opaque_block(part: Opaque) -> dict[str, Any]:
    fields = part.model_dump()
    if part.provider == OWN_BLOCKS:
        return dict(fields["block"])
    return {"type": "non_standard", "value": fields["block"], "extras": {"provider": part.provider}}


def _parsed(call: ToolCallFragment) -> Any:
    """ChatOpenAI's parser, which takes no arguments at all, and a raw line break in a string."""
    raw = {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
    try:
        return parse_tool_call(raw)
    except OutputParserException as error:
        return make_invalid_tool_call(raw, str(error))


def _call_piece(piece: ToolCallFragment) -> ToolCallChunk:
    return tool_call_chunk(index=piece.index, id=piece.id, name=piece.name, args=piece.arguments)


def _format(response: Response) -> dict[str, Any]:
    """What tells LangChain how to read the content."""
    return {"model_provider": PROVIDER} | (
        {"output_version": "v1"} if _has_blocks(response) else {}
    )


def _ending(response: Response) -> dict[str, Any]:
    reason = response.finish_reason or "stop"
    normalized = (
        "tool_call" if reason == "stop" and response.tool_calls else _NORMALIZED.get(reason)
    )
    return {
        "finish_reason": "stop" if reason == "refusal" else reason,
        "normalized_finish_reason": normalized or "other",
        "model_name": "pytest-advisors",
    }


def _usage(response: Response) -> Any:
    if not (usage := response.usage):
        return None
    cached, reasoning = usage.cached_tokens, usage.reasoning_tokens
    return {
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        **({"input_token_details": {"cache_read": cached}} if cached else {}),
        **({"output_token_details": {"reasoning": reasoning}} if reasoning else {}),
    }
