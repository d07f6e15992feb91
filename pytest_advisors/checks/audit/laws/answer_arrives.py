"""The caller gets the model's answer, once, and nothing that was not meant for it."""

import html
from collections import Counter
from collections.abc import Iterator

from pytest_advisors.checks.audit._errors import owed_an_answer
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._markers import kind_of, markers_in
from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.values._transcript import brief

_MAY_BE_CHANGED = {"sensitive", "touchy", "secret", "sample"}


def is_delivered(play: Play) -> Outcomes:
    for turn in play.turns:
        last = turn.rounds[-1] if turn.rounds else None
        may_be_changed = _MAY_BE_CHANGED.intersection(MOVES[turn.turn.model].steps)
        is_judged = turn.turn.side != "fine" or may_be_changed
        recovered = turn.was_upset and not turn.error and turn.turn.model != "malformed"
        if not last or not last.is_whole_answer or turn.hung_up or is_judged:
            continue
        if not (owed_an_answer(play, turn) or recovered):
            continue
        answer = play.answer_of(turn)
        got = f"got {brief(turn.error)}" if turn.error else f"got {brief(turn.delivered)}"
        yield TESTED
        if not answer:
            yield Broken(
                turn,
                f"The model answered turn {turn.number} with {last.given('Answer')}, but the "
                f"caller {got}.",
                "Allow for a reply with no usage, which some servers and proxies send."
                if last.step == "no-usage"
                else "Return the last round's text, with all its parts, in every mode.",
                clue=last.given("Answer"),
            )
        if answer and play.habits.is_verbatim and answer.step not in ("odd", "long"):
            yield TESTED
            shown = turn.delivered, html.unescape(turn.delivered)  # It may be escaped once.
            if not any(answer.answer in each for each in shown):
                yield Broken(
                    turn,
                    f"The answer to turn {turn.number} was {brief(answer.answer)}, "
                    f"but the caller {got}.",
                    "Pass on every piece as it is: blank, repeated, first and last ones too.",
                    clue=answer.answer,
                )


def is_not_cut_in_silence(play: Play) -> Outcomes:
    """An application may shorten an answer, if something shows that it did."""
    for turn in (each for each in play.turns if each.turn.model in ("long", "odd")):
        if not turn.was_upset and (call := play.answer_of(turn)) and play.habits.is_verbatim:
            whole, got = call.reply.message.text, turn.delivered.strip()
            is_flagged = turn.response and turn.response.finish_reason not in (None, "stop")
            yield TESTED
            if (
                whole.startswith(got)
                and call.given("Ending") not in markers_in(got)
                and not is_flagged
            ):
                yield Broken(
                    turn,
                    f"The caller of turn {turn.number} got the first {len(got)} characters of the "
                    f"answer's {len(whole)}, with no sign that it was cut.",
                    "Pass on the whole answer, or end a shortened one with a sign, such as …",
                    clue=call.given("Ending"),
                    may_be_meant=turn.turn.model == "long",  # As for a text message's limit.
                )


def comes_once(play: Play) -> Outcomes:
    for turn in play.turns:
        for marker, times in Counter(markers_in(turn.delivered)).items():
            yield TESTED
            if times != 1 and kind_of(marker) in ("Answer", "Ending", "Preamble"):
                yield Broken(
                    turn,
                    f"The caller of turn {turn.number} got {marker} {times} times.",
                    "Pass on each piece once: not the text so far, nor the whole at the end.",
                    clue=marker,
                )


def comes_alone(play: Play) -> Outcomes:
    for turn in (each for each in play.turns if each.calls):
        got = markers_in(turn.delivered)
        strays = dict(_not_for_the_caller(play, turn))
        stray = next((marker for marker in got if marker in strays), None)
        yield TESTED
        if stray:
            yield Broken(
                turn,
                f"The caller of turn {turn.number} got {stray}, which is {strays[stray]}.",
                "Send the caller only the answer that stands. Hold a stream back while it may "
                "still be rejected, and retry only before any of it has gone out.",
                clue=stray,
            )


def _not_for_the_caller(play: Play, turn: Exchange) -> Iterator[tuple[str | None, str]]:
    for each in filter(None, [*play.before(turn), turn.beside]):
        if each.question != turn.question:
            yield from ((call.given("Answer"), "another turn's answer") for call in each.rounds)
    got = markers_in(turn.delivered)
    for call in turn.calls:
        yield call.given("Thought"), "the model's reasoning"
        if call.side and play.habits.is_verbatim and call.step == "fine" and not turn.was_upset:
            yield call.given("Aside"), "a side call's reply"
    rejected = play.reach(_rejections(turn))
    drafts = [call.given("Answer") for call in turn.rounds if call.is_whole_answer]
    if any(draft not in rejected for draft in drafts):
        yield from ((draft, "a draft that was rejected") for draft in drafts if draft in rejected)
    answers = [call for call in turn.rounds if call.given("Answer") in got]
    for call in answers[:-1]:
        if call.step != "cut":  # An application may ask the model to go on.
            yield call.given("Answer"), "a draft that was then replaced"


def _rejections(turn: Exchange) -> Iterator[str]:
    for call in turn.calls:
        if call.step.startswith("rejects"):
            yield from call.counts


LAW = Law("answer-arrives", (is_delivered, is_not_cut_in_silence, comes_once, comes_alone))
