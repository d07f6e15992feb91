"""A chat model on OpenAI's SDK, for any server that speaks Chat Completions."""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, ClassVar

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.integrations._sdk import SdkChatModel
from pytest_advisors.providers._openai import custom_names
from pytest_advisors.providers._output_schema import openai_format
from pytest_advisors.providers._reader import Reader
from pytest_advisors.providers.chat import CHAT
from pytest_advisors.providers.chat._messages import write_messages
from pytest_advisors.values._requests import Prompt

with from_extra("openai"):
    import openai

__all__ = ["OpenAIChatModel"]
__tracebackhide__ = True

_DONE = re.compile(rb"\ndata: ?\[DONE\]")


class OpenAIChatModel(SdkChatModel):
    """`OpenAIChatModel("gpt-5", options={"temperature": 0}, base_url=..., api_key=...)`.

    Other keywords go to the SDK's clients; or pass your own as `client` and `async_client`.
    """

    _sdk = openai
    _codec = CHAT
    _client_types = openai.OpenAI, openai.AsyncOpenAI
    _stream_arguments: ClassVar[Mapping[str, Any]] = {"stream_options": {"include_usage": True}}

    def _create(self, client: Any) -> Callable[..., Any]:
        create: Callable[..., Any] = client.chat.completions.create
        return create

    def _conversation(self, prompt: Prompt, hosted: list[Any]) -> dict[str, Any]:
        messages = list(write_messages(prompt.messages, custom_names(hosted)))
        tools = [{"type": "function", "function": each.model_dump()} for each in prompt.tools]
        return {"messages": messages, "tools": tools + hosted}

    def _native_output(self, schema: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
        return {"response_format": {"type": "json_schema", "json_schema": openai_format(schema)}}

    def _reader(self, events: Any) -> Reader:
        """The SDK keeps the closing [DONE] to itself, and some servers give no other sign."""
        reader = super()._reader(events)
        if (response := getattr(events, "response", None)) is None:
            return reader
        pieces, async_pieces, tail = response.iter_bytes, response.aiter_bytes, b""

        def seen(piece: bytes) -> bytes:
            nonlocal tail
            reader.finished |= bool(_DONE.search(tail + piece))
            tail = (tail + piece)[-16:]
            return piece

        def iter_bytes(*size: int) -> Iterator[bytes]:
            return map(seen, pieces(*size))

        async def aiter_bytes(*size: int) -> AsyncIterator[bytes]:
            async for piece in async_pieces(*size):
                yield seen(piece)

        response.iter_bytes, response.aiter_bytes = iter_bytes, aiter_bytes
        return reader
