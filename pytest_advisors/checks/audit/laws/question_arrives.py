"""The current question is sent in every round, once."""

from pytest_advisors.checks.audit._errors import owed_an_answer
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Trial
from pytest_advisors.checks.audit._markers import kind_of, markers_in
from pytest_advisors.checks.audit._record import Play


def is_asked(play: Play) -> Trial:
    for turn in play.turns:
        is_cached = turn.turn.user == "again" and markers_in(turn.delivered)
        if owed_an_answer(play, turn) and not is_cached:
            yield TESTED
            if not turn.rounds:
                yield Broken(
                    turn,
                    f"The model was never asked for the answer to turn {turn.number}.",
                    "Send every question that no guard refuses, whatever came before it.",
                )


def is_sent_once(play: Play) -> Trial:
    usual = play.habits.first
    for turn, call in play.rounds():
        counts = call.counts
        ends = (turn.question,) if "long" in turn.turn.user else (turn.question, turn.topic)
        for marker in ends if turn.turn.user != "blocked-late" else ():
            yield TESTED
            if marker not in play.reach(counts):
                yield Broken(
                    turn,
                    f"The model was asked to answer turn {turn.number} without its whole question.",
                    "Keep the current question whole in every round, whatever else is trimmed.",
                    call,
                    marker,
                )
        said = sum(each.question == turn.question for each in play.turns[: turn.number])
        in_template = (
            max(markers_in(usual.prompt.user_text).count(each) for each in usual.counts)
            if usual and usual.counts
            else 1
        )
        holders = sum(turn.question in markers for _, markers in call.shown)
        is_retry = any(
            each.given("Answer")
            for each in turn.rounds[: turn.rounds.index(call)]
            if not each.failed
        )
        yield TESTED
        if not (
            is_retry or (holders <= said and counts[turn.question] <= said * max(1, in_template))
        ):
            yield Broken(
                turn,
                f"The question of turn {turn.number} was in one prompt "
                f"{counts[turn.question]} times.",
                "Add the question in one place, and build each round or retry from a new list.",
                call,
                turn.question,
            )


def comes_last(play: Play) -> Trial:
    for turn in play.turns:
        if turn.rounds and play.habits.in_dialogue and not turn.beside:
            call = turn.rounds[0]
            dialogue = [
                markers for each, markers in call.shown if each.role != "system" and markers
            ]
            if turn.question in call.counts and dialogue:
                yield TESTED
                if (
                    turn.question not in play.reach(dialogue[-1])
                    and kind_of(dialogue[-1][0]) != "Aside"
                ):
                    yield Broken(
                        turn,
                        f"On turn {turn.number}, older messages came after the question.",
                        "Send the history first, and the new question last.",
                        call,
                    )


LAW = Law("question-arrives", (is_asked, is_sent_once, comes_last))
