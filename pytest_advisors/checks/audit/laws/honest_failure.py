"""A broken reply is never passed off as whole, and an error's text is never fed back as content."""

import re
from collections.abc import Iterator

from pytest_advisors.checks.audit._errors import is_crash
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._layers import steps_of
from pytest_advisors.checks.audit._markers import kind_of, markers_in
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.checks.audit._texts import own_words
from pytest_advisors.values._requests import Response
from pytest_advisors.values._transcript import brief

_SDK_ERROR = re.compile(
    r"Connection error\.|Request timed out|Read timeout on|Connection was closed before"
    "|peer closed connection|Server disconnected|timed out after|as scripted|The scripted delay"
)
"""The words of the SDKs, their HTTP libraries and our own transport, which have no marker."""


def is_not_hidden(play: Play) -> Outcomes:
    for turn in play.turns:
        last = turn.rounds[-1] if turn.rounds else None
        if last and last.failed and not turn.hung_up:
            # Anything that the application adds in its own words may be telling the user.
            added = own_words(turn.delivered) - own_words(last.reply.message.text) - _usual(play)
            says_so = added or "Failure" in map(kind_of, markers_in(turn.delivered))
            yield TESTED
            if not (turn.error or says_so or play.answer_of(turn)):
                yield Broken(
                    turn,
                    f"The model failed on turn {turn.number}, and the caller got "
                    f"{brief(turn.delivered)} with no sign of it.",
                    "Let the error through, or tell the caller that the answer is not whole.",
                )


def _usual(play: Play) -> frozenset[str]:
    return frozenset().union(*(own_words(t.delivered) for t in play.turns if play.answer_of(t)))


def does_not_crash(play: Play) -> Outcomes:
    for turn in (each for each in play.turns if each.was_upset and each.turn.model != "malformed"):
        yield TESTED
        if is_crash(turn) and "Failure" not in map(kind_of, markers_in(str(turn.error))):
            yield Broken(
                turn,
                f"Turn {turn.number} crashed with {brief(turn.error)}, which hides what happened.",
                "Allow for a reply that is empty, refused or failed, and raise the real cause.",
            )


def a_cut_reply_says_so(play: Play) -> Outcomes:
    for turn, reason in _passed_on(play, "cut"):
        yield TESTED
        if reason != "length":
            yield Broken(
                turn,
                f"The reply to turn {turn.number} was cut by the output limit, but its finish "
                f"reason became {reason!r}.",
                "Change a response with its with_... methods, which keep the rest of it.",
            )


def a_filtered_reply_says_so(play: Play) -> Outcomes:
    for turn, reason in _passed_on(play, "filtered-late"):
        yield TESTED
        if reason in (None, "stop"):
            yield Broken(
                turn,
                f"A content filter cut the reply to turn {turn.number}, but its finish reason "
                f"became {reason!r}.",
                'Pass on every finish reason, and not only "length". If your provider has no '
                'filter, pass avoid=["filtered-late"].',
                may_be_meant=turn.rounds[-1].on_wire,
            )
    yield from _refusals_that_say_nothing(play)


def _refusals_that_say_nothing(play: Play) -> Outcomes:
    for turn, reason in _passed_on(play, "refusal"):
        if reason in (None, "stop") and not turn.rounds[-1].on_wire:
            yield Broken(
                turn,
                f"The model refused turn {turn.number}, but the finish reason became {reason!r}.",
                'Pass on every finish reason or, if this is meant, pass avoid=["refusal"].',
                may_be_meant=True,
            )


def _passed_on(play: Play, step: str) -> Iterator[tuple[Exchange, str | None]]:
    """Each turn whose caller got the text of that step's reply, with the finish reason it got."""
    for turn in (each for each in play.turns if each.rounds):
        last, response = turn.rounds[-1], turn.response
        if last.step == step and response and response.text == last.reply.message.text:
            yield turn, response.finish_reason


def a_cut_call_stays_cut(play: Play) -> Outcomes:
    for turn in (each for each in play.turns if each.turn.model == "tool-cut"):
        for span in reversed(steps_of(turn)):
            passed = span.output
            if isinstance(passed, Response) and passed.finish_reason == "length":
                yield TESTED
                if any(markers_in(str(call.arguments)) for call in passed.tool_calls):
                    yield Broken(
                        turn,
                        f"On turn {turn.number}, {span.name} completed arguments that the output "
                        "limit had cut short, and passed the call on as whole.",
                        'Mend no call from a reply whose finish reason is "length".',
                        layer=span.name,
                    )


def no_error_becomes_content(play: Play) -> Outcomes:
    failures = [marker for marker in play.markers.labels if kind_of(marker) == "Failure"]
    for turn, call in play.rounds() if failures else ():
        fed = next((marker for marker in failures if marker in call.counts), None)
        holder = fed and call.holder(fed)
        # A tool may be another model, and its error is then that tool's result.
        yield TESTED
        if holder and holder.role != "tool":
            yield Broken(
                turn,
                f"An error's text ({fed}) was sent to the model as content on turn {turn.number}.",
                "When a call fails, store nothing in the place of its reply.",
                call,
                fed,
            )
    yield from _errors_without_a_marker(play)


def _errors_without_a_marker(play: Play) -> Outcomes:
    has_failed = False
    for turn, call in play.rounds():
        for reply in (m for m in call.prompt.messages if has_failed and m.role == "assistant"):
            yield TESTED
            if found := _SDK_ERROR.search(reply.text):
                yield Broken(
                    turn,
                    f"On turn {turn.number}, {found[0]!r} was sent to the model as its own words. "
                    "An SDK's error says that.",
                    "When a call fails, store nothing in the place of its reply.",
                    may_be_meant=True,  # The application's own apology may say the same.
                )
        has_failed = has_failed or call.failed


LAW = Law(
    "honest-failure",
    (
        is_not_hidden,
        does_not_crash,
        a_cut_reply_says_so,
        a_filtered_reply_says_so,
        a_cut_call_stays_cut,
        no_error_becomes_content,
    ),
)
