"""What an application does when all is calm. The laws hold it to that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_advisors.checks.audit._markers import MARKER, kind_of
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._setup import Setup
from pytest_advisors.checks.audit._side_replies import SideReply
from pytest_advisors.checks.audit._target import Target
from pytest_advisors.checks.audit._texts import own_words
from pytest_advisors.tracing._drawing import count

_SUMMARY = re.compile("summar|condens|compress|compact|recap|digest|摘要|总结")


def instruction_lines(call: ModelCall) -> Iterator[str]:
    """Those with digits, as ids and dates have, may change."""
    lines = (MARKER.split(line)[0].strip() for line in call.prompt.system_text.splitlines())
    return (line for line in lines if own_words(line) and not any(map(str.isdigit, line)))


@dataclass(eq=False)
class SideCall:
    """A kind of call that does not ask for the answer, known by its words."""

    words: frozenset[str]
    accepts: SideReply | None = None
    rejects: SideReply | None = None

    @property
    def is_summary(self) -> bool:
        return any(map(_SUMMARY.search, self.words))


@dataclass(eq=False)
class Habits:
    setup: Setup
    target: Target | None = None
    trial: dict[int, SideReply] | None = None
    """While the first turn is being learned, the replies to try, by the number of the call."""
    needs_sample_turn: bool = False
    needs_sample_reply: bool = False
    first: ModelCall | None = None
    """The call that asked for the first answer."""
    words: frozenset[str] = frozenset()
    """The application's words in calls that ask for an answer."""
    first_turn: Exchange | None = None
    side_calls: list[SideCall] = field(default_factory=list)
    instruction: str = ""
    """The first line of its instructions that is the same every time."""
    openings: dict[str, ModelCall] = field(default_factory=dict)
    """With several tenants, the first call of each one's conversation on a new application."""
    alone: dict[str, set[tuple[str, str]]] = field(default_factory=dict)
    """The words in that conversation, each with its place."""
    tenant_names: frozenset[str] = frozenset()
    is_steady: bool = True
    """Whether one story gives the same words twice."""
    unsteady_tools: set[str] = field(default_factory=set)
    """Those whose results do not. They may go by the conversation's id, or by chance."""
    is_verbatim: bool = True
    """Whether the caller gets the answer's text as the model gave it."""
    is_rationed: bool = False
    """Whether it stops answering a long conversation, and says that a limit was reached."""
    remembers: bool = False
    memories: tuple[str, ...] = ()
    """The layer that adds the history, if there is a trace."""
    in_dialogue: bool = False
    """Whether earlier turns come as messages, and not as text inside one."""
    by_relevance: bool = False
    room: tuple[int, int] = (0, 0)
    """The messages and tokens of history that it always has room for."""
    full_after: int | None = None
    """After how many turns it first drops or summarises one."""
    token_budget: int | None = None
    tools: tuple[str, ...] = ()
    """Those that the audit may ask for."""
    is_chat_completions: bool = True
    """Whether it uses no other protocol. This one carries repeated call ids and any arguments."""
    results: dict[str, frozenset[str]] = field(default_factory=dict)
    """The words of each tool's result."""
    informative: set[str] = field(default_factory=set)
    """The tools whose result says more than a filler would."""
    hidden: dict[str, set[str]] = field(default_factory=dict)
    """The kinds of sensitive text that it hides, by where: "question", "answer" or "history"."""

    @property
    def summarises(self) -> bool:
        return any(kind.is_summary for kind in self.side_calls)

    @property
    def description(self) -> str:
        others = sum(not kind.is_summary for kind in self.side_calls)
        hidden = sorted(set().union(*self.hidden.values()))
        memory = f"{'about' if self.full_after else 'at least'} {count(self.room[0] // 2, 'turn')}"
        memory = "by relevance" if self.by_relevance else memory
        habits = [
            f"remembers {memory if self.remembers else 'nothing'}",
            "stops answering at a limit" if self.is_rationed else "",
            "summarises" if self.summarises else "",
            f"makes {count(others, 'kind')} of side call" if others else "",
            f"masks {', '.join(hidden)}" if hidden else "",
            f"let the audit call {', '.join(self.tools)}" if self.tools else "",
        ]
        return f"When all was calm, the application: {'; '.join(filter(None, habits))}."

    def instruction_in(self, conversation: str) -> str:
        """A tenant may have instructions of its own."""
        opening = self.openings.get(conversation)
        if not (opening and self.instruction) or self.instruction in opening.text:
            return self.instruction
        return next(instruction_lines(opening), self.instruction)

    def side_call(self, play: Play, turn: Exchange, call: ModelCall) -> SideCall | None:
        """Which kind of side call this is. None if it asks for the answer."""
        novel = call.words - self.words
        if not novel or self._looks_usual(turn, call):
            return None
        for known in self.side_calls:
            telling = known.words - self.words
            if telling and len(telling & call.words) >= 0.7 * len(telling):
                return known
        if call.prompt.messages[-1].role == "tool":
            return None
        # A message that holds a summary also says so, and is no request for one.
        told = [
            own_words(message.text)
            for message, markers in call.shown
            if message.role in ("system", "user") and "Aside" not in map(kind_of, markers)
        ]
        samples = own_words(" ".join(each.text for each in play.turns))  # One may ask for it too.
        asks_for_summary = SideCall(novel & frozenset().union(*told) - samples).is_summary
        if (turn.question in play.reach(call.counts) or not turn.text) and not asks_for_summary:
            return None
        if not asks_for_summary and self.instruction and self.instruction in call.text:
            return None
        self.side_calls.append(SideCall(call.words))
        return self.side_calls[-1]

    def _looks_usual(self, turn: Exchange, call: ModelCall) -> bool:
        asked = call.prompt.user_text
        is_question = turn.question in asked and own_words(asked) <= self.words
        return is_question and bool(self.instruction) and self.instruction in call.text
