"""The record of one run, and the assertions on it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NoReturn

from pytest_advisors.tracing import _drawing
from pytest_advisors.tracing._context_flow import context_fault
from pytest_advisors.tracing._listeners import observers
from pytest_advisors.tracing._span import Span, walk
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._encodable import encodable
from pytest_advisors.values._errors import did_you_mean

__tracebackhide__ = True


class Trace:
    """The tree of what ran for one request. `str(trace)` draws it.

    `root` is the span of the whole run, and `advisors` names the chain, outermost first.
    """

    _sync_is_async = False
    """Whether the framework runs the same hooks either way, so that one mode covers two."""
    _delivered: Sequence[Chunk] = ()
    """What a stream's caller has been sent. Neighbouring chunks may be joined."""
    _tool_events: Sequence[Chunk] = ()

    def __init__(self, root: Span, advisors: tuple[str, ...]) -> None:
        self.root = root
        self.advisors = advisors
        """The names in the chain, outermost first, whether or not the request reached them."""

    @property
    def mode(self) -> str:
        """How the caller asked: "call", "stream", "acall" or "astream"."""
        return self.root.name

    @property
    def spans(self) -> list[Span]:
        """Every step, side calls included, in the order they began."""
        return list(walk(self.root))[1:]

    @property
    def order(self) -> list[str]:
        """The advisors that ran, as first entered."""
        return list(dict.fromkeys(span.name for span in self._advisors() if not span.skipped))

    @property
    def skipped(self) -> list[str]:
        """The advisors that the request reached, but that did not run."""
        return list(dict.fromkeys(span.name for span in self._advisors() if span.skipped))

    @property
    def events(self) -> list[tuple[str, str]]:
        """("enter", advisor), ("model", model) and ("exit", advisor), as they happened."""
        return list(_events(self.root, side_call=False))

    def assert_order(self, *names: str) -> None:
        """The advisors with these `names` ran, outermost first. Others may stand between them."""
        if not names:
            raise TypeError("assert_order needs a name. For no advisors, assert trace.order == [].")
        order = self.order
        for name in names:
            self._require_ran(name)
        for outer, inner in pairwise(names):
            if order.index(outer) >= order.index(inner):
                self._fail(
                    f"Expected {outer} outside {inner}, but the order was {' > '.join(order)}."
                )

    def assert_attempts(self, name: str, n: int) -> None:
        """The advisor `name` ran the inner chain `n` times in all."""
        self._require_ran(name)
        attempts = sum(span.attempts for span in self._advisors() if span.name == name)
        if attempts != n:
            self._fail(f"{name} ran the inner chain {_drawing.count(attempts, 'time')}, not {n}.")

    def assert_context(
        self,
        key: str,
        written_by: str | None = None,
        reaches: str | None = None,
        *,
        on_response: bool = False,
    ) -> None:
        """The context key was written, and got to an advisor, "model" or "caller" unchanged.

        `reaches` defaults to the caller. A key written on the request must reach an advisor's
        request, unless `on_response` is set.

        `key` is the context key. `written_by` names the advisor that must have written it.
        """
        for name in (written_by, reaches):
            if name not in (None, "caller", "model"):
                self._require_ran(name)
        if fault := context_fault(self.root, key, written_by, reaches or "caller", on_response):
            self._fail(fault)

    def to_mermaid(self) -> str:
        """The run as a Mermaid sequence diagram."""
        return _drawing.mermaid(self.root)

    def __str__(self) -> str:
        return encodable(_drawing.draw(self.root))

    def __repr__(self) -> str:
        return f"<Trace of {self.mode}: {' > '.join(self.order) or 'no advisors'}>"

    def _advisors(self) -> list[Span]:
        return [span for span in walk(self.root, side_calls=False) if span.kind == "advisor"]

    def _require_ran(self, name: str) -> None:
        if name in self.order:
            return
        for span in self._advisors():
            if span.name == name:
                self._fail(f"{name} was skipped: {span.skipped}.")
        if name in self.advisors:
            last = self.order[-1] if self.order else "The run"
            cause = f"{last} ended the request before it got there"
            if any(span.kind == "model" for span in walk(self.root, side_calls=False)):
                cause = "nothing in this run called for any of its hooks"
            self._fail(f"{name} never ran: {cause}.")
        self._fail(
            f"The chain has no advisor named {name!r}.{did_you_mean(str(name), self.advisors)} "
            f"It has: {', '.join(self.advisors) or 'none'}."
        )

    def _side_chains(self) -> "list[Trace]":
        """Of each side call to a client that has advisors."""
        return [Trace(span, span._chain) for span in self.spans if span._chain]

    def _fail(self, message: str) -> NoReturn:
        raise AssertionError(f"{encodable(message)}\n\n{self}")


def announced(trace: Trace) -> Trace:
    for observer in observers:
        observer(trace)
    return trace


def _events(span: Span, side_call: bool) -> Iterator[tuple[str, str]]:
    listed = span.kind == "advisor" and not span.skipped and not side_call
    if listed:
        yield "enter", span.name
    elif span.kind == "model":
        yield "model", span.name
    for child in span.children:
        yield from _events(child, side_call or child.kind == "ask")
    if listed and span.ended is not None:
        yield "exit", span.name
