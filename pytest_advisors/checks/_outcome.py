"""What came of one turn, how two such outcomes differ, and which advisor made them differ."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from os.path import commonprefix
from typing import Any, NamedTuple

from pytest_advisors.core._changes import same
from pytest_advisors.core._context_flow import Handover, handovers
from pytest_advisors.core._exchange import Request, Response
from pytest_advisors.core._span import Span
from pytest_advisors.core._trace import Trace
from pytest_advisors.core._transcript import brief, transcript


class Outcome(NamedTuple):
    delivered: str
    error: Exception | None
    trace: Trace | None

    @property
    def spans(self) -> list[Span]:
        return self.trace.spans if self.trace else []

    @property
    def streamed(self) -> bool:
        return bool(self.trace and self.trace.mode.endswith("stream"))

    @property
    def response(self) -> Response | None:
        output = self.trace and self.trace.root.output
        return output if isinstance(output, Response) else None

    @property
    def context(self) -> Mapping[str, Any]:
        return self.response.context if self.response else {}

    @property
    def model_calls(self) -> list[Span]:
        return [span for span in self.spans if span.kind == "model"]

    @property
    def handovers(self) -> list[Handover]:
        return list(handovers(self.trace.root)) if self.trace else []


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
        for key in _differing_keys(x.value.context, y.value.context)
    }


def difference(expected: Outcome, actual: Outcome, ignored: set[str]) -> Difference | None:
    for what, one, other in _observations(expected, actual, ignored):
        if not same(one, other):
            return Difference(what, *_contrasted(one, other), *_blame(expected, actual, ignored))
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
        yield "The response", *(_visible(o.response) for o in (expected, actual))  # type: ignore[misc]
        yield "The usage", expected.response.usage, actual.response.usage
        for key in sorted(_differing_keys(expected.context, actual.context) - ignored):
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


def _blame(expected: Outcome, actual: Outcome, ignored: set[str]) -> tuple[str, str]:
    for one, other in ((actual, expected), (expected, actual)):
        for span in one.spans:
            if span.skipped and other.trace and span.name in other.trace.order:
                mode = one.trace and one.trace.mode
                return span.name, f"{span.name} was skipped in {mode}: {span.skipped}."
    for span in actual.spans:
        if span.diverged:
            fix = "" if span.hook else " Use hold=True, on_chunk=, or a buffered `after` hook."
            return span.name, (
                f"{span.name} ran, but changed or retried the reply after its chunks had "
                f"reached the caller.{fix}"
            )
    if any(span.hook for span in actual.spans):
        return _blame_in_agent(expected, actual)
    for a, b in zip(expected.handovers, actual.handovers, strict=False):
        keys = _differing_keys(a.value.context, b.value.context) - ignored
        if keys or a[:2] != b[:2] or _visible(a.value) != _visible(b.value):
            if b.inwards:
                return b.sender, f"{b.sender} is the first to pass on a different request."
            return b.sender, (
                f"{b.sender} is the first to return a different response. If it works on chunks, "
                "it must allow for a word that is cut in two."
            )
    if origin := _origin_of_error(actual) or _origin_of_error(expected):
        return origin, f"The error came from {origin}."
    takers = " or ".join(dict.fromkeys(span.name for span in actual.spans if span.took_chunks))
    if takers and expected.delivered != actual.delivered:
        return takers, f"What {takers} passes on depends on the cuts. Allow for a word cut in two."
    for a, b in zip(expected.handovers, actual.handovers, strict=False):
        if isinstance(a.value, Response) and a.value.usage != getattr(b.value, "usage", None):
            return b.sender, f"{b.sender} is the first to report different usage."
    return "a step that is not traced", "For a framework's agent, build it with traced(layers)."


def _blame_in_agent(expected: Outcome, actual: Outcome) -> tuple[str, str]:
    """A framework does work between its layers' hooks, so only a hook's own doing is blamed."""
    for a, b in zip(expected.spans, actual.spans, strict=False):
        both_updates = not isinstance(a.output, Response) and not isinstance(b.output, Response)
        if b.hook and a.name == b.name and both_updates and not same(a.output, b.output):
            return b.name, f"{b.name}.{b.hook} returned {brief(b.output)}, not {brief(a.output)}."
    for x, y in zip(expected.handovers, actual.handovers, strict=False):
        if y.inwards and y.sender != "caller" and _visible(x.value) != _visible(y.value):
            return y.sender, f"The request first differs inside {y.sender}."
    if origin := _origin_of_error(actual) or _origin_of_error(expected):
        return origin, f"The error came from {origin}."
    last = actual.model_calls[-1].output if actual.model_calls else None
    if last and last.text and last.tool_calls:
        return "the framework", "It took the text that came with a tool request for the answer."
    return "no traced hook", (
        "Look at output validators, tools that call a model, hooks that edit a message in place, "
        "and layers that are not traced."
    )


def _origin_of_error(outcome: Outcome) -> str | None:
    failed = [span for span in outcome.spans if span.error and span.error is outcome.error]
    culprits = [span for span in failed if span.failed_on_chunk] or failed[-1:]
    return culprits[0].name if culprits else None


def _visible(value: Request | Response | None) -> object:
    if isinstance(value, Request):
        return transcript(value.prompt)
    return value and (brief(value.tool_calls, 1000) if value.tool_calls else "") + value.text


def _differing_keys(one: Mapping[str, Any], other: Mapping[str, Any]) -> set[str]:
    shared = one.keys() & other.keys()
    return set(one.keys() ^ other.keys()) | {k for k in shared if not same(one[k], other[k])}


def _contrasted(one: object, other: object) -> tuple[str, str]:
    """Both values, short, and for long texts from where they begin to differ."""
    if isinstance(one, str) and isinstance(other, str):
        start = len(commonprefix([one, other])) - 40  # noqa: RUF071
        if start > 40:
            one, other = f"…{one[start:]}", f"…{other[start:]}"
    return brief(one, 200), brief(other, 200)
