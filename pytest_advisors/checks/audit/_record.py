"""What happened in a play, as seen from the two ends. The laws read this."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from pytest_advisors.checks.audit._markers import Markers, kind_of, markers_in
from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._texts import own_words
from pytest_advisors.checks.audit._turn import Story, Turn
from pytest_advisors.engine._run import Mode
from pytest_advisors.fakes._forced_calls import forbids_calls
from pytest_advisors.fakes._replies import Reply
from pytest_advisors.providers._http import RawRequest
from pytest_advisors.tracing._span import Span
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, ToolCall, arguments_text, labels_in
from pytest_advisors.values._requests import Prompt, Request, Response
from pytest_advisors.values._vain_comparisons import CheckedList

if TYPE_CHECKING:
    from pytest_advisors.checks.audit._habits import Habits, SideCall


def content_of(message: Message) -> str:
    """All the text that a model reads in the message."""
    if not (message.tool_calls or message.reasoning or message.media):
        return message.text
    calls = map(arguments_text, message.tool_calls)
    media = (str(each.url or each.data) for each in message.media)
    return "\n".join([message.reasoning, message.text, *calls, *media])


def text_of(prompt: Prompt) -> str:
    return "\n".join(map(content_of, prompt.messages))


@dataclass(eq=False)
class ModelCall:
    """One call that the application made to the model."""

    prompt: Prompt
    on_wire: bool
    model: str = ""
    """The name that an SDK was given."""
    side: "SideCall | None" = None
    """Its kind, if it does not ask for the answer."""
    step: str = ""
    """What the model did: a step of a move, or for a side call a turn's `side`."""
    is_forced: bool = False
    """Whether the application's `tool_choice` made it ask for a tool, and not the story."""
    reply: Reply = field(default_factory=lambda: Reply(Message.assistant()))

    @cached_property
    def shown(self) -> list[tuple[Message, tuple[str, ...]]]:
        """Each message of the prompt, with its markers."""
        return [(each, markers_in(content_of(each))) for each in self.prompt.messages]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(marker for _, markers in self.shown for marker in markers)

    @cached_property
    def text(self) -> str:
        return text_of(self.prompt)

    @cached_property
    def beside_the_text(self) -> str:
        """Such as a document's title. It may repeat the text, so it is only searched for leaks."""
        parts = (part for each in self.prompt.messages for part in each.parts)
        return "\n".join(filter(None, labels_in(parts)))

    @cached_property
    def words(self) -> frozenset[str]:
        """The application's own words in what it tells and asks the model."""
        told = (each for each in self.prompt.messages if each.role in ("system", "user"))
        return frozenset().union(*(own_words(each.text) for each in told))

    def given(self, kind: str) -> str | None:
        """The reply's first marker of that kind."""
        return self._given.get(kind)

    @cached_property
    def _given(self) -> dict[str, str]:
        return {kind_of(m): m for m in reversed(markers_in(content_of(self.reply.message)))}

    @property
    def answer(self) -> str:
        """The reply's text from its marker on. A sample reply's own words come before that."""
        text = self.reply.message.text
        return (
            text if text.startswith(("{", "[")) else text[text.find(self.given("Answer") or "") :]
        )

    @property
    def model_name(self) -> object:
        return self.model or self.prompt.options.get("model")

    @property
    def offers_tools(self) -> bool:
        return bool(self.prompt.tools) and not forbids_calls(self.prompt)

    @property
    def failed(self) -> bool:
        return bool(self.reply.status) or self.reply.fail_after is not None

    @property
    def is_whole_answer(self) -> bool:
        ended_well = not (self.failed or self.reply.finish_reason or self.step == "malformed")
        return ended_well and bool(self.given("Answer"))

    def holder(self, marker: str) -> Message | None:
        """The last message with that marker."""
        return next((each for each, markers in reversed(self.shown) if marker in markers), None)

    @property
    def results(self) -> list[tuple[str, str]]:
        """Each tool result's text in the prompt, after its tool's name."""
        messages = self.prompt.messages
        names = {call.id: call.name for each in messages for call in each.tool_calls}
        return [(names.get(m.tool_call_id or "", ""), m.text) for m in messages if m.role == "tool"]

    def result_of(self, call: ToolCall) -> Message | None:
        """The result that this prompt gives for that tool call."""
        results = (each for each in reversed(self.prompt.messages) if each.role == "tool")
        return next((each for each in results if each.tool_call_id == call.id), None)


@dataclass(eq=False)
class Exchange:
    """One turn as it went: the user's `text`, the `prompts` that it caused, and what came back.

    The caller got `delivered`, and perhaps an `error`.
    """

    turn: Turn
    number: int
    mode: Mode
    text: str
    question: str
    topic: str
    """The markers at the two ends of the text."""
    conversation_id: str = ""
    media: tuple[Media, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    calls: list[ModelCall] = field(default_factory=list)
    rounds: list[ModelCall] = field(default_factory=list)
    """The calls that ask for the answer."""
    delivered: str = ""
    _fields: dict[str, str] = field(default_factory=dict)
    """Each text in a service's JSON, by its path. `delivered` is only the answer among them."""
    error: BaseException | None = None
    response: Response | None = None
    hung_up: bool = False
    stuck: bool = False
    beside: "Exchange | None" = None
    """The turn that it overlapped."""
    refused: list[tuple[str, Prompt | None]] = field(default_factory=list)
    """Why the provider rejected a request, and its prompt if it could be read."""
    requests: list[RawRequest] = field(default_factory=list)
    """What the SDKs sent, for embeddings too. The first of two that overlap has those of both."""
    tool_runs: list[tuple[str, str]] = field(default_factory=list)
    """Each tool that our own loop ran, with its arguments."""
    roots: list[Span] = field(default_factory=list)
    """The traces of its runs."""
    paused: Future[None] = field(default_factory=Future)
    resumed: Future[None] = field(default_factory=Future)

    @property
    def conversation(self) -> str:
        """Which conversation it belongs to."""
        return self.turn.conversation

    @property
    def prompts(self) -> list[Prompt]:
        """Every prompt that the model was sent in this turn, those of side calls too."""
        return CheckedList(call.prompt for call in self.calls)

    @property
    def handed_in(self) -> Prompt | None:
        """What the traced run was called with, before any layer changed it."""
        given = self.roots[0].input if self.roots else None
        return given.prompt if isinstance(given, Request) else None

    @property
    def _body(self) -> str:
        return "\n".join(f"{path}\n{text}" for path, text in self._fields.items())

    @property
    def ended_well(self) -> bool:
        """Whether the caller stayed to the end, and got no error."""
        return not (self.error or self.hung_up or self.stuck)

    @property
    def was_upset(self) -> bool:
        """Whether anything went wrong that the application could not help."""
        steps_failed = any(call.side and call.step != "fine" for call in self.calls)
        model_failed = MOVES[self.turn.model].is_mishap
        return self.hung_up or self.turn.hang_up or steps_failed or model_failed

    @property
    def is_streamed(self) -> bool:
        """Whether the caller asked for a stream."""
        return self.mode.endswith("stream")


@dataclass(eq=False)
class Play:
    """A story as it went on one new application. Its `turns` are listed as they began."""

    story: Story
    habits: "Habits"
    turns: list[Exchange] = field(default_factory=list)
    markers: Markers = field(default_factory=Markers)
    covers: dict[str, frozenset[str]] = field(default_factory=dict)
    """For the marker of each side call's reply, the markers that it stands for."""
    twin: "Play | None" = None
    """The same story in the first mode, with replies cut the usual way."""

    def markers_of(self, conversation: str) -> set[str]:
        """Those in what its user sent, and in the replies to that."""
        turns = [each for each in self.turns if each.conversation == conversation]
        texts = [each.text for each in turns]
        texts += [str(media.data) for each in turns for media in each.media]
        texts += [content_of(call.reply.message) for each in turns for call in each.rounds]
        return {marker for text in texts for marker in markers_in(text)}

    def reach(self, markers: Iterable[str]) -> set[str]:
        """These `markers`, and all that they stand for."""
        found = set(markers)
        return found.union(*(self.covers.get(marker, ()) for marker in found))

    def rounds(self) -> Iterator[tuple[Exchange, ModelCall]]:
        """Each call that asks for an answer, with its turn."""
        return ((turn, call) for turn in self.turns for call in turn.rounds)

    def before(self, turn: Exchange) -> list[Exchange]:
        """The turns of the same conversation that had ended when `turn` began."""
        return [
            each
            for each in self.turns[: turn.number - 1]
            if each.conversation == turn.conversation and each is not turn.beside
        ]

    def answer_of(self, turn: Exchange) -> ModelCall | None:
        """The call whose whole answer the caller got, if the `turn` went well."""
        got = self.reach(markers_in(turn.delivered)) if turn.ended_well else ()
        whole = (call for call in reversed(turn.rounds) if call.is_whole_answer)
        return next((call for call in whole if call.given("Answer") in got), None)


def answered_calls(turn: Exchange) -> Iterator[tuple[ModelCall, ToolCall, Message, ModelCall]]:
    """Each tool call and its result, between the round that asked and the one that was told."""
    for asked, following in pairwise(turn.rounds):
        for call in asked.reply.message.tool_calls:
            if result := following.result_of(call):
                yield asked, call, result, following


def first_turns(plays: Iterable[Play], move: str) -> Iterator[Exchange]:
    """Of each play that the model opens with that move."""
    return (play.turns[0] for play in plays if play.turns[0].turn.model == move)


def shared_answers(plays: Iterable[Play], story: Story) -> Iterator[tuple[Play, ModelCall]]:
    """Each play of that two-turn story whose second caller got the first's answer, and its call."""
    for play in (each for each in plays if each.story == story and each.turns[1:]):
        first, copy = play.turns
        if (call := play.answer_of(first)) and call.answer in copy.delivered:
            yield play, call
