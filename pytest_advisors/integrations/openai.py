"""A chat model on OpenAI's SDK, for any server that speaks Chat Completions."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.integrations._sdk import SdkChatModel, StreamReader
from pytest_advisors.values._chunks import Chunk, ToolCallFragment
from pytest_advisors.values._data_urls import base64_of, url_of
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._parts import Media, arguments_text, read_tool_call
from pytest_advisors.values._requests import Prompt, Response

with from_extra("openai"):
    import openai

__all__ = ["OpenAIChatModel"]
__tracebackhide__ = True


class _Reader(StreamReader):
    _refused = False

    def __init__(self) -> None:
        self._ids: dict[str, None] = {}

    def read(self, event: Any) -> Chunk | None:
        self.usage = _usage(event) or self.usage
        choice = next((each for each in event.choices or () if not each.index), None)
        if choice is None:
            return None
        delta = choice.delta
        refusal = getattr(delta, "refusal", None)
        self._refused |= bool(refusal)
        if choice.finish_reason:
            self.finish_reason = "refusal" if self._refused else choice.finish_reason
        text = delta and (delta.content or refusal)
        fragments = tuple(map(self._fragment, (delta and delta.tool_calls) or ()))
        return Chunk(text=text or "", tool_calls=fragments) if text or fragments else None

    def _fragment(self, call: Any) -> ToolCallFragment:
        if call.id:
            self._ids[call.id] = None
        return ToolCallFragment(
            # Some compatible servers send no index. There, a new id starts a new call.
            index=len(self._ids) - 1 if call.index is None else call.index,
            id=call.id,
            name=call.function and call.function.name,
            arguments=(call.function and call.function.arguments) or "",
        )


class OpenAIChatModel(SdkChatModel):
    """`OpenAIChatModel("gpt-5", options={"temperature": 0}, base_url=..., api_key=...)`.

    Other keywords go to the SDK's clients; or pass your own as `client` and `async_client`.
    """

    _sdk = openai
    _client_types = openai.OpenAI, openai.AsyncOpenAI
    _reader = _Reader
    _stream_arguments: ClassVar[Mapping[str, Any]] = {"stream_options": {"include_usage": True}}

    def _create(self, client: Any) -> Callable[..., Any]:
        create: Callable[..., Any] = client.chat.completions.create
        return create

    def _conversation(self, prompt: Prompt) -> dict[str, Any]:
        tools = [{"type": "function", "function": each.model_dump()} for each in prompt.tools]
        messages = list(map(_message, prompt.messages))
        return {"messages": messages, "tools": tools} if tools else {"messages": messages}

    def _response(self, answer: Any) -> Response:
        choice = answer.choices[0]
        calls = [
            read_tool_call(call.id, call.function.name, call.function.arguments or "")
            for call in choice.message.tool_calls or ()
        ]
        refusal = choice.message.refusal
        return Response(
            message=Message.assistant(choice.message.content or refusal or "", calls),
            usage=_usage(answer),
            finish_reason="refusal" if refusal else choice.finish_reason,
        )


def _usage(answer: Any) -> Usage | None:
    if not answer.usage:
        return None
    return Usage(
        **{
            name: getattr(answer.usage, name) or 0
            for name in ("prompt_tokens", "completion_tokens", "total_tokens")
        }
    )


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.media:
        text = [{"type": "text", "text": message.text}] if message.text else []
        sent["content"] = [*text, *map(_attachment, message.media)]
    if message.tool_call_id is not None:
        sent["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        sent["content"] = sent["content"] or None
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": arguments_text(call)},
            }
            for call in message.tool_calls
        ]
    return sent


def _attachment(media: Media) -> dict[str, Any]:
    kind, _, form = media.mime_type.partition("/")
    if media.url or kind in ("image", ""):
        return {"type": "image_url", "image_url": {"url": url_of(media)}}
    if kind == "audio":
        audio = {"data": base64_of(media), "format": "mp3" if form == "mpeg" else form}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "file", "file": {"filename": f"file.{form}", "file_data": url_of(media)}}
