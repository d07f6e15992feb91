"""After any mishap, the next turn is answered afresh."""

from pytest_advisors.checks.audit._errors import owed_an_answer
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.values._transcript import brief


def answers_afresh(play: Play) -> Outcomes:
    for turn in play.turns:
        upsets = [
            each for each in play.turns[: turn.number - 1] if each.was_upset or not each.rounds
        ]
        if not upsets or not owed_an_answer(play, turn) or turn.turn.model != "answer":
            continue
        if turn.turn.user == "odd" or (not turn.rounds and _has_a_whole_answer(play, turn)):
            continue
        if turn.turn.user == "again" and _may_be_cached(upsets[-1]):
            continue
        got = brief(turn.error) if turn.error else brief(turn.delivered)
        yield TESTED
        if not play.answer_of(turn):
            yield Broken(
                turn,
                f"After turn {upsets[-1].number} went wrong, turn {turn.number} got {got} and no "
                "new answer.",
                "Keep nothing of a turn that went wrong: store no refused question, cache only "
                "whole answers, and reset buffers, counters and locks in a `finally`.",
            )


def _may_be_cached(turn: Exchange) -> bool:
    """The model ended these itself. A cut one must not lose the sign that it was cut."""
    was_told = turn.error or (turn.response and turn.response.finish_reason == "length")
    is_cut = turn.turn.model in ("cut", "always-cut")
    return not was_told if is_cut else turn.turn.model.endswith(("refusal", "empty", "filtered"))


def _has_a_whole_answer(play: Play, turn: Exchange) -> bool:
    """From a cache, such as one that an abandoned turn went on to fill."""
    got = set(markers_in(turn.delivered))
    asked = (call for each, call in play.rounds() if each.question == turn.question)
    return any(c.is_whole_answer and {c.given("Answer"), c.given("Ending")} <= got for c in asked)


LAW = Law("recovers", (answers_afresh,))
