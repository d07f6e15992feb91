"""The nodes of a trace, and which one is open now."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, Literal, Self, TypeAlias

from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.values import _clock

__tracebackhide__ = True

Kind = Literal["run", "advisor", "model", "ask", "search", "tool"]


class Span:
    """One step of a run, with its `input`, its `output` or `error`, and the steps inside it.

    Its `kind` is "run", "advisor", "model", "ask" (a side call), "search" or "tool".

    Its `name` says which advisor, model, store or tool it was. A run's is its mode.
    """

    output: Any = None
    error: BaseException | None = None
    ended: float | None = None
    _streamed: Any = None
    """What a model streamed, as a Response, even if its call then failed or was cancelled."""
    _emitted: bool = False
    """Whether it sent the caller chunks by itself."""
    _changed_on_success: bool = False
    """Whether its `on_success` action changed the response's text."""
    _is_rerouted: bool = False
    """Whether a layer chose this model in place of the client's. Two may have one name."""
    _asked_directly: tuple[Any, ...] = ()
    """The prompts that it sent a fake by itself, as through an SDK. Only mutation notes them."""
    _chain: tuple[str, ...] = ()
    """The chain of the client that a side call went to."""
    hook: str | None = None
    """Which hook it was, for a framework's layer."""
    handler_calls: int = 0
    """How often that hook ran the rest, if it is one that wraps."""
    skipped: str | None = None
    """Why the advisor did not run, if it did not."""
    held: bool = False
    """Whether the advisor kept a stream's chunks back."""
    took_chunks: bool = False
    """Whether chunks went to the advisor, and not straight past it."""
    failed_on_chunk: bool = False
    """Whether its `on_chunk` raised. That error unwinds the steps inside it too."""
    diverged: bool = False
    """Whether the advisor changed text that was already streamed."""

    def __init__(self, kind: Kind, name: str, input: Any) -> None:
        self.kind = kind
        self.name = name
        self.input = input
        self.children: list[Span] = []
        self.started = _clock.timestamp()

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    @staticmethod
    def listen(
        on_start: "Callable[[Span], object] | None" = None,
        on_end: "Callable[[Span], object] | None" = None,
    ) -> ExitStack:
        """Reports every span of every run, on any thread, from now on.

        Both functions run in the context of the step itself. Their errors are logged, and do not
        fail the run. To stop, close the result or use it in a `with` block.

        Args:
            on_start: Gets each span as it starts.
            on_end: Gets each span as it ends, with its `output` or `error`.
        """
        listening = ExitStack()
        for listeners, listener in ((_on_start, on_start), (_on_end, on_end)):
            if listener:
                listeners.append(listener)
                listening.callback(listeners.remove, listener)
        return listening

    def __enter__(self) -> Self:
        self._token = open_spans.set((self, open_spans.get()))
        if _on_start:
            _tell(_on_start, self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        token = self._token
        del self._token  # It holds the spans around this one, and cannot be pickled.
        if kind is GeneratorExit:
            return  # The collector is closing an abandoned run, from some other context.
        if error is not None:
            self.error = error
        self.ended = self.ended or _clock.timestamp()  # A framework's may be reported late.
        if _on_end:
            _tell(_on_end, self)
        open_spans.reset(token)

    @property
    def attempts(self) -> int:
        """How many times it ran the inner layers."""
        return self.handler_calls if self.hook else len(inner_runs(self))

    @property
    def seconds(self) -> float:
        """How long it took, or has taken so far."""
        return (self.ended or _clock.timestamp()) - self.started


_on_start: list[Callable[[Span], object]] = []
_on_end: list[Callable[[Span], object]] = []


def has_listeners() -> bool:
    return bool(_on_start or _on_end)


def _tell(listeners: list[Callable[[Span], object]], span: Span) -> None:
    for listener in tuple(listeners):
        try:
            listener(span)
        except Exception:
            LOGGER.exception("The span listener %r failed on %r.", listener, span)


def inner_runs(span: Span) -> list[Span]:
    """The next step of the chain, once for each time that this one ran it."""
    return [child for child in span.children if child.kind in ("advisor", "model")]


def either_of(spans: Iterable[Span]) -> str:
    """Their names as suspects, each once, as in "Guard or Memory"."""
    return " or ".join(dict.fromkeys(span.name for span in spans))


def walk(span: Span, *, side_calls: bool = True) -> Iterator[Span]:
    """The span and all below it, in the order they were entered."""
    waiting = [span]
    while waiting:
        span = waiting.pop()
        yield span
        waiting += [each for each in span.children if side_calls or each.kind != "ask"][::-1]


# The open span, then those around it. Spans do not point upwards, so a trace has no cycles.
Stack: TypeAlias = "tuple[Span, Stack] | None"
open_spans: ContextVar[Stack] = ContextVar("pytest_advisors.open_spans", default=None)


def enclosing_spans() -> Iterator[Span]:
    """From the open span outwards."""
    stack = open_spans.get()
    while stack:
        span, stack = stack
        yield span


def step(kind: Kind, name: str, input: Any) -> Span:
    """A span below the open one, if there is one. Its `with` block sets its `output`."""
    span = Span(kind, name, input)
    stack = open_spans.get()
    # A store that traces itself is not shown again inside the search that called it.
    if stack and not kind == stack[0].kind == "search":
        stack[0].children.append(span)
    return span
