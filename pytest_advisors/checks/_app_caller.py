"""Calls a ChatApp in any mode, with a fake model behind its SDK."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import uuid4

from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.client import ChatClient
from pytest_advisors.engine._run import Mode
from pytest_advisors.engine._stepping import finish, resolved
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.values._call_arguments import Input
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._requests import Response
from pytest_advisors.values._transcript import brief
from pytest_advisors.wire._guard import NetworkGuard, is_guarded
from pytest_advisors.wire._interception import FakeLlmApi

__tracebackhide__ = True


class Misuse(TypeError):
    """A check was set up wrongly. That is no finding about the application."""


class AppCaller:
    """Plays the turns of one conversation. Its id is new, as the application may outlive it."""

    def __init__(self, mode: Mode, loop: OwnLoop) -> None:
        self.mode = mode
        self.delivered = ""
        self.conversation_id = f"parity-{uuid4().hex[:8]}"
        self._loop = loop

    def __call__(self, app: ChatApp, text: Any, /, **arguments: Any) -> None:
        self.delivered = ""
        run = self._loop.run if self.mode.startswith("a") else finish
        run(self._receive(app, text, {"conversation_id": self.conversation_id} | arguments))

    async def _receive(self, app: ChatApp, text: Any, arguments: dict[str, Any]) -> None:
        async for piece in pieces(app, self.mode, text, **arguments):
            self.delivered += text_in(self.mode, piece)


async def pieces(
    app: ChatApp, mode: Mode, text: Any, /, conversation_id: object = None, **arguments: Any
) -> AsyncIterator[object]:
    """The answer as the caller gets it. In a sync mode, this needs no event loop."""
    result = getattr(app, mode)(text, conversation_id, **arguments)
    if mode.startswith("a"):
        result = await resolved(result)
    if mode == "astream":
        async for piece in checked_stream(mode, result):
            yield piece
    else:
        for piece in checked_stream(mode, result) if mode == "stream" else [result]:
            yield piece


def checked_stream(mode: Mode, given: Any) -> Any:
    kind = AsyncIterable if mode == "astream" else Iterable
    if isinstance(given, str) or not isinstance(given, kind):
        raise _misuse(mode, given, "pieces of text")
    return given


def text_in(mode: Mode, piece: object) -> str:
    if isinstance(piece, Response):  # A stream ends with it, and has given its text already.
        return "" if mode.endswith("stream") else piece.text
    if isinstance(piece, Chunk):
        return piece.text
    if not isinstance(piece, str | None):
        raise _misuse(mode, piece, "text")
    return piece or ""


def _misuse(mode: Mode, given: object, wanted: str) -> Misuse:
    if inspect.iscoroutine(given):
        given.close()
    return Misuse(
        f"ChatApp's {mode} must give {wanted}, not {brief(given)}. call returns text, and stream "
        "yields it. Give an async function as acall= or astream=."
    )


def takes_a_model(build: Callable[..., object]) -> bool:
    """Whether it is `build(model)`, and not `build()`."""
    try:
        inspect.signature(build).bind()
    except TypeError:
        return True
    return False


@contextmanager
def answering_sdks(model: FakeChatModel) -> Iterator[None]:
    """The SDKs reach `model`, and nothing leaves the machine. A test's own guard is kept."""
    with ExitStack() as stack:
        guard = None if is_guarded() else stack.enter_context(NetworkGuard(["loopback"]))
        api = stack.enter_context(FakeLlmApi(model))
        try:
            yield
        except Exception as error:
            for problem in guard._problems(error) if guard else ():
                error.add_note(problem)
            raise
        for problem in (*(guard._problems() if guard else ()), *api._problems()):
            raise AssertionError(problem)


def sdks_are_looked_after() -> bool:
    """Whether the test has a fake API or a guard of its own."""
    from pytest_advisors.wire._interceptor import INTERCEPTOR

    return is_guarded() or INTERCEPTOR.is_serving


def client_as_chat_app(client: ChatClient) -> ChatApp:
    """Each function gives the Response too: as its result, or as a stream's last piece."""

    def call(text: Input, conversation_id: str, **arguments: Any) -> Any:
        return client.call(text, conversation_id=conversation_id, **arguments)

    def acall(text: Input, conversation_id: str, **arguments: Any) -> Any:
        return client.acall(text, conversation_id=conversation_id, **arguments)

    def stream(text: Input, conversation_id: str, **arguments: Any) -> Iterator[Any]:
        with client.stream(text, conversation_id=conversation_id, **arguments) as chunks:
            yield from chunks
        yield chunks.response

    async def astream(text: Input, conversation_id: str, **arguments: Any) -> AsyncIterator[Any]:
        async with client.astream(text, conversation_id=conversation_id, **arguments) as chunks:
            async for chunk in chunks:
                yield chunk
        yield chunks.response

    return ChatApp(call=call, acall=acall, stream=stream, astream=astream)
