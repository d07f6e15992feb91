"""The trace of a framework's run, which its hooks and model calls fill in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from itertools import combinations, groupby
from typing import NamedTuple

from pytest_advisors.tracing._listeners import observers
from pytest_advisors.tracing._span import Span, enclosing_spans, has_listeners, open_spans
from pytest_advisors.tracing._trace import Trace, announced
from pytest_advisors.values import _clock
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._requests import Prompt, Request, Response
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True


def is_watched() -> bool:
    return bool(observers) or has_listeners()


class Place(NamedTuple):
    """Where in a trace something runs."""

    trace: "AgentTrace"
    tool: Span | None = None

    @property
    def span(self) -> Span:
        return self.tool or self.trace._open_span()


class AgentTrace(Trace):
    """A sub-agent's steps are a side call in the trace of its `caller` too, under its `name`."""

    def __init__(
        self, question: str, mode: str, caller: Place | None = None, name: str = "agent"
    ) -> None:
        request = Request(prompt=Prompt(messages=(Message.user(question),)))
        super().__init__(Span("run", mode, request), ())
        self._passing_on: set[Span] = set()
        self._streamed = ""
        self._contexts: dict[Span, Context] = {}
        # Listeners hear of nothing until the run turns out to be a traced one.
        self._untold: list[Callable[[], object]] | None = []
        self._side_call: tuple[AgentTrace, Span] | None = None
        if caller:
            ask = caller.trace._start(Span("ask", name, request), caller.span)
            ask.children = self.root.children
            self._side_call, self._untold = (caller.trace, ask), caller.trace._untold

    @property
    def order(self) -> list[str]:
        """As first entered, except that of two after hooks the later is further out."""
        first_hooks: dict[str, str] = {}
        for span in (each for each in self._advisors() if not each.skipped):
            first_hooks.setdefault(span.name, str(span.hook).replace("aafter_", "after_"))
        runs = [
            (hook, list(names)) for hook, names in groupby(first_hooks, first_hooks.__getitem__)
        ]
        return [n for hook, names in runs for n in (names[::-1] if "after_" in hook else names)]

    def assert_order(self, *names: str) -> None:
        """An earlier hook that only the inner layer has puts that one first in `order`."""
        super().assert_order(*names)
        by_hook: dict[str, list[str]] = {}
        for span in (each for each in self._advisors() if not each.skipped):
            by_hook.setdefault(str(span.hook), []).append(span.name)
        for outer, inner in combinations(names, 2):
            for hook, ran in by_hook.items():
                if {outer, inner} <= set(ran) and (ran.index(inner) < ran.index(outer)) != (
                    "after_" in hook
                ):
                    return warn_the_checks_caller(
                        f"{outer} was entered first, but it is inside {inner} in {hook}, which "
                        f"both have. If that matters, list {outer} before {inner}."
                    )

    def _announce(self) -> None:
        untold, self._untold = self._untold, None
        announced(self)
        self._start(self.root)
        while untold:
            untold.pop(0)()

    def _start(self, span: Span, parent: Span | None = None) -> Span:
        """Like `with span:`, for a step that begins in one callback and ends in another."""
        if parent:
            parent.children.append(span)
        context = self._contexts[span] = copy_context()
        self._tell(lambda: context.run(span.__enter__))
        return span

    def _end(self, span: Span, outcome: object) -> None:
        span.ended = _clock.timestamp()
        if isinstance(outcome, BaseException):
            span.error = outcome
        else:
            span.output, span.error = outcome, None
        if (context := self._contexts.pop(span, None)) is not None:
            self._tell(lambda: context.run(span.__exit__, None, None, None))

    def _tell(self, event: Callable[[], object]) -> None:
        if self._untold is None:
            event()
        else:
            self._untold.append(event)

    def _open_span(self) -> Span:
        spans = list(enclosing_spans())
        return spans[0] if spans and spans[-1] is self.root else self.root

    @contextmanager
    def _inside(self) -> Iterator[None]:
        """Frameworks run hooks in tasks and threads that may not know which span is open."""
        elsewhere = self._open_span() is self.root
        token = open_spans.set((self.root, None) if elsewhere else open_spans.get())
        try:
            yield
        finally:
            open_spans.reset(token)

    @contextmanager
    def _attempt(self, span: Span) -> Iterator[None]:
        span.handler_calls += 1
        self._passing_on.add(span)
        try:
            yield
        finally:
            self._passing_on.discard(span)

    def _begin_model_call(
        self, name: str, prompt: Prompt, parent: Span, *, aside: bool = False
    ) -> "ModelCall":
        """It is a side call if a tool made it, or a hook for itself."""
        request, ask = Request(prompt=prompt), None
        if aside or not (parent is self.root or parent in self._passing_on):
            ask = self._start(Span("ask", name, request), parent)
        return ModelCall(self, self._start(Span("model", name, request), ask or parent), ask)

    def _finish(self, outcome: Message | BaseException) -> None:
        result: object = outcome
        if isinstance(outcome, Message):
            calls = [span.output for span in self.spans if span.kind == "model" and span.output]
            usage = sum((call.usage for call in calls if call.usage), Usage())
            result = Response(message=outcome, usage=usage)
        self._end(self.root, result)
        if self._side_call:
            caller, ask = self._side_call
            caller._end(ask, result)


class ModelCall:
    """A model call in a trace. `ask` is the span around it, if it is a side call."""

    def __init__(self, trace: AgentTrace, span: Span, ask: Span | None) -> None:
        self.trace, self.span, self.ask = trace, span, ask
        self.pieces: list[str] = []
        """The text that it has streamed."""

    def end(self, outcome: Response | BaseException | None) -> None:
        if self.span.ended is not None:
            return
        text = "".join(self.pieces)
        if isinstance(outcome, Response):
            self.span._streamed = outcome if text else None
            text = "" if outcome.tool_calls else outcome.text
        elif text:
            self.span._streamed = Response(message=Message.assistant(text))
        self.trace._end(self.span, outcome)
        if self.ask:
            self.trace._end(self.ask, outcome)
        elif text or isinstance(outcome, Response):
            self.trace._streamed = text
