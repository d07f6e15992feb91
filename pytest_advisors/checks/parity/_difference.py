"""The first thing in which two outcomes of one turn differ."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from os.path import commonprefix
from typing import NamedTuple

from pytest_advisors.checks.parity._blame import blame
from pytest_advisors.checks.parity._outcome import Outcome, differing_keys, visible
from pytest_advisors.tracing._changes import same
from pytest_advisors.values._transcript import brief, transcript


class Difference(NamedTuple):
    what: str
    expected: str
    actual: str
    culprit: str
    advice: str


def unstable_keys(one: Sequence[Outcome], other: Sequence[Outcome]) -> set[str]:
    """Context keys, such as a request id, whose values differ even between runs in one mode."""
    return {
        key
        for a, b in zip(one, other, strict=True)
        for x, y in zip(a.handovers, b.handovers, strict=False)
        for key in differing_keys(x.value.context, y.value.context)
    }


def difference(expected: Outcome, actual: Outcome, ignored: set[str]) -> Difference | None:
    for what, one, other in _observations(expected, actual, ignored):
        if not same(one, other):
            return Difference(what, *_contrasted(one, other), *blame(expected, actual, ignored))
    return None


def _observations(
    expected: Outcome, actual: Outcome, ignored: set[str]
) -> Iterator[tuple[str, object, object]]:
    if type(expected.error) is not type(actual.error):
        yield "The error raised", expected.error, actual.error
    if not expected.error and (
        expected.streamed or not _only_preamble_added(expected.delivered, actual)
    ):
        yield "The text that the caller received", expected.delivered, actual.delivered
    yield "The advisors that ran", *(o.trace and o.trace.order for o in (expected, actual))  # type: ignore[misc]
    for number, calls in enumerate(zip_longest(expected.model_calls, actual.model_calls), 1):
        one, other = (call and transcript(call.input.prompt) for call in calls)
        yield f"The prompt of model call {number}", one, other
    if expected.response and actual.response:
        yield "The response", *(visible(o.response) for o in (expected, actual))  # type: ignore[misc]
        yield "The usage", expected.response.usage, actual.response.usage
        for key in sorted(differing_keys(expected.context, actual.context) - ignored):
            one, other = (o.context.get(key, "(absent)") for o in (expected, actual))
            yield f"Context key {key!r}", one, other


def _only_preamble_added(answer: str, actual: Outcome) -> bool:
    """Text that came with a tool request may precede a streamed answer."""
    replies = [call.output for call in actual.model_calls if call.output]
    preamble = "".join(reply.text for reply in replies if reply.tool_calls)
    if not preamble or not actual.streamed:
        return False
    if any(span.diverged for span in actual.spans):
        return actual.delivered == preamble + answer
    # An advisor may have rewritten the preamble as it passed, so its wording is not checked.
    return actual.delivered.endswith(answer)


def _contrasted(one: object, other: object) -> tuple[str, str]:
    """Both values, short, and for long texts from where they begin to differ."""
    if isinstance(one, str) and isinstance(other, str):
        start = len(commonprefix([one, other])) - 40  # noqa: RUF071
        if start > 40:
            one, other = f"…{one[start:]}", f"…{other[start:]}"
    return brief(one, 200), brief(other, 200)
