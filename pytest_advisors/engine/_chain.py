"""The engine: one request's way through the layers, the same in all four modes."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar, overload

from pytest_advisors.engine._model import ChatModel
from pytest_advisors.engine._model_call import call_model
from pytest_advisors.engine._outlet import Outlet
from pytest_advisors.engine._run import Client, Mode, Run, plan
from pytest_advisors.engine._stepping import raise_if_loop_needed, resolved, taking_shortcuts
from pytest_advisors.engine._streams import Deliver
from pytest_advisors.tracing._span import Span, open_spans, step
from pytest_advisors.tracing._trace import Trace, announced
from pytest_advisors.values import _clock
from pytest_advisors.values._call_arguments import Input
from pytest_advisors.values._chunks import Chunk, closing_chunk, text_chunk
from pytest_advisors.values._errors import InvalidAdvisor, StreamDivergenceWarning
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._requests import Request, Response, finish_reason_of
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True

T = TypeVar("T")
_NOTHING_SPENT = Usage()


async def execute(run: Run, deliver: Deliver | None = None) -> Response:
    root = Span("run", run.mode, run.request)
    trace = announced(Trace(root, run.names))
    try:
        outlet = Outlet(deliver) if deliver else None
        descent = Chain(run, 0, root, outlet)._descend(run.request, outlet)
        if outlet and not run.is_async:
            outlet.has_shortcut = True
            response = await taking_shortcuts(descent)
        else:
            response = await descent
        root.output = response = await run.finished(response)
    except BaseException as error:
        root.error = error
        raise
    finally:
        root.ended = _clock.timestamp()
    return response._with(trace=trace, finish_reason=finish_reason_of(response))


class Chain:
    """The rest of the chain, as one advisor sees it during one request."""

    _usage: Usage | None = None
    _calls = 0
    _in_preamble = False
    _attempt_start = 0
    """Where in the outlet the text of the latest attempt begins."""

    def __init__(self, run: Run, depth: int, span: Span, outlet: Outlet | None) -> None:
        self._run = run
        self._depth = depth
        self._span = span
        self._outlet = outlet

    @property
    def mode(self) -> Mode:
        return self._run.mode

    @property
    def original(self) -> Request:
        """The request as the caller made it."""
        return self._run.request

    @property
    def usage(self) -> Usage | None:
        """The tokens known to be spent by this advisor's `next` and `ask` calls, failed or not."""
        return self._usage

    def next(
        self,
        request: Request,
        *,
        hold: bool = False,
        on_chunk: Callable[[Chunk], Any] | None = None,
    ) -> Coroutine[Any, Any, Response]:
        """Await this to run the rest of the chain and get the whole response.

        On a stream, chunks reach the caller live, unless `hold` keeps them back or `on_chunk`
        takes them, to `emit` what it chooses.
        """
        if on_chunk is not None:
            return self._tapped(request, on_chunk, hold)
        if hold:
            self._span.held = self._run.is_stream
        return self._descend(request, None if hold else self._outlet)

    async def emit(self, chunk: Chunk | str) -> None:
        """Passes text on towards the caller."""
        if not isinstance(chunk, Chunk | str):
            raise wrong_type(f"{self._span.name} emitted", chunk, "a Chunk")
        text = chunk if isinstance(chunk, str) else chunk.text
        if text and self._outlet is not None:
            await self._end_preamble()
            await self._outlet.send(text_chunk(text))

    @overload
    async def run(self, fn: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T: ...
    @overload
    async def run(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> T: ...
    async def run(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a plain or async function. In the async modes a plain one gets a thread."""
        if self._run.is_async and not inspect.iscoroutinefunction(fn):
            return await resolved(await asyncio.to_thread(_call, fn, args, kwargs))
        return await resolved(_call(fn, args, kwargs))

    async def ask(
        self, model_or_client: ChatModel | Client, text: Input, **arguments: Any
    ) -> Response:
        """A side call, never streamed. It takes the arguments of `ChatClient.call`."""
        mode: Mode = "acall" if self._run.is_async else "call"
        run = plan(model_or_client, mode, text, **arguments)
        self._calls += 1
        with step("ask", run.model.name, run.request) as span:
            side = Chain(run, 0, span, None)
            try:
                response = await side._descend(run.request, None)
            finally:
                self._spend(side._usage)
            span.output = response = await run.finished(response)
        return response

    async def _descend(self, request: Request, outlet: Outlet | None) -> Response:
        """Runs the next layer, or the model, and sees that its text gets to the outlet."""
        if not isinstance(request, Request):
            raise wrong_type(f"{self._span.name} passed on", request, "a Request")
        if self._in_preamble:
            await self._end_preamble()
        run, depth = self._run, self._depth
        if depth < len(run.hooks):
            advise, span = run.hooks[depth], Span("advisor", run.names[depth], request)
        else:
            advise, span = call_model, Span("model", run.model.name, request)
        self._span.children.append(span)
        self._calls += 1
        inner = Chain(run, depth + 1, span, outlet)
        start = 0 if outlet is None else len(outlet.text)
        if outlet is self._outlet:
            self._attempt_start = start
        token = open_spans.set((span, open_spans.get()))
        try:
            response = await advise(request, inner)
            if not isinstance(response, Response):
                raise wrong_type(f"{span.name} returned", response, "a Response")
            if inner._calls != 1 or response.usage is None:
                response = inner._totalled(response)
            if outlet is not None:
                await inner._settle(response, outlet, start)
        except GeneratorExit:
            raise  # The collector is closing an abandoned run, from some other context.
        except BaseException as error:
            span.error, span.ended = error, _clock.timestamp()
            open_spans.reset(token)
            self._spend(inner._usage)
            raise_if_loop_needed(error, span.name)
            raise
        span.output, span.ended = response, _clock.timestamp()
        open_spans.reset(token)
        self._spend(response.usage)
        if outlet is not None and outlet is self._outlet:
            self._in_preamble = bool(response.tool_calls)
        return response

    def _spend(self, usage: Usage | None) -> None:
        if usage is not None:
            self._usage = usage if self._usage is None else self._usage + usage

    def _totalled(self, response: Response) -> Response:
        if self._calls:
            return response._with(usage=self._usage)
        return response if response.usage else response._with(usage=_NOTHING_SPENT)

    async def _settle(self, response: Response, outlet: Outlet, start: int) -> None:
        """Streams what the advisor returned and the caller has not had."""
        text = response.text
        if outlet.text[start:] == text:
            return
        if not response.tool_calls:
            await self._end_preamble()
        sent = outlet.answer_since(start)
        if not text.startswith(sent):
            self._span.diverged = True
            self._run.warn(
                StreamDivergenceWarning,
                f"{self._span.name} returned {brief(text)}, but the caller had already received "
                f"{brief(sent)}. To change or retry a streamed reply, keep it back first: use "
                "chain.next(request, hold=True), on_chunk=, or a buffered `after` hook.",
            )
            sent = text if sent.endswith(text) else ""
            outlet.ends_with_answer(start, sent)
        if len(text) > len(sent):
            await outlet.send(text_chunk(text[len(sent) :]))

    def _begin_preamble(self) -> None:
        self._in_preamble = True

    async def _end_preamble(self) -> None:
        if self._in_preamble and self._outlet is not None:
            self._in_preamble = False
            await self._outlet.end_preamble(self._attempt_start)

    async def _tapped(
        self, request: Request, on_chunk: Callable[[Chunk], Any], hold: bool
    ) -> Response:
        async def deliver(chunk: Chunk) -> None:
            try:
                await resolved(on_chunk(chunk))
            except Exception:
                self._span.failed_on_chunk = True
                raise

        await self._end_preamble()
        outer, self._span.took_chunks = self._outlet, True
        self._outlet = outlet = Outlet() if hold or outer is None else outer
        try:
            self._attempt_start = start = len(outlet.text)
            tap = Outlet(deliver, self._begin_preamble)
            streaming = self._run.is_stream
            response = await self._descend(request, tap if streaming else None)
            self._span.held = streaming and (hold or kept_back(tap, outlet, start))
            await tap.send(closing_chunk(response, "" if streaming else response.text))
            response = await self._as_emitted(response, tap, outlet, start)
        finally:
            self._outlet = outer
        self._in_preamble = outlet is outer and bool(response.tool_calls)
        return response

    async def _as_emitted(
        self, response: Response, tap: Outlet, outlet: Outlet, start: int
    ) -> Response:
        """The response with the text that the advisor passed on from the tap to its outlet."""
        await self._end_preamble()
        if outlet.text[start:] != tap.text:
            return response.with_text(outlet.answer_since(start))
        if tap.set_aside:
            outlet.ends_with_answer(start, response.text)
        return response


def detached_chain(asked: ChatModel | Client) -> Chain:
    """A sync chain outside any run, for code that must `ask` and `run` there too."""
    run = plan(asked, "call", "")
    return Chain(run, 0, Span("run", "call", run.request), None)


def kept_back(tap: Outlet, outlet: Outlet, start: int) -> bool:
    return bool(tap.text) and len(outlet.text) == start


def _call(fn: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
    try:
        return fn(*args, **kwargs)
    except StopIteration as error:
        # A future cannot carry StopIteration: the run would wait for ever.
        raise RuntimeError(f"{fn!r} raised StopIteration") from error


def wrong_type(action: str, value: object, expected: str) -> InvalidAdvisor:
    hint = " Is a `return` missing?" if value is None else ""
    if inspect.iscoroutine(value):
        value.close()
        hint = " Is an `await` missing?"
    return InvalidAdvisor(f"{action} {type(value).__name__}, not {expected}.{hint}")
