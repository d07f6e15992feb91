"""The first thing in which two outcomes of one turn differ."""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from pytest_advisors.checks._difference import contrast
from pytest_advisors.checks._error_details import error_details
from pytest_advisors.checks.parity._blame import blame
from pytest_advisors.checks.parity._late_refusal import late_refuser
from pytest_advisors.checks.parity._noise import Noise, error_text
from pytest_advisors.checks.parity._outcome import Outcome, visible
from pytest_advisors.tracing._changes import same
from pytest_advisors.values._requests import Response, finish_reason_of
from pytest_advisors.values._transcript import transcript

Observations = Iterator[tuple[str, object, object]]


class Difference(NamedTuple):
    what: str
    expected: str
    actual: str
    culprit: str
    advice: str


def difference(expected: Outcome, actual: Outcome, noise: Noise) -> Difference | None:
    return _observed(expected, actual, noise) or _refused_too_late(expected, actual)


def _refused_too_late(expected: Outcome, actual: Outcome) -> Difference | None:
    if expected.streamed or not (refuser := late_refuser(actual)):
        return None
    _, one, other = contrast(expected.delivered, actual.delivered)
    advice = (
        f"{refuser.name} raised {type(refuser.error).__name__} after the whole reply had reached "
        "the caller. Use hold=True, on_chunk=, or a buffered `after` hook."
    )
    return Difference("The text that the caller received", one, other, refuser.name, advice)


def _observed(expected: Outcome, actual: Outcome, noise: Noise) -> Difference | None:
    for what, one, other in _observations(expected, actual, noise):
        if not same(one, other):
            path, *shown = contrast(one, other)
            what = f"{what}, at {path}" if path else what
            return Difference(what, shown[0], shown[1], *blame(expected, actual, noise))
    return None


def _observations(expected: Outcome, actual: Outcome, noise: Noise) -> Observations:
    yield from _of_errors(expected.error, actual.error, noise)
    yield "Whether the run paused for approval", expected.is_paused, actual.is_paused
    if not expected.error and (
        expected.streamed or not _only_preamble_added(expected.delivered, actual)
    ):
        yield "The text that the caller received", expected.delivered, actual.delivered
    if not _reasoning_agrees(expected, actual):
        what = "The reasoning that the caller received"
        yield what, expected.delivered_reasoning, actual.delivered_reasoning
    ran = [each.trace.order if each.trace else [] for each in (expected, actual)]
    yield "The advisors that ran", " > ".join(ran[0]), " > ".join(ran[1])
    yield from _of_prompts(expected, actual)
    if expected.response and actual.response:
        yield from _of_responses(expected.response, actual.response, noise)
        if not noise.in_output or (expected.output is None) != (actual.output is None):
            yield "The response's output", expected.output, actual.output
    for number, calls in enumerate(zip(expected.model_calls, actual.model_calls, strict=False), 1):
        one, other = (set(call.input.context) for call in calls)
        what = f"The context keys that only one mode has at model call {number}"
        yield what, one - other or None, other - one or None
    for steps, *values in noise.differing_state(expected, actual):
        yield f"The agent's state{''.join(steps)}", values[0], values[1]
    if not noise.in_received and len(expected.received) == len(actual.received):
        ours, theirs = Counter(expected.received), Counter(actual.received)
        for pair in zip(ours - theirs, theirs - ours, strict=False):
            yield "A prompt that reached a model", *pair


def _of_errors(one: Exception | None, other: Exception | None, noise: Noise) -> Observations:
    if type(one) is not type(other):
        yield "The error raised", one, other
    ours, theirs = error_details(one), error_details(other)
    for name in ours:
        yield f"The error's {name}", ours[name], theirs[name]
    if not noise.in_errors:
        yield "The error's text", error_text(one), error_text(other)


def _of_prompts(expected: Outcome, actual: Outcome) -> Observations:
    ours, theirs = (list(map(transcript, each.prompts)) for each in (expected, actual))
    # With no trace to place them, calls that ran at once may have arrived in any order.
    if (actual.trace and not actual.is_app) or sorted(ours) != sorted(theirs):
        for number, (one, other) in enumerate(zip_longest(ours, theirs), 1):
            yield f"The prompt of model call {number}", one, other
    ours, theirs = (sorted(map(transcript, each.untraced_prompts)) for each in (expected, actual))
    for one, other in zip_longest(ours, theirs):
        yield "The prompt of a model call made outside the chain", one, other


def _of_responses(one: Response, other: Response, noise: Noise) -> Observations:
    yield "The response", visible(one), visible(other)
    for name in ("reasoning", "media", "parts"):
        yield f"The response's {name}", getattr(one.message, name), getattr(other.message, name)
    yield "The finish reason", finish_reason_of(one), finish_reason_of(other)
    yield "The usage", one.usage, other.usage
    for kind, key, *values in noise.differing_keys(one, other):
        yield f"{kind.capitalize()} key {key!r}", values[0], values[1]


def _only_preamble_added(answer: str, actual: Outcome) -> bool:
    """Text that came with a tool request may precede a streamed answer."""
    if not actual.preamble or not actual.streamed:
        return False
    if any(span.diverged for span in actual.spans):
        return actual.delivered == actual.preamble + answer
    if not actual.delivered.endswith(answer):
        return False
    if any(span.took_chunks for span in actual.spans):
        return True  # What rewrites the answer as it passes may do anything to the preamble.
    before, said, answer = (
        "".join(text.split())
        for text in (actual.delivered.removesuffix(answer), actual.preamble, answer)
    )
    # Code that no trace shows may have reworded it too, so only plain additions count.
    is_extended, is_repeated = said and before.startswith(said), answer and before == answer
    return before == said or not (is_extended or is_repeated)


def _reasoning_agrees(expected: Outcome, actual: Outcome) -> bool:
    """A stream may leave reasoning to its response, or show that of its earlier rounds too."""
    one, other = expected.delivered_reasoning, actual.delivered_reasoning
    if expected.error or one is None or other is None or one == other:
        return True
    if expected.streamed or not actual.streamed:
        return False
    if any(span.hook for span in actual.spans):  # Of an agent, it is the last reply's alone.
        return not other
    replies = [call.output.message for call in actual.model_calls if call.output]
    earlier = "".join(reply.reasoning for reply in replies if reply.tool_calls)
    last = replies[-1].reasoning if replies and not replies[-1].tool_calls else ""
    shows_more = last not in one and other.count(last) > earlier.count(last)
    return not other or (bool(earlier) and other.endswith(one) and not shows_more)
