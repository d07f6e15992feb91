"""Lets a turn on a plain SDK be written once and offered in all four modes.

A turn is an async generator `(text, conversation_id, port)` of pieces of text. In the sync modes
its port blocks and never suspends, so the turn is stepped without an event loop.
"""

from contextlib import aclosing
from dataclasses import dataclass, field

import anthropic
import openai

from .common import NoAnswer, require_text

# A pooled connection belongs to one event loop, and callers may bring a new loop to each turn.
UNPOOLED = {"Connection": "close"}


@dataclass
class Reply:
    """Filled in as a model's reply arrives. `calls` maps a slot to a tool call."""

    text: str = ""
    calls: dict = field(default_factory=dict)
    ending: str | None = None

    def answer(self):
        if self.calls or self.ending not in ("stop", "end_turn") or not self.text.strip():
            raise NoAnswer(f"The reply is blank or unfinished ({self.ending}).")
        return self.text


@dataclass
class Port:
    client: object
    is_async: bool
    streams: bool

    async def _received(self, create, request):
        """The events of a stream, or else the one whole response."""
        result = create(**request, stream=self.streams)
        if self.is_async:
            result = await result
        if not self.streams:
            yield result
        elif self.is_async:
            async with result:
                async for event in result:
                    yield event
        else:
            with result:
                for event in result:
                    yield event


class OpenAIPort(Port):
    clients = (openai.OpenAI, openai.AsyncOpenAI)

    async def ask(self, reply, slot=lambda piece: piece.index, **request):
        create = self.client.chat.completions.create
        async with aclosing(self._received(create, {"model": "gpt-5", **request})) as events:
            async for event in events:
                for choice in event.choices:
                    part = choice.delta if self.streams else choice.message
                    reply.ending = choice.finish_reason or reply.ending
                    for place, piece in enumerate(part.tool_calls or ()):
                        _gather(reply.calls, slot(piece) if self.streams else place, piece)
                    if text := part.content or part.refusal:
                        reply.text += text
                        yield text
        if reply.ending is None:
            raise NoAnswer("The reply broke off.")


def _gather(calls, slot, piece):
    blank = {"id": piece.id, "type": "function", "function": {"name": "", "arguments": ""}}
    function = calls.setdefault(slot, blank)["function"]
    if piece.function:
        function["name"] = function["name"] or piece.function.name or ""
        function["arguments"] += piece.function.arguments or ""


class AnthropicPort(Port):
    clients = (anthropic.Anthropic, anthropic.AsyncAnthropic)

    async def ask(self, reply, **request):
        request = {"model": "claude-sonnet-5", "max_tokens": 1024, **request}
        async with aclosing(self._received(self.client.messages.create, request)) as events:
            async for event in events:
                text = ""
                if event.type == "message":
                    reply.ending = event.stop_reason
                    text = "".join(each.text for each in event.content if each.type == "text")
                elif event.type == "message_delta":
                    reply.ending = event.delta.stop_reason
                elif event.type == "content_block_delta" and event.delta.type == "text_delta":
                    text = event.delta.text
                if text:
                    reply.text += text
                    yield text
        if reply.ending is None:
            raise NoAnswer("The reply broke off.")


def is_transient(error):
    if isinstance(error, openai.APIStatusError | anthropic.APIStatusError):
        return error.status_code in (408, 429) or error.status_code >= 500
    # A connection lost inside a stream may surface as the HTTP library's own error.
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & {"APIConnectionError", "TransportError"})


def _step(awaitable):
    try:
        awaitable.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("A turn was suspended in a sync mode.")


def serve(kind, turn):
    from pytest_advisors import ChatApp

    client = kind.clients[0](max_retries=0)
    async_client = kind.clients[1](max_retries=0, default_headers=UNPOOLED)

    def pieces(text, conversation_id, streams):
        require_text(text)
        running = turn(text, conversation_id, kind(client, False, streams))
        try:
            while True:
                yield _step(anext(running))
        except StopAsyncIteration:
            return
        finally:
            _step(running.aclose())

    async def apieces(text, conversation_id, streams):
        require_text(text)
        port = kind(async_client, True, streams)
        async with aclosing(turn(text, conversation_id, port)) as running:
            async for piece in running:
                yield piece

    async def acall(text, conversation_id):
        return "".join([piece async for piece in apieces(text, conversation_id, False)])

    return ChatApp(
        call=lambda text, conversation_id: "".join(pieces(text, conversation_id, False)),
        stream=lambda text, conversation_id: pieces(text, conversation_id, True),
        acall=acall,
        astream=lambda text, conversation_id: apieces(text, conversation_id, True),
    )
