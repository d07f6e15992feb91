"""Which advisor made two outcomes differ, and what to do about it."""

from pytest_advisors.checks.parity._outcome import Outcome, differing_keys, visible
from pytest_advisors.tracing._changes import same
from pytest_advisors.values._requests import Response
from pytest_advisors.values._transcript import brief


def blame(expected: Outcome, actual: Outcome, ignored: set[str]) -> tuple[str, str]:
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
        keys = differing_keys(a.value.context, b.value.context) - ignored
        if keys or a[:2] != b[:2] or visible(a.value) != visible(b.value):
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
        if y.inwards and y.sender != "caller" and visible(x.value) != visible(y.value):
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
