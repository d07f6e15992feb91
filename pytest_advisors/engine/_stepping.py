"""Runs the engine's coroutines with no event loop, for the sync modes."""

import asyncio
import inspect
import re
import types
from collections.abc import Awaitable, Coroutine, Generator
from typing import Any, TypeVar

from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._errors import EventLoopRequired

__tracebackhide__ = True

T = TypeVar("T")
_NO_LOOP = "no running event loop"
_NO_LOOP_TEXT = re.compile("no (running|current) event loop")
# What anyio and sniffio raise where asyncio says the above.
_NO_LOOP_ERRORS = ("NoEventLoopError", "AsyncLibraryNotFoundError")


@types.coroutine
def hand_over(chunk: Chunk) -> Generator[Chunk, None, None]:
    """Pauses the whole chain, and gives the chunk to whoever is stepping it."""
    yield chunk


def advance(coroutine: Coroutine[Any, Any, Any], error: BaseException | None = None) -> Chunk:
    """Runs to the next chunk handed over. StopIteration carries the coroutine's result."""
    # A loop that is running on this thread cannot turn while we block it, so it is hidden.
    loop = asyncio._get_running_loop()
    if loop is not None:
        asyncio._set_running_loop(None)
    try:
        signal = coroutine.send(None) if error is None else coroutine.throw(error)
        while not isinstance(signal, Chunk):
            # A bare yield is sleep(0). Anything else is a future that nobody would complete.
            signal = coroutine.throw(RuntimeError(_NO_LOOP)) if signal else coroutine.send(None)
        return signal
    finally:
        if loop is not None:
            asyncio._set_running_loop(loop)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        while True:
            advance(coroutine)
    except StopIteration as stop:
        result: T = stop.value
    return result


async def resolved(result: T | Awaitable[T]) -> T:
    """The result of a function that may be plain or async."""
    return await result if inspect.isawaitable(result) else result


def raise_if_loop_needed(error: BaseException, culprit: str) -> None:
    if (
        isinstance(error, RuntimeError)
        and (_NO_LOOP_TEXT.search(str(error)) or type(error).__name__ in _NO_LOOP_ERRORS)
        and asyncio._get_running_loop() is None
    ):
        raise EventLoopRequired(
            f"{culprit} needs a running event loop, and call() and stream() have none. "
            "Use `await client.acall(...)` or `client.astream(...)`, under asyncio."
        ) from error
