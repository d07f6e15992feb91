"""An earlier turn's tool rounds, if they are kept, come back as they went."""

from collections.abc import Iterator
from typing import NamedTuple

from pytest_advisors.checks.audit._history import Recall, remembered_in_every_round
from pytest_advisors.checks.audit._law import TESTED, Broken, Outcomes
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import Exchange, Play, answered_calls
from pytest_advisors.checks.audit._texts import own_words
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall, arguments_text


class _Stored(NamedTuple):
    recall: Recall
    turn: Exchange
    place: int
    """Of the message that holds the call, in the later prompt."""
    call: ToolCall
    marker: str
    first_result: Message


def _stored_calls(play: Play) -> Iterator[_Stored]:
    for recall in remembered_in_every_round(play) if play.habits.in_dialogue else ():
        stored = {
            marker: (place, call)
            for place, message in enumerate(recall.call.prompt.messages)
            for call in message.tool_calls
            for marker in markers_in(arguments_text(call))[:1]
        }
        for turn in recall.kept:
            for _, call, result, _ in answered_calls(turn):
                for marker in set(markers_in(arguments_text(call))[:1]) & stored.keys():
                    yield _Stored(recall, turn, *stored[marker], marker, result)


def tool_rounds_keep_their_place(play: Play) -> Outcomes:
    for recall, turn, place, call, marker, _ in _stored_calls(play):
        shown = list(enumerate(recall.call.shown))
        asked, answered = (
            [at for at, (m, held) in shown if each in held and m.role == role]
            for each, role in zip(recall.markers_of(turn), ("user", "assistant"), strict=True)
        )
        is_repeated = sum(each.question == turn.question for each in play.turns) > 1
        if asked and answered and not is_repeated:
            yield TESTED
            if not asked[0] < place <= answered[-1]:
                where = "before its question" if place < asked[0] else "after its answer"
                yield Broken(
                    recall.turn,
                    f"In the history, turn {turn.number}'s call to {call.name} stood {where}.",
                    "Store a turn all at once: the question, its tool rounds, and the answer.",
                    recall.call,
                    marker,
                )


def stored_calls_keep_their_results(play: Play) -> Outcomes:
    """A layer may cut or clear an old result, so only another call's whole one shows a mix-up."""
    results = (result.text for turn in play.turns for _, _, result, _ in answered_calls(turn))
    telling = {text for text in results if markers_in(text) and own_words(text)}
    for recall, _, place, call, marker, first_result in _stored_calls(play):
        later = recall.call.prompt.messages[place:]
        result = next((each for each in later if each.tool_call_id == call.id), None)
        if result and marker in first_result.text:
            yield TESTED
            if marker not in result.text and any(each in result.text for each in telling):
                yield Broken(
                    recall.turn,
                    f"In the history, the call with {marker} had the result of another call.",
                    "Keep each result under its call's id, and not under the tool's name.",
                    recall.call,
                    marker,
                )
