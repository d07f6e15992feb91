"""Follows a run from hand to hand, to find who wrote, dropped or overwrote a context key."""

from collections.abc import Iterator
from typing import NamedTuple

from pytest_advisors.tracing._changes import same
from pytest_advisors.tracing._span import Span, inner_runs
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._transcript import brief

_ABSENT = object()


class Handover(NamedTuple):
    sender: str
    receiver: str
    value: Request | Response

    @property
    def inwards(self) -> bool:
        return isinstance(self.value, Request)


def handovers(span: Span, name: str = "caller") -> Iterator[Handover]:
    """Every request passed in and every response passed out along the chain, in time order."""
    for inner in inner_runs(span):
        inner_name = "model" if inner.kind == "model" else inner.name
        if isinstance(inner.input, Request):
            yield Handover(name, inner_name, inner.input)
        yield from handovers(inner, inner_name)
        if isinstance(inner.output, Response):
            yield Handover(inner_name, name, inner.output)


def context_fault(
    root: Span, key: str, writer: str | None, reader: str, on_response: bool
) -> str | None:
    value: object = _ABSENT
    written: Handover | None = None
    loss = first_writer = None
    arrived = False
    for handover in handovers(root):
        previous, value = value, handover.value.context.get(key, _ABSENT)
        if not same(value, previous):
            first_writer = first_writer or handover.sender
            way = "request" if handover.inwards else "response"
            if value is _ABSENT:
                loss = f"{handover.sender} dropped it from the {way}"
            elif handover.sender == (writer or first_writer):
                written, loss = written or handover, None
            elif written and same(value, written.value.context[key]):
                loss = None  # An advisor still had it, and put it back.
            elif previous is not _ABSENT:
                loss = f"{handover.sender} overwrote {brief(previous)} with {brief(value)}"
        if written and handover.receiver == reader:
            expected_inwards = written.inwards and not on_response and reader != "caller"
            if handover.inwards == expected_inwards:
                if loss:
                    return (
                        f"Context key {key!r} from {written.sender} did not reach {reader}: {loss}."
                    )
                arrived = True
    if first_writer is None:
        return f"Nobody wrote context key {key!r}."
    if written is None:
        return f"Context key {key!r} was written by {first_writer}, not by {writer}."
    entered = [each.receiver for each in handovers(root) if each.inwards]
    depth = {name: entered.index(name) for name in entered}
    if reader == "model" and reader not in depth:
        return f"Context key {key!r} did not reach the model: {entered[-1]} did not call it."
    # A loop carries the key round to an outer reader, but only from its second round.
    too_deep = depth.get(written.sender, -1) > depth.get(reader, len(entered))
    if not arrived and not written.inwards:
        return (
            f"Context key {key!r} did not reach {reader}: {written.sender} wrote it on the "
            f"response, when {reader} had finished. Write it on the request."
        )
    if not arrived or (too_deep and written.inwards and not on_response):
        return (
            f"Context key {key!r} did not reach {reader}: {written.sender} wrote it only after "
            f"{reader} had its request. Move {written.sender} outside {reader} or, if {reader} "
            "reads the key from the response, pass on_response=True."
        )
    return None
