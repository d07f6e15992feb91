"""The nodes of a trace, and which one is open now."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, TypeAlias

from pytest_advisors.values import _clock

__tracebackhide__ = True

Kind = Literal["run", "advisor", "model", "ask", "search", "tool"]


class Span:
    """One step of a run, with its `input`, its `output` or `error`, and the steps inside it."""

    output: Any = None
    error: BaseException | None = None
    ended: float | None = None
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

    @property
    def attempts(self) -> int:
        return self.handler_calls if self.hook else len(inner_runs(self))

    @property
    def seconds(self) -> float:
        return (self.ended or _clock.timestamp()) - self.started


def inner_runs(span: Span) -> list[Span]:
    """The next step of the chain, once for each time that this one ran it."""
    return [child for child in span.children if child.kind in ("advisor", "model")]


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


@contextmanager
def step(kind: Kind, name: str, input: Any) -> Iterator[Span]:
    """Records a step below the open span, if there is one. The body sets its `output`."""
    span = Span(kind, name, input)
    stack = open_spans.get()
    # A store that traces itself is not shown again inside the search that called it.
    if stack and not kind == stack[0].kind == "search":
        stack[0].children.append(span)
    token = open_spans.set((span, stack))
    try:
        yield span
    except BaseException as error:
        span.error = error
        raise
    finally:
        span.ended = _clock.timestamp()
        open_spans.reset(token)
