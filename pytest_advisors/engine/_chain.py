"""The engine: one request's way through the layers, the same in all four modes."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from pytest_advisors.engine._attempt import Action, Attempt, OnSuccess, Receiver
from pytest_advisors.engine._model import ChatModel, checked_model, is_or_holds
from pytest_advisors.engine._model_call import call_model
from pytest_advisors.engine._run import Client, Mode, Run, plan
from pytest_advisors.engine._stepping import raise_if_loop_needed, resolved
from pytest_advisors.engine._streams import Deliver
from pytest_advisors.tracing._span import Span, step
from pytest_advisors.tracing._trace import Trace, announced
from pytest_advisors.values._call_arguments import Input
from pytest_advisors.values._chunks import Chunk, closing_chunk, live_part, whole_chunk
from pytest_advisors.values._errors import InvalidAdvisor
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._requests import Request, Response, finish_reason_of

__tracebackhide__ = True

T = TypeVar("T")
_NOTHING_SPENT = Usage()
_KEEP_IT_BACK = (
    "To change or retry a streamed reply, keep it back first: use chain.next(request, hold=True), "
    "on_chunk=, or a buffered `after` hook."
)

# Where each chain's `emit` goes inside an `on_chunk`. Attempts that overlap each have a context.
_passing_on: "ContextVar[Mapping[Chain, Attempt]]" = ContextVar(__name__)


async def execute(run: Run, deliver: Deliver | None = None) -> Response:
    root = Span("run", run.mode, run.request)
    trace = announced(Trace(root, tuple([layer.name for layer in run.layers])))
    with root:
        attempt = Attempt(deliver and Receiver(deliver))
        trace._delivered, trace._tool_events = attempt.sent, attempt.tool_events
        response = await Chain(run, 0, root, attempt)._descend(run.request, attempt)
        root.output = response = await run.finished(response, attempt.on_success)
    return response._with(trace=trace, finish_reason=finish_reason_of(response))


class Chain:
    """The rest of the chain, as one advisor sees it during one request.

    The engine builds it from the `run`, the advisor's `depth` and `span` in it, and the `outward`
    attempt that receives its chunks.
    """

    _usage: Usage | None = None
    _calls = 0
    _on_success: tuple[Action, ...] = ()
    _live_taps: tuple[Attempt, ...] = ()
    _keeping: Mapping[int, Any] = {}

    def __init__(self, run: Run, depth: int, span: Span, outward: Attempt) -> None:
        self._run = run
        self._depth = depth
        self._span = span
        self._outward = outward
        self._model = outward.model or run.model
        self._inherited = outward.kept
        self._finished: list[Attempt] = []

    @property
    def mode(self) -> Mode:
        """How the caller asked: "call", "stream", "acall" or "astream"."""
        return self._run.mode

    @property
    def original(self) -> Request:
        """The request as the caller made it."""
        return self._run.request

    @property
    def output(self) -> Any:
        """The shape that the caller asked for with `output=`, or None."""
        return self._run.output

    @property
    def span(self) -> Span:
        """This advisor's step in the trace, with its name in this chain and the steps inside it."""
        return self._span

    @property
    def usage(self) -> Usage | None:
        """The tokens known to be spent by this advisor's `next` and `ask` calls, failed or not."""
        return self._usage

    @property
    def has_streamed(self) -> bool:
        """Whether a `next` call that has ended, well or not, let any text or reasoning out."""
        return bool(self._outward.receiver and self._outward.sent)

    @property
    def kept(self) -> Any:
        """What this advisor gave `keep` in the previous round of this tool loop, or None."""
        return self._inherited.get(self._depth)

    def keep(self, state: object) -> None:
        """Keeps `state`, such as a count of retries, for this advisor's next round.

        It is the next round's `kept` if this round returns a tool request, and the loop that gets
        the request goes on. No other loop or attempt sees it.
        """
        self._keeping, self._run.hands_back = {self._depth: state}, True

    def on_success(self, action: OnSuccess) -> None:
        """Calls `action(response)`, plain or async, as the last step of a run that succeeds.

        A Response that it returns goes to the caller in place of that one. A stream has sent its
        text by then. The action is dropped if an advisor further out discards this attempt.
        """
        self._on_success += ((self._span, action),)
        self._run.hands_back = True

    def next(
        self,
        request: Request,
        *,
        hold: bool = False,
        on_chunk: Callable[[Chunk], Any] | None = None,
        model: ChatModel | None = None,
    ) -> Coroutine[Any, Any, Response]:
        """Await this to run the rest of the chain and get the whole response.

        An advisor may run several such attempts, one after another or at once.

        Args:
            request: What the next layer gets.
            hold: Keeps this attempt's chunks from the caller, who otherwise gets them live.
            on_chunk: A plain or async function that takes each chunk, to `emit` what it chooses.
            model: Answers in place of the client's model. The inner advisors still run.
        """
        if model is not None:
            checked_model(model)
        if on_chunk is not None:
            return self._tapped(request, on_chunk, hold, model)
        if hold:
            self._span.held = self._run.is_stream
        return self._descend(request, Attempt(None if hold else self._outward.receiver), model)

    def skip(self, request: Request, reason: str) -> Coroutine[Any, Any, Response]:
        """Like `next(request)`, but the trace shows this advisor as skipped, for that `reason`."""
        self._span.skipped = reason
        return self.next(request)

    async def emit(self, chunk: Chunk | str) -> None:
        """Passes a `chunk` on towards the caller: plain text, or a Chunk's text, reasoning and tool
        event.
        """
        if not isinstance(chunk, Chunk | str):
            raise wrong_type(f"{self._span.name} emitted", chunk, "a Chunk")
        if live := live_part(Chunk(text=chunk) if isinstance(chunk, str) else chunk):
            self._span._emitted = True
            # A task of the advisor's own may emit for `on_chunk`, if it is plain for which.
            usual = self._live_taps[0] if len(self._live_taps) == 1 else self._outward
            await _passing_on.get({}).get(self, usual).send(live)

    @overload
    async def run(self, fn: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T: ...
    @overload
    async def run(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> T: ...
    async def run(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls `fn(*args, **kwargs)`, plain or async. Async modes put a plain one on a thread."""
        if self._run.is_async and not inspect.iscoroutinefunction(fn):
            return await resolved(await asyncio.to_thread(_call, fn, args, kwargs))
        return await resolved(_call(fn, args, kwargs))

    async def ask(
        self, model_or_client: ChatModel | Client, text: Input, **arguments: Any
    ) -> Response:
        """Makes a side call, which is never streamed.

        Args:
            model_or_client: Who is asked.
            text: The question, as text or messages.
            **arguments: As in `ChatClient.call`.
        """
        mode: Mode = "acall" if self._run.is_async else "call"
        run = plan(model_or_client, mode, text, **arguments)
        self._calls += 1
        with step("ask", run.model.name, run.request) as span:
            span._chain = tuple([layer.name for layer in run.layers])
            side = Chain(run, 0, span, attempt := Attempt())
            try:
                response = await side._descend(run.request, attempt)
            finally:
                self._spend(side._usage)
            span.output = response = await run.finished(response, attempt.on_success)
        return response

    async def _descend(
        self, request: Request, attempt: Attempt, model: ChatModel | None = None
    ) -> Response:
        """Runs the next layer, or the model, and sees that its text gets to the receiver."""
        if not isinstance(request, Request):
            raise wrong_type(f"{self._span.name} passed on", request, "a Request")
        run, depth, outward = self._run, self._depth, self._outward
        if outward.preamble:
            await outward.end_preamble()
        attempt.model = model = model or self._model
        if depth < len(run.layers):
            name, _, advise = run.layers[depth]
            span = Span("advisor", name, request)
        else:
            advise, span = call_model, Span("model", model.name, request)
            span._is_rerouted = not is_or_holds(model, run.model)
        self._span.children.append(span)
        self._calls += 1
        attempt.kept = self._finished[-1].kept if self._finished else self._inherited
        inner = Chain(run, depth + 1, span, attempt)
        try:
            with span:
                response = await advise(request, inner)
                if not isinstance(response, Response):
                    raise wrong_type(f"{span.name} returned", response, "a Response")
                if inner._calls != 1 or response.usage is None:
                    response = inner._totalled(response)
                if attempt.receiver and (had := await attempt.settle(response)):
                    run.warn_of_divergence(span, response, had, _KEEP_IT_BACK)
                span.output = attempt.response = response
        except BaseException as error:
            self._spend(inner._usage)
            raise_if_loop_needed(error, span.name)
            raise
        finally:
            if run.hands_back:
                inner._hand_back(attempt)
            self._finished.append(attempt)
            if attempt.receiver and attempt.receiver is outward.receiver and attempt is not outward:
                outward.absorb(attempt)
        self._spend(response.usage)
        return response

    def _hand_back(self, attempt: Attempt) -> None:
        """Leaves on the attempt what this layer, and the inner attempt that it chose, asked for."""
        chosen = self._finished[-1] if self._finished else None
        response = attempt.response
        if response and len(self._finished) > 1:
            chosen = max(reversed(self._finished), key=lambda each: each.likeness_to(response))
        attempt.on_success = chosen.on_success + self._on_success if chosen else self._on_success
        if response and response.message.tool_calls:
            kept = chosen.kept.items() if chosen else ()
            inside = {at: state for at, state in kept if at > self._depth}
            attempt.kept = {**inside, **self._keeping}
        elif response:
            attempt.kept = Attempt.kept

    def _spend(self, usage: Usage | None) -> None:
        if usage is not None:
            self._usage = usage if self._usage is None else self._usage + usage

    def _totalled(self, response: Response) -> Response:
        if self._calls:
            return response._with(usage=self._usage)
        return response if response.usage else response._with(usage=_NOTHING_SPENT)

    async def _tapped(
        self,
        request: Request,
        on_chunk: Callable[[Chunk], Any],
        hold: bool,
        model: ChatModel | None,
    ) -> Response:
        async def deliver(chunk: Chunk) -> None:
            try:
                await resolved(on_chunk(chunk))
            except Exception:
                self._span.failed_on_chunk = True
                raise

        self._span.took_chunks, streaming = True, self._run.is_stream
        passed = Attempt(None if hold else self._outward.receiver)
        tapped = Attempt(Receiver(deliver, passed.begin_preamble) if streaming else None)
        around = _passing_on.get({})
        _passing_on.set({**around, self: passed})
        self._live_taps += () if hold else (passed,)
        try:
            try:
                response = await self._descend(request, tapped, model)
            finally:
                self._span.held = streaming and (hold or kept_back(tapped, passed))
            last = closing_chunk(response) if streaming else whole_chunk(response)
            if not streaming:
                tapped.note(last)
            await deliver(last)
            tapped.response = await passed.as_passed_on(tapped, response)
            return tapped.response
        finally:
            _passing_on.set(around)
            self._live_taps = tuple(each for each in self._live_taps if each is not passed)
            if not hold:
                self._outward.absorb(passed)


def detached_chain(asked: ChatModel | Client, mode: Mode) -> Chain:
    """A chain outside any run, for code that must `ask` and `run` there too."""
    run = plan(asked, mode, "")
    return Chain(run, 0, Span("run", mode, run.request), Attempt())


def kept_back(tapped: Attempt, passed: Attempt) -> bool:
    return bool(tapped.sent_text) and not passed.sent_text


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
