"""Records the hooks of a framework's layers, and its model calls, as one of our traces."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_advisors.core import _clock
from pytest_advisors.core._exchange import Prompt, Request, Response
from pytest_advisors.core._messages import Message, Usage
from pytest_advisors.core._observers import observers
from pytest_advisors.core._span import Span, enclosing_spans, open_spans, step, walk
from pytest_advisors.core._trace import Trace

__tracebackhide__ = True


class Label(NamedTuple):
    """A traced layer's name, and those of all that were traced with it."""

    name: str
    chain: tuple[str, ...]


class AgentTrace(Trace):
    def __init__(self, question: str, mode: str) -> None:
        request = Request(prompt=Prompt(messages=(Message.user(question),)))
        super().__init__(Span("run", mode, request), ())
        self._passing_on: set[Span] = set()
        self._streamed = ""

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


@dataclass
class HookCall:
    layer: Any
    hook: str
    args: list[Any]
    kwargs: dict[str, Any]
    result: Any = None


class Tracer(ABC):
    """Traces layers in place, so that their state and the references to them stay as they are."""

    @abstractmethod
    def trace_of(self, call: HookCall) -> AgentTrace | None: ...

    @abstractmethod
    def request_in(self, call: HookCall) -> Request | None: ...

    @abstractmethod
    def outcome_of(self, call: HookCall) -> object:
        """A Response if the hook returned the reply; else what is worth showing, or None."""

    @abstractmethod
    def asks_for_a_retry(self, span: Span, call: HookCall) -> bool: ...

    def own_methods(self, kind: type) -> dict[str, Any]:
        """What the traced class needs besides its recorded hooks."""
        return {}

    def instrument(self, layer: object, hooks: Sequence[str], label: Label) -> None:
        # Both frameworks look for hooks on the class.
        traced = _traced_type(self, untraced_type(layer), tuple(hooks))
        object.__setattr__(layer, "__class__", traced)
        vars(layer)["_advisors_label"] = label

    @contextmanager
    def recording(self, call: HookCall) -> Iterator[None]:
        trace = self.trace_of(call) if observers else None
        name, around = call.layer._advisors_label.name, next(enclosing_spans(), None)
        # An async hook may just call its sync twin.
        if not trace or (around and (around.name, around.hook) == (name, f"a{call.hook}")):
            yield
            return
        with trace._inside(), step("advisor", name, self.request_in(call)) as span:
            span.hook = call.hook
            _watch_handler(call, span, trace)
            try:
                yield
                span.output = self.outcome_of(call)
            except BaseException as error:
                span.error = error
                raise
            finally:
                self._note_divergence(span, call, trace)

    def _note_divergence(self, span: Span, call: HookCall, trace: AgentTrace) -> None:
        if not (trace._streamed and trace.mode.endswith("stream")):
            return
        replies = [each for each in walk(span) if each.kind == "model" and each.output]
        if self.asks_for_a_retry(span, call) or (span.attempts > 1 and replies[1:]):
            span.diverged = True
        elif isinstance(span.output, Response):
            span.diverged |= not span.output.text.startswith(trace._streamed)
            trace._streamed = span.output.text


def untraced_type(layer: object) -> type:
    kind: type = vars(type(layer)).get("_advisors_untraced", type(layer))
    return kind


@functools.lru_cache(maxsize=512)
def _traced_type(tracer: Tracer, kind: type, hooks: tuple[str, ...]) -> type:
    methods = {hook: _recorded(tracer, hook, getattr(kind, hook)) for hook in hooks}
    identity = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    recorded = type(kind)(kind.__name__, (kind,), identity | methods)
    own = identity | {"_advisors_untraced": kind} | tracer.own_methods(recorded)
    traced: type = type(kind)(kind.__name__, (recorded,), own)
    return traced


def _recorded(tracer: Tracer, hook: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def plain(layer: object, /, *args: Any, **kwargs: Any) -> Any:
        with tracer.recording(call := HookCall(layer, hook, list(args), kwargs)):
            call.result = function(layer, *call.args, **call.kwargs)
        return call.result

    async def awaiting(layer: object, /, *args: Any, **kwargs: Any) -> Any:
        with tracer.recording(call := HookCall(layer, hook, list(args), kwargs)):
            call.result = await function(layer, *call.args, **call.kwargs)
        return call.result

    return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)


def _watch_handler(call: HookCall, span: Span, trace: AgentTrace) -> None:
    """Notes when a wrapping hook is running the rest, and not a model of its own."""
    if "wrap_" not in call.hook:
        return
    handler = call.kwargs.get("handler") or call.args[-1]

    def plain(*args: Any, **kwargs: Any) -> Any:
        with trace._attempt(span):
            return handler(*args, **kwargs)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        with trace._attempt(span):
            return await handler(*args, **kwargs)

    watched = awaiting if inspect.iscoroutinefunction(getattr(call.layer, call.hook)) else plain
    if "handler" in call.kwargs:
        call.kwargs["handler"] = watched
    else:
        call.args[-1] = watched
