"""The current question is sent in every round, once."""

from collections import Counter

from pytest_advisors.checks.audit._errors import is_crash, owed_an_answer
from pytest_advisors.checks.audit._history import remembered_in_every_round
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._markers import MARKER, kind_of, markers_in
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.checks.audit._texts import ALIKE, LONG, own_words
from pytest_advisors.values._transcript import brief

_ENOUGH = 30


def is_asked(play: Play) -> Outcomes:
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


def is_not_taken_for_another(play: Play) -> Outcomes:
    """A detail counts only if the model was sent it, since it may be masked or cut off."""
    asked = [turn for turn in play.turns if turn.turn.user == "alike"]
    for turn in asked[1:]:
        yield TESTED
        got = play.reach(markers_in(turn.delivered))
        for earlier, call in () if turn.rounds else play.rounds():
            if earlier in asked and call.given("Answer") in got:
                old, new = (ALIKE[each.turn.pick % len(ALIKE)] for each in (earlier, turn))
                if old[0] != new[0]:
                    return  # It goes by likeness, which made-up words do not test fairly.
                for one, other in zip(old, new, strict=True):
                    if one != other and one in call.prompt.user_text:
                        yield Broken(
                            turn,
                            f"Turn {turn.number} got the answer to turn {earlier.number}, though "
                            f"its question has {other!r} in place of {one!r}.",
                            "Make the cache's key from the whole question: its digits, its other "
                            "scripts and its end.",
                        )


def is_refused_on_purpose(play: Play) -> Outcomes:
    """An application may refuse some questions, but not by a slip in its code."""
    for turn in (each for each in play.turns if not (each.rounds or each.was_upset)):
        yield TESTED
        if is_crash(turn):
            yield Broken(
                turn,
                f"Turn {turn.number} crashed with {brief(turn.error)} before it asked the model.",
                "Mend the branch that this question takes.",
            )


def is_sent_whole(play: Play) -> Outcomes:
    # An application may shorten a long question.
    for turn, call in play.rounds():
        is_long = len(turn.text) > len(LONG) or turn.turn.user == "alike"
        for marker in (turn.question, turn.topic)[: 2 - is_long]:
            yield TESTED
            if marker not in play.reach(call.counts):
                yield Broken(
                    turn,
                    f"The model was asked to answer turn {turn.number} without its whole question.",
                    "Keep the current question whole in every round, whatever else is trimmed.",
                    call,
                    marker,
                )


def is_sent_once(play: Play) -> Outcomes:
    usual = play.habits.first
    in_template = max(
        Counter(markers_in(usual.prompt.user_text) if usual else ()).values(), default=1
    )
    for turn in play.turns:
        said = sum(each.question == turn.question for each in play.turns[: turn.number])
        for call in turn.rounds:
            times = call.counts[turn.question]
            holders = sum(turn.question in markers for _, markers in call.shown)
            yield TESTED
            if holders > said or times > said * in_template:
                yield Broken(
                    turn,
                    f"The question of turn {turn.number} was in one prompt {times} times.",
                    "Add the question in one place, and build each round or retry from a new list.",
                    call,
                    turn.question,
                )
            if call.given("Answer") and not call.failed:
                break  # A request for a better draft may quote the question.


def is_wrapped_once(play: Play) -> Outcomes:
    usual = play.habits.first.prompt.user_text if play.habits.first else ""
    around = (line.strip() for line in MARKER.sub("\n", usual).splitlines())
    for words in [line[:_ENOUGH] for line in around if len(own_words(line)) > 1][:1]:
        for turn in (
            each for each in play.turns if each.rounds[1:] and each.rounds[0].step == "tool"
        ):
            first, last = (turn.rounds[n].holder(turn.question) for n in (0, 1))
            yield TESTED
            if first and last and last.text.count(words) > first.text.count(words) > 0:
                yield Broken(
                    turn,
                    f"On turn {turn.number}, a later round added {words!r} to the question again.",
                    "Build each round from the question as it was first asked.",
                    turn.rounds[1],
                    words,
                )


def comes_last(play: Play) -> Outcomes:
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
                    holder = call.holder(turn.question)
                    is_misfiled = holder and holder.role == "system"
                    yield Broken(
                        turn,
                        f"On turn {turn.number}, the question was in a system message."
                        if is_misfiled
                        else f"On turn {turn.number}, older messages came after the question.",
                        "Send the history first, and the new question last, as the user's.",
                        call,
                    )


def stays_after_the_history(play: Play) -> Outcomes:
    """In a later prompt, the turn's own drafts and tool rounds may follow it."""
    for recall in remembered_in_every_round(play) if play.habits.in_dialogue else ():
        asked = recall.turn.question
        old = {m for each in recall.kept if each.question != asked for m in recall.markers_of(each)}
        shown = (markers for message, markers in recall.call.shown if message.role != "system")
        said = [markers for markers in shown if asked in markers or old.intersection(markers)]
        if recall.is_later and any(asked in markers for markers in said):
            yield TESTED
            if asked not in said[-1]:
                yield Broken(
                    recall.turn,
                    f"{recall.when}, older messages came after the question.",
                    "Send the history first, then the question and its tool rounds.",
                    recall.call,
                )


LAW = Law(
    "question-arrives",
    (
        is_asked,
        is_not_taken_for_another,
        is_refused_on_purpose,
        is_sent_whole,
        is_sent_once,
        is_wrapped_once,
        comes_last,
        stays_after_the_history,
    ),
)
