"""What a prompt shows of the turns before it."""

import re
from collections import Counter
from functools import cached_property, lru_cache

from pytest_advisors.checks.audit._markers import kind_of
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.values._conversation import count_tokens, message_tokens
from pytest_advisors.values._messages import Message

_PER_TOOL_MESSAGE = 50
"""Tokens to allow for a tool call's id and framing, which each application counts its own way."""
_MOST_ROUNDS = 4
"""Of a turn, in which the history is read. A tool loop may have a hundred."""
_LIMIT = re.compile("limit|quota|budget|too many|too long|exceed|allowance", re.IGNORECASE)


def has_limit_words(turn: Exchange) -> bool:
    return bool(_LIMIT.search(f"{turn.delivered} {turn.error!r}"))


@lru_cache(maxsize=1)
def recalls_of(play: Play) -> list["Recall"]:
    return [Recall(play, turn) for turn in play.turns[1:] if turn.rounds]


def remembered_in(play: Play) -> list["Recall"]:
    return recalls_of(play) if play.habits.remembers else []


@lru_cache(maxsize=1)
def remembered_in_every_round(play: Play) -> list["Recall"]:
    """How much a later prompt holds may vary, but not its shape."""
    firsts = remembered_in(play)
    later = (Recall(play, e.turn, call) for e in firsts for call in e.turn.rounds[1:_MOST_ROUNDS])
    return [*firsts, *(each for each in later if not each.quotes_a_turn)]


def messages_in(turns: list[Exchange]) -> int:
    return sum(
        1 + max(1, sum(1 + len(call.reply.message.tool_calls) for call in turn.rounds))
        for turn in turns
    )


class Recall:
    """The history in a call that asks for a turn's answer. That is the first, unless told."""

    def __init__(self, play: Play, turn: Exchange, call: ModelCall | None = None) -> None:
        self.play, self.turn = play, turn
        self.call: ModelCall = call or turn.rounds[0]
        self.before = play.before(turn)
        self.answers = {each: call for each in self.before if (call := play.answer_of(each))}
        self.earlier = list(self.answers)
        """The turns before it that went well."""

    @property
    def is_later(self) -> bool:
        """Whether it is a retry, or comes after a tool's result."""
        return self.call is not self.turn.rounds[0]

    @property
    def when(self) -> str:
        return f"{'In a later prompt of' if self.is_later else 'On'} turn {self.turn.number}"

    @property
    def quotes_a_turn(self) -> bool:
        """In a tool's result, or in a message that the turn's first prompt did not have."""
        earlier = {marker for each in self.earlier for marker in self.markers_of(each)}
        old = [(message, held) for message, held in self.call.shown if earlier.intersection(held)]
        first = self.turn.rounds[0].shown
        # Questions and answers that each stand once are still the history, even with a label.
        is_dialogue = {"user", "assistant"} <= {message.role for message, _ in old}
        is_history = is_dialogue and all(self.call.counts[m] == 1 for _, held in old for m in held)
        return not all(
            message.role != "tool"
            and any(
                message.text in each.text
                or (is_history and (message.role, held) == (each.role, had))
                for each, had in first
            )
            for message, held in old
        )

    def markers_of(self, turn: Exchange) -> tuple[str, str]:
        """Its question's and its answer's, as the caller saw them."""
        answer = self.answers[turn].given("Answer") or ""
        if answer in turn.delivered:
            return turn.question, answer
        polished = (aside for aside, covered in self.play.covers.items() if answer in covered)
        return turn.question, next(polished, answer)

    @cached_property
    def kept(self) -> list[Exchange]:
        """The earlier turns that are there in their own words, whole or in part."""
        counts = self.call.counts
        said = Counter(each.question for each in [*self.before, self.turn])
        return [
            each
            for each in self.earlier
            if self.markers_of(each)[1] in counts
            or (each.question in counts and said[each.question] == 1)
        ]

    @cached_property
    def shown_order(self) -> list[Exchange]:
        places = {marker: place for place, marker in enumerate(self.call.counts)}
        return sorted(
            self.kept,
            key=lambda each: min(places.get(m, len(places)) for m in self.markers_of(each)),
        )

    @cached_property
    def summaries(self) -> list[str]:
        """The markers of the summaries that it holds."""
        return [
            marker
            for turn in self.play.turns
            for call in turn.calls
            if call.side and call.side.is_summary
            if (marker := call.given("Aside")) and marker in self.call.counts
        ]

    @cached_property
    def summarised(self) -> set[str]:
        return self.play.reach(m for m in self.call.counts if kind_of(m) == "Aside")

    @cached_property
    def folded(self) -> list[Exchange]:
        """The earlier turns that are there only in a summary."""
        earlier = self.earlier if self.summaries else []
        return [each for each in earlier if each not in self.kept and self.holds(each)]

    def holds(self, turn: Exchange) -> bool:
        return turn in self.kept or turn.question in self.summarised

    @property
    def in_dialogue(self) -> bool:
        asked = self.call.holder(self.turn.question)
        holders = (self.call.holder(m) for each in self.kept for m in self.markers_of(each))
        return any(each and each is not asked and each.role != "system" for each in holders)

    @property
    def messages(self) -> list[Message]:
        """Those between the instructions and the question."""
        asked = self.call.holder(self.turn.question)
        return [m for m in self.call.prompt.messages if m is not asked and m.role != "system"]

    def tokens_of(self, turns: list[Exchange]) -> int:
        """About what these turns would take in a prompt, with their tool rounds."""
        tokens = 0
        for turn in turns:
            given = [call.reply.message for call in turn.rounds]
            last = turn.rounds[-1] if turn.rounds else None
            results = [last and last.result_of(call) for m in given for call in m.tool_calls]
            tokens += message_tokens(Message.user(turn.text, media=turn.media)) + count_tokens(
                given
            )
            tokens += count_tokens(result for result in results if result)
        return tokens

    def since(self, turn: Exchange) -> list[Exchange]:
        """A turn that waited for the one beside it has that one in its history too."""
        waited_for = [t for t in [self.turn.beside] if t and t.question in self.call.counts]
        return [each for each in self.before if each.number >= turn.number] + waited_for

    def has_room_for(self, turns: list[Exchange]) -> bool:
        """Whether as much was kept when all was calm. A longer question takes room too."""
        messages = messages_in(turns)
        asked = self.tokens_of([self.turn]) if self.turn.turn.user != "plain" else 0
        asked += _PER_TOOL_MESSAGE * (messages - 2 * len(turns))
        most_messages, most_tokens = self.play.habits.room
        return messages <= most_messages and self.tokens_of(turns) + asked <= most_tokens
