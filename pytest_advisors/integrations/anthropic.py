"""A chat model on Anthropic's SDK."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.integrations._sdk import SdkChatModel, StreamReader
from pytest_advisors.providers._anthropic_messages import STOP_REASONS, blocks_of, calls_in
from pytest_advisors.values._chunks import Chunk, ToolCallFragment
from pytest_advisors.values._data_urls import base64_of
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._parts import Media
from pytest_advisors.values._requests import Prompt, Response

with from_extra("anthropic"):
    import anthropic

__all__ = ["AnthropicChatModel"]
__tracebackhide__ = True

_MAX_TOKENS = 4096
_FINISH_REASONS = {
    **{theirs: ours for ours, theirs in STOP_REASONS.items()},
    "stop_sequence": "stop",
    "model_context_window_exceeded": "length",
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class _Reader(StreamReader):
    def __init__(self) -> None:
        self._calls: dict[int, int] = {}
        self._counts: dict[str, int] = {}

    def read(self, event: Any) -> Chunk | None:
        if event.type == "message_start":
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._count(event.usage)
            reason = event.delta.stop_reason
            self.finish_reason = _FINISH_REASONS.get(reason, reason)
        elif event.type == "content_block_start" and event.content_block.type == "tool_use":
            index = self._calls[event.index] = len(self._calls)
            block = event.content_block
            return Chunk(tool_calls=(ToolCallFragment(index=index, id=block.id, name=block.name),))
        elif event.type == "content_block_delta" and event.delta.type == "text_delta":
            return Chunk(text=event.delta.text)
        elif event.type == "content_block_delta" and event.index in self._calls:
            index, piece = self._calls[event.index], event.delta.partial_json
            return Chunk(tool_calls=(ToolCallFragment(index=index, arguments=piece),))
        return None

    def _count(self, usage: Any) -> None:
        """Counts are running totals, and an event may leave some out."""
        self._counts |= _counts(usage)
        self.usage = _usage(self._counts)


class AnthropicChatModel(SdkChatModel):
    """`AnthropicChatModel("claude-sonnet-5", options={"max_tokens": 1024}, api_key=...)`.

    Other keywords go to the SDK's clients; or pass your own as `client` and `async_client`.
    """

    _sdk = anthropic
    _client_types = anthropic.Anthropic, anthropic.AsyncAnthropic
    _reader = _Reader

    def _create(self, client: Any) -> Callable[..., Any]:
        create: Callable[..., Any] = client.messages.create
        return create

    def _arguments(self, prompt: Prompt, stream: bool = False) -> dict[str, Any]:
        return {"max_tokens": _MAX_TOKENS} | super()._arguments(prompt, stream)

    def _conversation(self, prompt: Prompt) -> dict[str, Any]:
        system = [b for each in prompt.messages if each.role == "system" for b in _blocks(each)]
        turns: list[dict[str, Any]] = []
        dialogue = (each for each in prompt.messages if each.role != "system")
        for role, run in groupby(dialogue, lambda message: message.role):
            if role == "tool":
                turns.append({"role": "user", "content": list(map(_result, run))})
            else:
                turns += [{"role": role, "content": each} for each in map(_blocks, run) if each]
        tools = [
            {"name": each.name, "description": each.description, "input_schema": each.parameters}
            for each in prompt.tools
        ]
        given = {"system": system, "tools": tools}
        return {"messages": turns} | {name: value for name, value in given.items() if value}

    def _response(self, answer: Any) -> Response:
        text = "".join(block.text for block in answer.content if block.type == "text")
        return Response(
            message=Message.assistant(text, calls_in(answer.content)),
            usage=_usage(_counts(answer.usage)),
            finish_reason=_FINISH_REASONS.get(answer.stop_reason, answer.stop_reason),
        )


def _counts(usage: Any) -> dict[str, int]:
    names = (*_INPUT_COUNTS, "output_tokens")
    return {name: count for name in names if (count := getattr(usage, name, None))}


def _usage(counts: dict[str, int]) -> Usage | None:
    read = sum(counts.get(name, 0) for name in _INPUT_COUNTS)
    written = counts.get("output_tokens", 0)
    return Usage(prompt_tokens=read, completion_tokens=written) if counts else None


def _blocks(message: Message) -> list[dict[str, Any]]:
    # The API rejects blank text, which another model may have left in a stored history.
    filled = message if message.text.strip() else message.with_text("")
    return [*map(_attachment, message.media), *blocks_of(filled)]


def _result(message: Message) -> dict[str, Any]:
    content = _blocks(message) if message.media else message.text
    return {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": content}


def _attachment(media: Media) -> dict[str, Any]:
    source = {"type": "base64", "media_type": media.mime_type, "data": base64_of(media)}
    if media.url:
        source = {"type": "url", "url": media.url}
    is_image = media.mime_type.partition("/")[0] in ("image", "")
    return {"type": "image" if is_image else "document", "source": source}
