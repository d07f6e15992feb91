"""Turns that overlap get what they would get alone."""

from pytest_advisors.checks.audit._errors import is_crash, owed_an_answer
from pytest_advisors.checks.audit._history import recalls_of
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.values._transcript import brief


def each_is_answered(play: Play) -> Outcomes:
    for turn in (each for each in play.turns if each.beside):
        assert turn.beside
        # One conversation may be told to wait its turn, but nothing may crash.
        is_owed = owed_an_answer(play, turn) and turn.turn.user == "plain"
        if is_owed or not turn.was_upset:
            yield TESTED
            if not (
                not is_crash(turn)
                and (not is_owed or play.answer_of(turn) or turn.turn.model != "answer")
            ):
                yield Broken(
                    turn,
                    f"Turn {turn.number} overlapped turn {turn.beside.number}, and got "
                    f"{brief(turn.error or turn.delivered)} and not its own answer.",
                    "Keep each request's state in local variables, not on a shared object.",
                )


def neither_is_lost(play: Play) -> Outcomes:
    habits = play.habits
    is_ours = habits.target and habits.target.is_history_ours
    if not habits.remembers or habits.by_relevance or is_ours:
        return
    for recall in (each for each in recalls_of(play) if not each.turn.beside):
        if any(t.turn.is_mishap or t.turn.is_long for t in recall.before):
            continue
        for each in recall.earlier:
            first = each.beside and min(each, each.beside, key=lambda turn: turn.number)
            if first and (recall.summaries or recall.has_room_for(recall.since(first))):
                yield TESTED
                if not recall.holds(each):
                    yield Broken(
                        recall.turn,
                        f"Turn {each.number} overlapped another, and was lost from the history.",
                        "Append each finished turn to what is stored now. Do not write back a "
                        "history that was read before the model was called.",
                        recall.call,
                        each.question,
                        by_framework=True,
                    )


LAW = Law("overlap", (each_is_answered, neither_is_lost))
