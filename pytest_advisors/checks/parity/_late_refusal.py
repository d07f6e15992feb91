"""An advisor's error keeps the reply from a caller, unless that has already been streamed."""

import re
from collections.abc import Iterator

from pytest_advisors.checks.parity._outcome import Outcome
from pytest_advisors.tracing._span import Span, inner_runs, walk
from pytest_advisors.values._requests import Response


def late_refuser(outcome: Outcome) -> Span | None:
    failed = [span for span in outcome.spans if span.error and span.error is outcome.error]
    raisers = _raisers(failed[-1]) if failed else ()
    advisors = (span for span in raisers if span.kind == "advisor" and not span.hook)
    return next((span for span in advisors if _has_let_out(span, outcome)), None)


def _raisers(span: Span) -> Iterator[Span]:
    """An advisor further out may have raised an error of its own in the refuser's place."""
    inner = [run for run in inner_runs(span)[-1:] if run.error]
    if not any(run.error is span.error for run in inner):
        yield span
    for run in inner:
        yield from _raisers(run)


def _has_let_out(refuser: Span, outcome: Outcome) -> bool:
    replies = [run.output for run in inner_runs(refuser) if isinstance(run.output, Response)]
    reply = replies[-1].text if replies and not replies[-1].tool_calls else ""
    if reply and reply in outcome.delivered:
        return True
    if refuser.took_chunks or any(span.held and refuser in walk(span) for span in outcome.spans):
        return False
    # An advisor further out may have reworded it, or kept back its end.
    own = _words(reply) - _words(outcome.preamble)
    return len(own & _words(outcome.delivered)) > len(own) / 2


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
