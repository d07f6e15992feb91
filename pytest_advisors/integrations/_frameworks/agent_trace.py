"""The trace of a framework's run, which its hooks and model calls fill in."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from pytest_advisors.tracing._span import Span, enclosing_spans, open_spans
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values import _clock
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._requests import Prompt, Request, Response

__tracebackhide__ = True


class AgentTrace(Trace):
    def __init__(self, question: str, mode: str) -> None:
        request = Request(prompt=Prompt(messages=(Message.user(question),)))
        super().__init__(Span("run", mode, request), ())
        self._passing_on: set[Span] = set()
        self._streamed = ""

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

    def _begin_model_call(self, name: str, prompt: Prompt) -> list[Span]:
        """The call's span, after that of the side call if a hook made it for itself."""
        parent, request = self._open_span(), Request(prompt=prompt)
        spans = [Span("model", name, request)]
        if parent.kind == "advisor" and parent not in self._passing_on:
            spans.insert(0, Span("ask", name, request))
            spans[0].children.append(spans[1])
        parent.children.append(spans[0])
        return spans

    def _end_model_call(self, spans: list[Span], outcome: Response | BaseException) -> None:
        for span in spans:
            end(span, outcome)
        if isinstance(outcome, Response) and not spans[1:]:
            self._streamed = "" if outcome.tool_calls else outcome.text

    def _finish(self, outcome: Message | BaseException) -> None:
        if isinstance(outcome, BaseException):
            return end(self.root, outcome)
        calls = [span.output for span in self.spans if span.kind == "model" and span.output]
        usage = sum((call.usage for call in calls if call.usage), Usage())
        end(self.root, Response(message=outcome, usage=usage))


def end(span: Span, outcome: object) -> None:
    span.ended = _clock.timestamp()
    if isinstance(outcome, BaseException):
        span.error = outcome
    else:
        span.output, span.error = outcome, None
