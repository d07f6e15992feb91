"""Which advisor made two outcomes differ, and what to do about it."""

from collections.abc import Iterator

from pytest_advisors.checks._difference import contrast, differences
from pytest_advisors.checks.parity._noise import Noise, hook_pairs
from pytest_advisors.checks.parity._outcome import Outcome, visible
from pytest_advisors.engine._run import TOO_LATE_ON_SUCCESS
from pytest_advisors.tracing._context_flow import Handover
from pytest_advisors.tracing._span import Span, either_of, inner_runs, walk
from pytest_advisors.values._requests import Response, finish_reason_of

_BESIDE_THE_CHAIN = (
    "The advisors pass on the same values. Look at the side calls that an advisor or a tool "
    "makes, and at the methods of a ChatModel of your own."
)


def blame(expected: Outcome, actual: Outcome, noise: Noise) -> tuple[str, str]:
    for one, other in ((actual, expected), (expected, actual)):
        for span in one.spans:
            if span.skipped and other.trace and span.name in other.trace.order:
                mode = one.trace and one.trace.mode
                return span.name, f"{span.name} was skipped in {mode}: {span.skipped}."
    for span in reversed(actual.spans) if actual.streamed else ():
        broke_off = any(
            each.error and each._streamed and each._streamed.text for each in walk(span)
        )
        if span.hook and broke_off and not span.error and span.attempts > 1:
            return span.name, (
                f"{span.name} ran, but changed or retried the reply after its chunks had reached "
                "the caller. The first attempt broke off, and the caller got both."
            )
    for span in actual.spans:
        if span.diverged:
            fix = "" if span.hook else " Use hold=True, on_chunk=, or a buffered `after` hook."
            fix = f" {TOO_LATE_ON_SUCCESS}" if span._changed_on_success else fix
            return span.name, (
                f"{span.name} ran, but changed or retried the reply after its chunks had "
                f"reached the caller.{fix}"
            )
    if any(span.hook for span in actual.spans):
        return _blame_in_agent(expected, actual, noise)
    if thinker := _rewrote_reasoning(actual):
        return thinker, (
            f"{thinker} changed the reasoning after it had reached the caller. Use hold=True, "
            "on_chunk=, or a buffered `after` hook."
        )
    for a, b in zip(expected.handovers, actual.handovers, strict=False):
        if _handed(a) != _handed(b) or any(noise.differing_keys(a.value, b.value)):
            if b.sender == "caller" and actual.is_app:
                break
            if b.inwards:
                return b.sender, f"{b.sender} is the first to pass on a different request."
            return b.sender, (
                f"{b.sender} is the first to return a different response. If it works on chunks, "
                "it must allow for a word that is cut in two."
            )
    if origin := _origin_of_errors(expected, actual):
        return origin, f"The error came from {origin}."
    takers = either_of(span for span in actual.spans if span.took_chunks)
    received = {(each.delivered, each.delivered_reasoning) for each in (expected, actual)}
    if takers and len(received) > 1:
        return takers, f"What {takers} passes on depends on the cuts. Allow for a word cut in two."
    late = either_of(span for span in actual.spans if span._changed_on_success)
    if late and len(received) > 1:
        return late, f"What {late} adds in on_success reaches no stream. Emit it too."
    emitters = either_of(span for span in actual.spans if span._emitted)
    if emitters and len(received) > 1 and not actual.is_app:
        return emitters, f"What {emitters} emits reaches only a stream. Put it in the response too."
    for a, b in zip(expected.handovers, actual.handovers, strict=False):
        if isinstance(a.value, Response) and a.value.usage != getattr(b.value, "usage", None):
            return b.sender, f"{b.sender} is the first to report different usage."
    if actual.is_app:
        advice = f"Compare its {expected.mode} and {actual.mode} functions."
        if len(received) > 1:
            advice += " One that works on pieces must allow for a word that is cut in two."
        return "the application", advice
    if actual.trace:
        return "a call beside the chain", _BESIDE_THE_CHAIN
    return "a step that is not traced", "For a framework's agent, build it with traced(layers)."


def _handed(handover: Handover) -> tuple[object, ...]:
    value = handover.value
    rest: tuple[object, ...] = ()
    if isinstance(value, Response):
        rest = value.message.parts, finish_reason_of(value), bool(value.paused)
    return handover.sender, handover.receiver, visible(value), *rest


def _blame_in_agent(expected: Outcome, actual: Outcome, noise: Noise) -> tuple[str, str]:
    """A framework does work between its layers' hooks, so only a hook's own doing is blamed."""
    if expected.is_paused != actual.is_paused:
        paused = expected if expected.is_paused else actual
        for span in (each for each in reversed(paused.spans) if each.hook and each.error):
            return span.name, f"{span.name}.{span.hook} pauses the run in only one of the two."
    # What hooks return after a prompt has differed may be only an effect of that.
    early = set(_before_a_different_prompt(expected, actual))
    in_state = {steps for steps, *_ in noise.differing_state(expected, actual)}
    for a, b in hook_pairs(expected, actual):
        for steps, *values in differences(a.output, b.output):
            if b in early and (steps in in_state or not noise.covers(b.name, steps)):
                _, one, other = contrast(*values)
                place = f", at {''.join(steps)}" if steps else ""
                return b.name, f"{b.name}.{b.hook} returned {other}, not {one}{place}."
    for x, y in zip(expected.handovers, actual.handovers, strict=False):
        if y.inwards and y.sender != "caller" and visible(x.value) != visible(y.value):
            return y.sender, f"The request first differs inside {y.sender}."
    if origin := _origin_of_errors(expected, actual):
        return origin, f"The error came from {origin}."
    for a, b in zip(expected.spans, actual.spans, strict=False):
        if b.hook and a.name == b.name and a.attempts != b.attempts:
            return b.name, f"{b.name}.{b.hook} ran the rest {b.attempts} times, not {a.attempts}."
    last = actual.model_calls[-1].output if actual.model_calls else None
    if last and last.text and last.tool_calls:
        return "the framework", "It took the text that came with a tool request for the answer."
    repliers = either_of(e for e in actual.spans if e.hook and isinstance(e.output, Response))
    thought = actual.delivered_reasoning if actual.streamed else None
    is_only_state = expected.delivered == actual.delivered and expected.prompts == actual.prompts
    if repliers and is_only_state and in_state:
        return repliers, (
            "Compare what each hook that returns the reply does in the two modes. A trace does not "
            "show what else such a hook sets, or what a tool puts in the state."
        )
    if repliers and is_only_state and thought and thought != expected.delivered_reasoning:
        return repliers, "It changed the reasoning after that had reached the caller."
    return "no traced hook", (
        "Look at output validators, tools that call a model, hooks that edit a message in place, "
        "and layers that are not traced."
    )


def _before_a_different_prompt(expected: Outcome, actual: Outcome) -> Iterator[Span]:
    for a, b in zip(expected.spans, actual.spans, strict=False):
        if a.kind == b.kind == "model" and visible(a.input) != visible(b.input):
            return
        yield b


def _rewrote_reasoning(outcome: Outcome) -> str | None:
    """The innermost advisor that changed reasoning which it had let stream past."""
    for span in reversed(outcome.spans) if outcome.delivered_reasoning and outcome.streamed else ():
        inner = [each.output for each in inner_runs(span) if each.output]
        let_past = span.output and inner and not span.held and not span.took_chunks
        if let_past and inner[-1].message.reasoning != span.output.message.reasoning:
            return span.name
    return None


def _origin_of_errors(expected: Outcome, actual: Outcome) -> str | None:
    """Of two errors, the one that an advisor made is to blame before one that it let through."""
    origins = [each for each in map(_origin_of_error, (actual, expected)) if each]
    made = [each for each in origins if each.kind != "model"] or origins
    return made[0].name if made else None


def _origin_of_error(outcome: Outcome) -> Span | None:
    failed = [span for span in outcome.spans if span.error and span.error is outcome.error]
    culprits = [span for span in failed if span.failed_on_chunk] or failed[-1:]
    return culprits[0] if culprits else None
