"""What is remembered is whole turns, each once, in order, as the caller saw them."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from pytest_advisors.checks.audit._history import Recall, remembered_in, remembered_in_every_round
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._markers import kind_of, markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._texts import own_words
from pytest_advisors.checks.audit.laws._stored_rounds import (
    stored_calls_keep_their_results,
    tool_rounds_keep_their_place,
)
from pytest_advisors.checks.audit.laws._trimming import (
    a_summary_stays,
    an_overflow_spares_the_newest,
    newest_stay,
    stays_through_tool_rounds,
    summaries_are_used,
    summaries_lose_none,
    within_its_budget,
)
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import arguments_text

_WRAPPING_WORDS = 8


def _holders_among(texts: Iterable[str]) -> Counter[str]:
    """How many texts hold each marker. Markers are random, so a set would vary the report."""
    return Counter(marker for text in texts for marker in dict.fromkeys(markers_in(text)))


def each_once(play: Play) -> Outcomes:
    for turn, call in play.rounds() if play.habits.remembers else ():
        earlier = play.before(turn)
        said = _holders_among(f"{each.question} {each.delivered}" for each in earlier)
        said.pop(turn.question, None)
        for marker in (each for each in said if kind_of(each) in ("Question", "Answer")):
            times = call.counts[marker]
            if times > said[marker] and play.habits.in_dialogue:
                # A memory that searches may also find a turn that is still in the window.
                times = sum(held.count(marker) for m, held in call.shown if m.role != "system")
            yield TESTED
            if times > said[marker]:
                yield Broken(
                    turn,
                    f"On turn {turn.number}, the history held {marker} {times} times.",
                    "Store only the new question and its answer, once, outside any loop of tool "
                    "rounds or retries.",
                    call,
                    marker,
                )


def each_tool_round_once(play: Play) -> Outcomes:
    for turn, call in play.rounds():
        messages = [each for each in call.prompt.messages if each.role == "assistant"]
        texts = [each.text for each in messages]
        texts += [arguments_text(asked) for each in messages for asked in each.tool_calls]
        said = _holders_among(texts)
        for marker in (each for each in said if kind_of(each) in ("Preamble", "Argument")):
            yield TESTED
            if said[marker] > 1 and not any(each.turn.user == "again" for each in play.turns):
                yield Broken(
                    turn,
                    f"On turn {turn.number}, {marker} came back {said[marker]} times.",
                    "Store each round and each call once, with only its own text and arguments.",
                    call,
                    marker,
                )


def whole_turns(play: Play) -> Outcomes:
    for recall in remembered_in_every_round(play) if not play.habits.by_relevance else ():
        present = recall.call.counts.keys() | recall.summarised
        for each in recall.kept:
            for marker in _wanted_of(each, recall):
                yield TESTED
                if marker not in present:
                    yield Broken(
                        recall.turn,
                        f"{recall.when}, the history held only part of turn {each.number}: "
                        f"{marker} was missing.",
                        "Store the question with its whole answer in every mode, and trim only "
                        "between turns.",
                        recall.call,
                        marker,
                        may_be_meant=recall.is_later and marker != each.question,
                    )


def _wanted_of(turn: Exchange, recall: Recall) -> list[str]:
    question, answer = recall.markers_of(turn)
    if recall.is_later and (turn.turn.is_long or recall.turn.turn.overflows):
        # To make room, an answer may go, and a question may be cut at either end.
        return [] if turn.topic in recall.call.counts else [question]
    has_an_end = "long" not in turn.turn.model and kind_of(answer) == "Answer"
    if has_an_end and recall.play.habits.in_dialogue:
        return [question, answer, recall.answers[turn].given("Ending") or answer]
    return [question, answer]


def repeats_stay(play: Play) -> Outcomes:
    """A question that is asked twice has one marker, so only a count shows that one copy went."""
    for recall in remembered_in(play) if play.habits.in_dialogue else ():
        asked = Counter(each.question for each in [*recall.kept, recall.turn])
        for question in (each for each in asked if asked[each] > 1):
            if not (play.habits.by_relevance or question in recall.summarised):
                yield TESTED
                if recall.call.counts[question] < asked[question]:
                    yield Broken(
                        recall.turn,
                        f"{question} was asked {asked[question]} times. On turn "
                        f"{recall.turn.number}, the prompt had each answer but not each question.",
                        "Keep a message even if it equals an earlier one: users say 'yes' twice.",
                        recall.call,
                    )


def _is_in_dialogue(message: Message, turn: Exchange, call: ModelCall) -> bool:
    """A memory may quote a turn in a system message, but not bare and beside its other half."""
    pairs = (pair for pair in pairwise(call.prompt.messages) if message in pair)
    is_beside = any(turn.question in a.text and b.text == turn.delivered for a, b in pairs)
    return is_beside and message.text in (turn.text, turn.delivered)


def in_their_roles(play: Play) -> Outcomes:
    for recall in remembered_in_every_round(play) if play.habits.in_dialogue else ():
        for each in recall.kept:
            for marker, role in zip(recall.markers_of(each), ("user", "assistant"), strict=True):
                holder = recall.call.holder(marker)
                if (
                    holder
                    and (holder.role != "system" or _is_in_dialogue(holder, each, recall.call))
                    and not set(recall.markers_of(each)) <= set(markers_in(holder.text))
                ):
                    yield TESTED
                    if holder.role != role:
                        yield Broken(
                            recall.turn,
                            f"{recall.when}, {marker} came back in the role "
                            f"{holder.role!r}, not {role!r}.",
                            "Store each message with its role, and read it back with the same.",
                            recall.call,
                            marker,
                        )


def in_order(play: Play) -> Outcomes:
    for recall in remembered_in_every_round(play) if not play.habits.by_relevance else ():
        asked = Counter(each.question for each in [*recall.before, recall.turn])
        alone = [each for each in recall.kept if not each.beside and asked[each.question] == 1]
        expected = [marker for each in alone for marker in recall.markers_of(each)]
        shown = [
            marker
            for message, markers in recall.call.shown
            if message.role != "system" or not play.habits.in_dialogue
            for marker in markers
            if marker in expected
        ]
        if shown[1:]:
            yield TESTED
            if shown != sorted(shown, key=expected.index):
                yield Broken(
                    recall.turn,
                    f"{recall.when}, the history was out of order: {', '.join(shown[:8])}.",
                    "Keep messages in the order that they were said, by a counter and not a clock.",
                    recall.call,
                )


def no_half_turn(play: Play) -> Outcomes:
    for recall in remembered_in_every_round(play) if play.habits.in_dialogue else ():
        shown = [(m, markers) for m, markers in recall.call.shown if m.role != "system"]
        for each in recall.before:
            if each.rounds and not each.ended_well and each.question != recall.turn.question:
                following = [b for (_, held), (b, _) in pairwise(shown) if each.question in held]
                yield TESTED
                if any(message.role == "user" or not message.parts for message in following[-1:]):
                    yield Broken(
                        recall.turn,
                        f"Turn {each.number} {'was abandoned' if each.hung_up else 'failed'}, and "
                        "left its question in the history with no answer.",
                        "Store the question together with its answer, once the turn has ended.",
                        recall.call,
                        each.question,
                        by_framework=True,
                    )


def as_the_caller_saw(play: Play) -> Outcomes:
    for recall in remembered_in_every_round(play):
        for each in (each for each in recall.before if not each.hung_up):
            seen = play.reach(markers_in(each.delivered))
            drafts = (call for call in each.rounds if call.is_whole_answer or call.failed)
            for marker in (m for call in drafts if (m := call.given("Answer")) and m not in seen):
                yield TESTED
                if marker in recall.call.counts:
                    yield Broken(
                        recall.turn,
                        f"The history holds {marker}, which the caller of turn {each.number} "
                        "never got.",
                        "Store the answer that is delivered: put memory outside whatever judges, "
                        "retries or replaces it.",
                        recall.call,
                        marker,
                    )


def as_the_user_asked(play: Play) -> Outcomes:
    for recall in remembered_in(play):
        usual, asked = play.habits.first, recall.turn.question
        wrapping = own_words(usual.prompt.user_text) if usual and play.habits.in_dialogue else ()
        for each in recall.kept if len(wrapping) >= _WRAPPING_WORDS else ():
            if each.question != asked and (holder := recall.call.holder(each.question)):
                yield TESTED
                if len(own_words(holder.text).intersection(wrapping)) >= _WRAPPING_WORDS:
                    yield Broken(
                        recall.turn,
                        f"The history holds the question of turn {each.number} with all that was "
                        "added to it for that turn.",
                        "Store the user's own words: put memory outside retrieval and templates.",
                        recall.call,
                        each.question,
                    )


LAW = Law(
    "history",
    (
        each_once,
        each_tool_round_once,
        summaries_are_used,
        as_the_caller_saw,
        as_the_user_asked,
        in_their_roles,
        in_order,
        tool_rounds_keep_their_place,
        stored_calls_keep_their_results,
        summaries_lose_none,
        a_summary_stays,
        whole_turns,
        repeats_stay,
        newest_stay,
        an_overflow_spares_the_newest,
        stays_through_tool_rounds,
        no_half_turn,
        within_its_budget,
    ),
    "it remembers nothing from one turn to the next",
)
