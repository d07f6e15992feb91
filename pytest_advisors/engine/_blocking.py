"""Runs CallAdvisor and StreamAdvisor hooks, which block, on the engine, which does not."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AsyncExitStack
from functools import partial

from pytest_advisors.engine._attempt import Attempt, Receiver
from pytest_advisors.engine._chain import Chain, kept_back, wrong_type
from pytest_advisors.engine._run import Mode
from pytest_advisors.engine._streams import AsyncStream, Deliver, Stream
from pytest_advisors.engine._workers import Inline, OnThread
from pytest_advisors.values._chunks import Chunk, Joiner
from pytest_advisors.values._errors import InvalidAdvisor
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True

_END = object()


class BlockingChain:
    """The rest of the chain, as a CallAdvisor or a StreamAdvisor sees it.

    The engine builds it around the advisor's `chain`.
    """

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._worker = OnThread() if chain._run.is_async else Inline()
        self._streams: list[Stream | AsyncStream] = []
        self._passed = Attempt(chain._outward.receiver)
        self._tapped: Attempt | None = None
        self._begin_preamble: Callable[[], None] = self._passed.begin_preamble

    @property
    def mode(self) -> Mode:
        """How the caller asked: "call", "stream", "acall" or "astream"."""
        return self._chain.mode

    def next_call(self, request: Request) -> Response:
        """Runs the rest of the chain on the `request`, and returns the whole response."""
        return self._worker.wait(lambda: self._chain.next(request, hold=True))

    def next_stream(self, request: Request) -> Iterator[Chunk]:
        """Runs the rest of the chain on the `request`, a chunk at a time."""
        if not self._chain._run.is_stream:
            raise InvalidAdvisor(
                f"{self._chain._span.name} used next_stream in {self.mode}. Use next_call there."
            )
        return self._inner_chunks(request)

    def _inner_chunks(self, request: Request) -> Iterator[Chunk]:
        chain, passed = self._chain, self._passed
        chain._span.took_chunks = True
        if (last := self._tapped) and last.response and last.response.tool_calls:
            self._begin_preamble()
        self._begin_preamble = partial(passed.begin_preamble, len(passed.answer))

        async def start(deliver: Deliver) -> Response:
            self._tapped = tapped = Attempt(Receiver(deliver, self._begin_preamble))
            response = await chain._descend(request, tapped)
            chain._span.held = kept_back(tapped, passed)
            return response

        if chain._run.is_async:
            self._streams.append(chunks := AsyncStream(start))
            yield from iter(lambda: self._worker.wait(lambda: _next_or_none(chunks)), None)
        else:
            self._streams.append(stream := Stream(start))
            yield from stream._chunks

    async def _relay(self, chunks: Iterator[Chunk], request: Request) -> Response:
        chain, passed, joiner = self._chain, self._passed, Joiner()
        # Nested streams use up the stack, so the sync modes go round the worker's frame.
        run = self._worker.run if chain._run.is_async else None
        while (chunk := await run(next, chunks, _END) if run else next(chunks, _END)) is not _END:
            if not isinstance(chunk, Chunk):
                raise wrong_type(f"{chain._span.name}.advise_stream yielded", chunk, "a Chunk")
            if live := joiner.add(chunk):
                await passed.send(live)
        if self._tapped and self._tapped.response:
            return await passed.as_passed_on(self._tapped, self._tapped.response)
        joined = joiner.response().with_text(passed.answer_text)
        return joined._with(context=request.context, request=request)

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
        chain._outward.absorb(blocking._passed)
        await blocking._close(chunks)
