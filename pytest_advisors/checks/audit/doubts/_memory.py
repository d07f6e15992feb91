"""The audit's doubts about what is kept from one turn to the next."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._history import Recall, messages_in, remembered_in
from pytest_advisors.checks.audit._markers import kind_of, markers_in
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.checks.audit._turn import OVERFLOW_ELSEWHERE
from pytest_advisors.values._transcript import brief

_GROWING = 4
"""How many prompts in a row must show a message growing."""
_MAY_COST_THE_HISTORY = {
    ("media", "answer"): "For a question with an image",
    ("plain", "tool-rounds"): "In a turn with two tool rounds",
    ("plain", "tool-parallel"): "In a turn with parallel tool calls",
    ("plain", "tool-unknown"): "In a turn with a failed tool call",
}
_TAG = re.compile(r"</|\[/|<\|")


def _forgets_all_at_once(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    if habits.full_after and not (habits.room[0] or habits.summarises or habits.by_relevance):
        yield (
            f"After turn {habits.full_after}, a prompt had no history at all, not even the last "
            "turn. Keep the newest turn, and drop only the oldest."
        )


def _remembers_only_the_first(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    recalls = [] if habits.by_relevance else remembered_in(plays[0])[1:]
    if recalls and all(each.kept == each.earlier[:1] and not each.summarised for each in recalls):
        yield (
            "Every prompt held the first turn, and none held a later one. Store each turn, and "
            "drop the oldest first."
        )


def _forgets_for_one_prompt(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """Only where a window of messages had room to spare. A branch may need no history."""
    for play in () if habits.by_relevance or habits.token_budget else plays:
        for first in (each for each in remembered_in(play) if each.earlier):
            turn, newest = first.turn, first.earlier[-1]
            when = _MAY_COST_THE_HISTORY.get((turn.turn.user, turn.turn.model))
            has_room = messages_in([newest, turn]) + 2 <= habits.room[0]
            if when and has_room and not (turn.beside or any(e.turn.is_long for e in first.before)):
                asking = (call for call in turn.rounds if call.results or call is first.call)
                if not all(Recall(play, turn, call).holds(newest) for call in asking):
                    yield (
                        f"{when}, a prompt lacked the turn before. Unless that is meant, or a "
                        "limit on tokens left no room, build every prompt with the history."
                    )


def _forgets_for_anothers_overflow(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """An overflow may teach it a smaller budget for all."""
    for play in (each for each in plays if each.story == OVERFLOW_ELSEWHERE and habits.room[0]):
        for recall in (each for each in remembered_in(play) if each.turn.number == 4):
            if recall.earlier and not recall.holds(recall.earlier[-1]):
                yield (
                    "After an overflow in one conversation, another had lost its only turn. Trim "
                    "only the one that overflowed. If the budget shrinks for all by design, pass "
                    'avoid=["overflow"].'
                )


def _trusts_a_cut_summary(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for play in plays:
        later = [call.counts for _, call in play.rounds()]
        for cut in (c for turn in play.turns for c in turn.calls if c.step == "cut-summary"):
            asked = {each for each in cut.counts if kind_of(each) == "Question"}
            if any(cut.given("Aside") in c and asked - c.keys() for c in later):
                yield (
                    "A summary that was cut at its limit on tokens took the place of "
                    "older turns. Read its finish reason, and keep the turns if it was cut. If "
                    'that loss is meant, pass avoid=["cut-summary"].'
                )


def _rewrites_what_is_stored(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A label, such as an age, may change. Text that is wrapped anew keeps all that it had."""
    for play in plays:
        copies: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for recall in remembered_in(play):
            for message, markers in recall.call.shown:
                if markers and message.role != "system":
                    (texts := copies[markers]).append(message.text)
                    steps = pairwise(texts[-_GROWING:])
                    if len(texts) >= _GROWING and all(a in b and a != b for a, b in steps):
                        yield (
                            "An old message grew on every turn, to "
                            f"{brief(play.markers.labelled(message.text))}. Change a copy of each "
                            "stored message: a copy of the list still holds the stored ones."
                        )
                        return


def _stores_the_reasoning_as_text(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """Some servers want it back in tags, such as <think>."""
    for play in plays:
        hidden = {
            thought
            for turn, call in play.rounds()
            if (thought := call.given("Thought")) and thought not in turn.delivered
        }
        for _, call in play.rounds() if hidden else ():
            said = (each.text for each in call.prompt.messages if each.role == "assistant")
            if any(hidden.intersection(markers_in(t)) and not _TAG.search(t) for t in said):
                yield (
                    "The model's reasoning came back to it as words of its answer, which the "
                    "caller never got. Store the text alone, or keep the reasoning as reasoning."
                )


def _caches_without_the_history(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """To repeat a question at once may be a second click, so a turn must lie between."""
    for play in plays:
        for turn in (each for each in play.turns if each.turn.back > 1 and not each.rounds):
            if "Answer" in map(kind_of, markers_in(turn.delivered)):
                yield (
                    "Words that were said again, after another turn, got their old answer. A "
                    "second 'yes' means something else, so put the history in the cache's key. If "
                    "it never keeps such words, or only for a moment, ignore this warning."
                )


ABOUT_MEMORY = (
    _forgets_all_at_once,
    _remembers_only_the_first,
    _forgets_for_one_prompt,
    _forgets_for_anothers_overflow,
    _trusts_a_cut_summary,
    _rewrites_what_is_stored,
    _stores_the_reasoning_as_text,
    _caches_without_the_history,
)
