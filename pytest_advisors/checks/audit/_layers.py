"""Finds in a trace which layers added or dropped some text."""

from collections.abc import Iterator

from pytest_advisors.checks.audit._record import Exchange, content_of, text_of
from pytest_advisors.tracing._span import Kind, Span, inner_runs, walk
from pytest_advisors.values._requests import Request, Response


def steps_of(turn: Exchange) -> list[Span]:
    """The layers and model calls of the turn's own run, as they began."""
    spans = (span for root in turn.roots[:1] for span in walk(root, side_calls=False))
    return [span for span in spans if span.kind in ("advisor", "model")]


def spans_of(turn: Exchange, kind: Kind) -> Iterator[Span]:
    """Those of that kind in all the turn's runs, side calls too."""
    return (span for root in turn.roots for span in walk(root) if span.kind == kind)


def lacks_its_hook(span: Span) -> bool:
    """Whether it was skipped for that, and not by its own choice."""
    return (span.skipped or "").startswith("it has no advise_")


def changing(turn: Exchange, clue: str, *, inwards: bool) -> Iterator[str]:
    """In the order that the request, or else the response, passed them."""
    steps = steps_of(turn)
    places = range(len(steps))
    for place in places if inwards else reversed(places):
        span = steps[place]
        # A framework's hooks mostly follow each other, where our layers hold each other.
        inner = inner_runs(span) or (steps[place + 1 : place + 2] if span.hook else [])
        if span.kind != "advisor" or (inwards and not inner):
            continue
        own = _count(span.input if inwards else span.output, clue)
        passed = _count(inner[-1].input if inwards else inner[-1].output, clue) if inner else 0
        if None not in (own, passed) and own != passed:
            yield span.name


def _count(value: object, clue: str) -> int | None:
    if isinstance(value, Request):
        return text_of(value.prompt).count(clue)
    return content_of(value.message).count(clue) if isinstance(value, Response) else None
