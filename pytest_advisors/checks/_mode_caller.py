"""Sends a request in a given mode from plain test code, and keeps what the caller received."""

from collections.abc import Callable
from typing import Unpack

from pytest_advisors.advisors._paused_run import PausedRun
from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.client import CallArguments, ChatClient
from pytest_advisors.engine._run import MODES, Mode
from pytest_advisors.engine._streams import AsyncStream
from pytest_advisors.values._call_arguments import Input
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._foreign import foreign_advice
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Response
from pytest_advisors.values._vain_comparisons import CheckedList

__tracebackhide__ = True

_NO_ANSWER = Message.assistant()


class ModeCaller:
    """The `each_mode` fixture. Call it with a client and the arguments of `ChatClient.call`.

    The fixture builds it with one `mode`, and the `loop` that runs the async modes.
    """

    def __init__(self, mode: Mode, loop: OwnLoop) -> None:
        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}; got {mode!r}.")
        self._mode, self._used = mode, False
        self.chunks: list[Chunk] = CheckedList()
        """What the last request streamed, even if it then failed."""
        self._answer = _NO_ANSWER
        self._has_sent = self._was_read_too_soon = False
        self._loop = loop

    def __repr__(self) -> str:
        return f"<each_mode: {self._mode}>"

    @property
    def mode(self) -> Mode:
        """One of "call", "stream", "acall" and "astream"."""
        self._used = True
        return self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._mode = mode

    @property
    def delivered(self) -> str:
        """The text that the caller of the last request received."""
        self._was_read_too_soon |= not self._has_sent
        return self._answer.text + "".join(chunk.text for chunk in self.chunks)

    @property
    def _reasoning(self) -> str:
        return self._answer.reasoning + "".join(chunk.reasoning for chunk in self.chunks)

    def __call__(
        self,
        client: ChatClient,
        text_or_messages: Input | PausedRun,
        **arguments: Unpack[CallArguments],
    ) -> Response:
        """Sends `text_or_messages` through `client`, with the `arguments` of `ChatClient.call`."""
        self._used = self._has_sent = True
        require_client(client, "each_mode")
        self._forget()
        if self.mode == "stream":
            with client.stream(text_or_messages, **arguments) as stream:
                self.chunks.extend(stream)
            return stream.response
        if self.mode == "astream":
            return self._loop.run(self._drain(client.astream(text_or_messages, **arguments)))
        if self.mode == "acall":
            response = self._loop.run(client.acall(text_or_messages, **arguments))
        else:
            response = client.call(text_or_messages, **arguments)
        self._answer = response.message
        return response

    def _forget(self) -> None:
        self.chunks, self._answer = CheckedList(), _NO_ANSWER

    def _weaknesses(self) -> list[str]:
        empty = (
            "each_mode.delivered is empty, since no turn had gone through each_mode(client, ...). "
            "Assert on what your application returned."
        )
        return [empty] if self._was_read_too_soon else []

    def _checkpoint(self) -> Callable[[], None]:
        return self._forget

    async def _drain(self, stream: AsyncStream) -> Response:
        async with stream:
            async for chunk in stream:
                self.chunks.append(chunk)
        return stream.response


def require_client(client: object, taker: str) -> None:
    """A wrapper of the user's own will do, if it can be called as a ChatClient is."""
    if isinstance(client, ChatApp):
        raise TypeError(f"{taker} takes a ChatClient. Call a ChatApp's functions yourself.")
    if (advice := foreign_advice(client)) or not any(hasattr(client, m) for m in MODES):
        raise TypeError(f"{taker} takes a ChatClient, not {type(client).__name__}.{advice}")
