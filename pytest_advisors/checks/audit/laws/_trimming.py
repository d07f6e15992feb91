"""The checks of `history` on what a full memory drops or summarises."""

from pytest_advisors.checks.audit._history import (
    Recall,
    messages_in,
    remembered_in,
    remembered_in_every_round,
)
from pytest_advisors.checks.audit._law import TESTED, Broken, Outcomes
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.values._conversation import count_tokens

_SHORT_TURN = 300
"""In tokens."""
_FOR_AN_IMAGE = (
    "Store a turn with an image too. If an image weighs more than a limit on tokens allows, pass "
    'avoid=["media"].'
)
_SHORT = (
    *("answer", "tool", "tool-rounds", "tool-parallel", "tool-bad", "tool-unknown"),
    *("tool-then-busy", "tool-then-down", "tool-then-empty"),
)


def summaries_are_used(play: Play) -> Outcomes:
    # One that takes in the turn just said may be a title, or a note for the staff.
    made = [
        (turn, call)
        for turn in play.turns[:-2]
        for call in turn.calls
        if call.side and call.side.is_summary and turn.question not in call.counts
        if call.given("Aside")
    ]
    if made and len({turn.conversation for turn in play.turns}) == 1 and play.turns[-1].rounds:
        yield TESTED
        if not any(call.counts.keys() & play.covers for _, call in play.rounds()):
            yield Broken(
                play.turns[-1],
                f"Older turns were summarised on turn {made[0][0].number}, but no prompt has held "
                "the summary.",
                "Send the summary in the place of the turns that it stands for.",
                play.turns[-1].rounds[0],
            )


def newest_stay(play: Play) -> Outcomes:
    """A turn may go only if there is no room for it, or a summary stands for it."""
    for recall in remembered_in(play) if not play.habits.by_relevance else ():
        gone = [each for each in recall.earlier if not each.beside and not recall.holds(each)]
        yield TESTED
        if not gone or any(each.turn.overflows for each in recall.before):
            continue
        newest = gone[-1]
        # Some keep the first turn for good, so an older one shows room only if it is not that.
        older = [each for each in recall.kept if each.number < newest.number][1:]
        since = [
            *(each for each in recall.kept[:1] if each.number < newest.number),
            *recall.since(newest),
        ]
        is_sure = recall.has_room_for(since) or bool(older and recall.has_room_for([newest]))
        if is_sure or _fit_by_number(recall, since):
            yield Broken(
                recall.turn,
                f"Turn {newest.number} was missing from the history on turn {recall.turn.number}, "
                "though there was room for it.",
                _FOR_AN_IMAGE
                if not is_sure and any(each.media for each in since)
                else "Store every finished turn in every mode, and drop the oldest first.",
                recall.call,
                newest.question,
                may_be_meant=not is_sure,
            )


def an_overflow_spares_the_newest(play: Play) -> Outcomes:
    """A trim may keep the first turn, or drop the largest. Neither keeps a long one in between."""
    for failed in remembered_in(play) if not play.habits.by_relevance else ():
        turn, had = failed.turn, failed.kept
        is_short = had and (had[-1].turn.user, had[-1].turn.model) == ("plain", "answer")
        if turn.turn.model != "overflow" or not is_short or had[-1].beside:
            continue
        retries = (Recall(play, turn, call) for call in turn.rounds[1:])
        following = (each for each in remembered_in(play) if each.before[-1:] == [turn])
        for recall in (*retries, *following):
            older = [e for e in had[1:-1] if e.turn.user == "long" and e in recall.kept]
            yield TESTED
            if older and not recall.holds(had[-1]):
                yield Broken(
                    recall.turn,
                    f"After an overflow on turn {turn.number}, the history lost turn "
                    f"{had[-1].number}, its newest, and kept the longer turn {older[0].number}.",
                    "To make room, drop the oldest turns first.",
                    recall.call,
                    had[-1].question,
                )


def _fit_by_number(recall: Recall, turns: list[Exchange]) -> bool:
    """A window has room for a turn with an image or tools, unless it also counts their tokens."""
    habits = recall.play.habits
    asking, without_media = recall.turn.turn, [each for each in turns if not each.media]
    is_plain = (
        asking.user == "plain"
        and asking.model in ("answer", "tool")
        and all(e.turn.user in ("plain", "media") and e.turn.model in _SHORT for e in turns)
        and not any(each.hung_up for each in [*turns, recall.turn])
        and len(turns) - len(without_media) <= 1
    )
    is_short = recall.tokens_of(without_media) <= _SHORT_TURN * len(without_media)
    counts_messages = not (habits.token_budget or habits.side_calls)
    return is_plain and is_short and counts_messages and messages_in(turns) <= habits.room[0]


def stays_through_tool_rounds(play: Play) -> Outcomes:
    """A memory that holds two turns has room for one turn and one tool round."""
    habits = play.habits
    has_room = habits.room[0] >= 4 and not (habits.by_relevance or habits.token_budget)
    for recall in remembered_in(play) if has_room else ():
        turn, newest = recall.turn, recall.kept[-1:]
        is_calm = turn.turn.model == "tool" and not (turn.was_upset or turn.beside)
        if is_calm and turn.rounds[1:] and newest and not newest[0].rounds[1:]:
            later, markers = turn.rounds[1], recall.markers_of(newest[0])
            yield TESTED
            if not play.reach(later.counts).intersection(markers):
                yield Broken(
                    turn,
                    f"After a tool's result on turn {turn.number}, turn {newest[0].number} was "
                    "gone from the prompt, though there was room for it.",
                    "Build each round from the last one's messages, with the history.",
                    later,
                    markers[0],
                )
    yield from _holes_in_later_prompts(play)


def _holes_in_later_prompts(play: Play) -> Outcomes:
    """Some keep the first turn for good, and a trim may drop the largest."""
    had = {recall.turn: recall.kept for recall in remembered_in(play)}
    for recall in remembered_in_every_round(play) if not play.habits.by_relevance else ():
        older = [each for each in recall.kept if each is not recall.earlier[0]][:1]
        if recall.is_later and older and not recall.turn.turn.overflows:
            yield TESTED
            for each in had[recall.turn]:
                is_plain = (each.turn.user, each.turn.model) == ("plain", "answer")
                if is_plain and each.number > older[0].number and not recall.holds(each):
                    yield Broken(
                        recall.turn,
                        f"{recall.when}, turn {each.number} was gone, though the older turn "
                        f"{older[0].number} stayed.",
                        "To make room, drop the oldest turns first.",
                        recall.call,
                        each.question,
                        may_be_meant=True,
                    )


def a_summary_stays(play: Play) -> Outcomes:
    """Once a summary stands for a turn, each later round and turn needs it or a newer one."""
    habits = play.habits
    last: dict[str, Recall] = {}
    for first in remembered_in(play) if habits.summarises and not habits.by_relevance else ():
        turn = first.turn
        if any(e.turn.is_long or e.turn.overflows for e in [*first.before, turn]):
            continue
        had = last.get(turn.conversation)
        if had and had.turn is not turn.beside:
            yield _loss_of_summary(had, first)
        if first.folded:
            last[turn.conversation] = first
            later = (Recall(play, turn, call) for call in turn.rounds[1:])
            # A call with no history at all may only polish or repair the answer.
            yield from (_loss_of_summary(first, e) for e in later if e.kept or e.call.results)


def _loss_of_summary(had: Recall, recall: Recall) -> Broken | None:
    lost = [each for each in had.folded if not recall.holds(each)]
    if not lost:
        return TESTED
    turn, is_later_round = recall.turn, recall.turn is had.turn
    largest = max(len(call.prompt.messages) for _, call in recall.play.rounds())
    is_trimmed = not all(map(recall.holds, had.kept))
    # Tool rounds may push it out of a window, and a later round may send less on purpose.
    is_crowded = bool(recall.call.results) and (is_trimmed or len(recall.call.shown) >= largest)
    sends_less = is_trimmed or turn.was_upset or not had.kept[1:]
    when = "In a later round of" if is_later_round else "On"
    return Broken(
        turn,
        f"{when} turn {turn.number}, turn {lost[0].number} was in neither the history nor a "
        "summary, though an earlier prompt had a summary of it.",
        "Store the summary, and send it in every prompt: on later turns, after a tool's result "
        "and in a retry.",
        recall.call,
        had.summaries[0],
        may_be_meant=is_crowded or (is_later_round and sends_less),
    )


def summaries_lose_none(play: Play) -> Outcomes:
    habits = play.habits
    for recall in remembered_in(play) if habits.summarises and not habits.by_relevance else ():
        tried = [
            c
            for each in [*recall.before, recall.turn]
            for c in each.calls
            if c.side and c.side.is_summary
        ]
        is_short = not any(each.turn.is_long for each in recall.before)
        if is_short and (recall.summaries or any(call.step != "fine" for call in tried)):
            for each in (each for each in recall.earlier if not each.beside):
                yield TESTED
                if not recall.holds(each):
                    yield Broken(
                        recall.turn,
                        f"By turn {recall.turn.number}, turn {each.number} was in neither the "
                        "history nor a summary.",
                        "Summarise the earlier summary with all that is dropped, and drop nothing "
                        "until a good summary is stored.",
                        recall.call,
                        each.question,
                    )
                elif (answer := recall.markers_of(each)[1]) not in play.reach(recall.call.counts):
                    yield Broken(
                        recall.turn,
                        f"By turn {recall.turn.number}, the answer of turn {each.number} was in "
                        "neither the history nor a summary.",
                        "Give the summariser every message that is then dropped.",
                        recall.call,
                        answer,
                        may_be_meant=True,  # It may want only what the user said.
                    )


def within_its_budget(play: Play) -> Outcomes:
    budget = play.habits.token_budget
    for recall in remembered_in(play) if budget else ():
        if budget and recall.kept[1:]:
            yield TESTED
            if (tokens := count_tokens(recall.messages)) > 1.5 * budget:
                yield Broken(
                    recall.turn,
                    f"On turn {recall.turn.number} the history took {tokens} tokens, though plain "
                    f"text is trimmed to under {budget}.",
                    "Count all that is sent, with tool calls and their results.",
                    recall.call,
                )
