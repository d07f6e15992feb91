"""Runs CallAdvisor and StreamAdvisor hooks, which block, on the engine, which does not."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack
from contextvars import copy_context
from typing import Any, TypeAlias, TypeVar

from pytest_advisors.engine._chain import Chain, kept_back, wrong_type
from pytest_advisors.engine._outlet import Outlet
from pytest_advisors.engine._run import Mode
from pytest_advisors.engine._stepping import finish
from pytest_advisors.engine._streams import AsyncStream, Deliver, Stream
from pytest_advisors.values._chunks import Chunk, Joiner
from pytest_advisors.values._errors import InvalidAdvisor
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True

T = TypeVar("T")
_Job: TypeAlias = tuple[Callable[[], Awaitable[Any]], Future[Any]]
_END = object()


class _Inline:
    """In the sync modes, blocking code and the engine just call each other."""

    async def run(self, fn: Callable[..., T], *args: Any) -> T:
        return fn(*args)

    def wait(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return finish(start())

    def close(self) -> None:
        pass


class _OnThread:
    """In the async modes, blocking code gets a thread, and sends its waits back to the task.

    The thread is its own: advisors that wait for each other would exhaust a shared pool.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "pytest-advisors")
        self._context = copy_context()
        self._inbox: asyncio.Queue[_Job | None] = asyncio.Queue()

    async def run(self, fn: Callable[..., T], *args: Any) -> T:
        result = self._thread.submit(self._context.run, fn, *args)
        result.add_done_callback(lambda _: self._post(None))
        cancelled: BaseException | None = None
        # A thread cannot be stopped, so after a cancellation its waits fail until it has unwound.
        while True:
            try:
                job = await self._inbox.get()
            except asyncio.CancelledError as error:
                cancelled = error
                continue
            if job is None:
                break
            start, answer = job
            try:
                if cancelled:
                    raise cancelled
                answer.set_result(await start())
            except BaseException as error:
                cancelled = error if isinstance(error, asyncio.CancelledError) else None
                answer.set_exception(error)
        if cancelled:
            raise cancelled
        return result.result()

    def wait(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        answer: Future[T] = Future()
        self._post((start, answer))
        return answer.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _post(self, job: _Job | None) -> None:
        self._loop.call_soon_threadsafe(self._inbox.put_nowait, job)


class BlockingChain:
    """The rest of the chain, as a CallAdvisor or a StreamAdvisor sees it."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._worker = _OnThread() if chain._run.is_async else _Inline()
        self._streams: list[Stream | AsyncStream] = []
        self._outlet = chain._outlet or Outlet()
        self._start = len(self._outlet.text)
        self._last: tuple[Response, Outlet] | None = None

    @property
    def mode(self) -> Mode:
        return self._chain.mode

    def next_call(self, request: Request) -> Response:
        """Runs the rest of the chain and returns the whole response."""
        return self._worker.wait(lambda: self._chain.next(request, hold=True))

    def next_stream(self, request: Request) -> Iterator[Chunk]:
        """Runs the rest of the chain, a chunk at a time."""
        if not self._chain._run.is_stream:
            raise InvalidAdvisor(
                f"{self._chain._span.name} used next_stream in {self.mode}. Use next_call there."
            )
        return self._inner_chunks(request)

    def _inner_chunks(self, request: Request) -> Iterator[Chunk]:
        chain = self._chain
        chain._span.took_chunks = True

        async def start(deliver: Deliver) -> Response:
            await chain._end_preamble()
            chain._attempt_start = len(self._outlet.text)
            tap, self._last = Outlet(deliver, chain._begin_preamble), None
            response = await chain._descend(request, tap)
            chain._span.held = kept_back(tap, self._outlet, self._start)
            self._last = response, tap
            return response

        if self._last and self._last[0].tool_calls:
            chain._begin_preamble()
        if chain._run.is_async:
            self._streams.append(chunks := AsyncStream(start))
            yield from iter(lambda: self._worker.wait(lambda: _next_or_none(chunks)), None)
        else:
            self._streams.append(stream := Stream(start))
            yield from stream._chunks

    async def _relay(self, chunks: Iterator[Chunk], request: Request) -> Response:
        chain, joiner = self._chain, Joiner()
        chain._outlet = self._outlet
        # Nested streams use up the stack, so the sync modes go round the worker's frame.
        run = self._worker.run if chain._run.is_async else None
        while (chunk := await run(next, chunks, _END) if run else next(chunks, _END)) is not _END:
            if not isinstance(chunk, Chunk):
                raise wrong_type(f"{chain._span.name}.advise_stream yielded", chunk, "a Chunk")
            joiner.add(chunk)
            await chain.emit(chunk)
        if self._last is None:
            joined = joiner.response().with_text(self._outlet.answer_since(self._start))
            return joined._with(context=request.context, request=request)
        return await chain._as_emitted(*self._last, self._outlet, self._start)

    async def _close(self, generator: object = None) -> None:
        """Unwinds from the inside out, and goes on if a step raises."""
        async with AsyncExitStack() as stack:
            stack.callback(self._worker.close)
            if isinstance(generator, Generator):
                stack.push_async_callback(self._worker.run, generator.close)
            for stream in self._streams:
                if isinstance(stream, AsyncStream):
                    stack.push_async_exit(stream)
                else:
                    stack.push(stream)


async def _next_or_none(chunks: AsyncStream) -> Chunk | None:
    return await anext(chunks, None)


async def run_call_hook(
    hook: Callable[[Request, BlockingChain], Response], request: Request, chain: Chain
) -> Response:
    blocking = BlockingChain(chain)
    try:
        return await blocking._worker.run(hook, request, blocking)
    finally:
        await blocking._close()


async def run_stream_hook(
    hook: Callable[[Request, BlockingChain], Iterable[Chunk]], request: Request, chain: Chain
) -> Response:
    blocking = BlockingChain(chain)
    chunks = None
    try:
        chunks = await blocking._worker.run(hook, request, blocking)
        if not isinstance(chunks, Iterable) or isinstance(chunks, Response | str):
            raise wrong_type(f"{chain._span.name}.advise_stream returned", chunks, "chunks")
        return await blocking._relay(iter(chunks), request)
    finally:
        await blocking._close(chunks)
