"""The streams that callers get. Both run the chain only as far as the caller has read."""

import asyncio
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Generic, Self, TypeAlias

from pytest_advisors.engine._stepping import advance, hand_over
from pytest_advisors.values._chunks import Chunk, closing_chunk
from pytest_advisors.values._requests import Output, Response

__tracebackhide__ = True

Deliver: TypeAlias = Callable[[Chunk], Awaitable[None]]
Start: TypeAlias = Callable[[Deliver], Coroutine[Any, Any, Response]]

# A loop holds its tasks weakly. This lets a dropped stream cancel its task before that is freed.
_running: set[asyncio.Task[Response]] = set()


class _Outcome(Generic[Output]):
    def __init__(self) -> None:
        # The generator fills this list. If it held the stream, that could never be freed.
        self._result: list[Response] = []

    @property
    def response(self) -> Response[Output]:
        """The whole response, once the stream is drained."""
        if not self._result:
            raise RuntimeError(
                "This stream has no response: it has not been read to its end, or it failed. "
                "Iterate over all of it first."
            )
        return self._result[0]


class Stream(_Outcome[Output]):
    """An iterator of chunks. Use it in a `with` block, or close it, to stop early.

    `ChatClient.stream` builds it, with the function `start` that begins the run.
    """

    def __init__(self, start: Start) -> None:
        super().__init__()
        self._chunks = _stepped(start, self._result)
        # The collector would end the chain's coroutines in any order. This keeps them for `close`.
        weakref.finalize(self, self._chunks.close)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        return next(self._chunks)

    def close(self) -> None:
        """Stops the run. Its advisors see a cancellation."""
        self._chunks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncStream(_Outcome[Output]):
    """An async iterator of chunks. Use it in `async with`, or `aclose` it, to stop early.

    `ChatClient.astream` builds it, with the function `start` that begins the run.
    """

    def __init__(self, start: Start) -> None:
        super().__init__()
        self._chunks = _in_own_task(start, self._result)

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[Chunk]:
        return anext(self._chunks)

    async def aclose(self) -> None:
        """Stops the run. Its advisors see a cancellation."""
        await self._chunks.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


def _stepped(start: Start, result: list[Response]) -> Generator[Chunk, None, None]:
    run = start(hand_over)
    # As in a task, the chain's context variables stay apart from the caller's.
    in_context = copy_context().run
    try:
        while True:
            yield in_context(advance, run)
    except StopIteration as stop:
        result.append(stop.value)
    except GeneratorExit:
        # Advisors see the same cancellation as under astream, until they let it through.
        with suppress(StopIteration, asyncio.CancelledError):
            while True:
                in_context(advance, run, asyncio.CancelledError())
        raise
    yield closing_chunk(result[0])


def _wake(waiter: "asyncio.Future[None]") -> None:
    if not waiter.done():
        waiter.set_result(None)


async def _in_own_task(start: Start, result: list[Response]) -> AsyncGenerator[Chunk, None]:
    loop = asyncio.get_running_loop()
    # Each chunk, with the future that its sender waits on.
    ready: deque[tuple[Chunk, asyncio.Future[None]]] = deque()
    arrived: asyncio.Future[None] = loop.create_future()
    closing = False

    def deliver(chunk: Chunk) -> asyncio.Future[None]:
        if closing:
            raise asyncio.CancelledError
        ready.append((chunk, read := loop.create_future()))
        _wake(arrived)
        return read

    task = loop.create_task(start(deliver))
    _running.add(task)
    task.add_done_callback(_running.discard)
    task.add_done_callback(lambda _: _wake(arrived))
    try:
        while ready or not task.done():
            if ready:
                chunk, read = ready.popleft()
                yield chunk
                _wake(read)
                # Queued behind the task, so a chunk takes one turn of the loop and not two.
                await asyncio.sleep(0)
            else:
                await (arrived := loop.create_future())
    except BaseException:
        closing = True
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        raise
    result.append(task.result())
    yield closing_chunk(result[0])
