"""What the requests of all protocols have in common."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict

from pytest_advisors.providers._framing import server_sent_events
from pytest_advisors.providers._hosts import is_a_compatible_server
from pytest_advisors.providers._http import Answer, Json, json_answer, without_credentials
from pytest_advisors.providers._json import maybe, need, objects, without
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import arguments_text, labels_in
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._tool import Tool
from pytest_advisors.values._value import FrozenDict

T = TypeVar("T")

# The messages that a later request may refer to, or must send back, by id.
Remembered: TypeAlias = dict[str, tuple[Message, ...]]

# One moment in two forms, so that answers are the same in every run.
CREATED, CREATED_AT = 1_767_225_600, "2026-01-01T00:00:00Z"


class Fault(NamedTuple):
    """Why a provider rejects a request: our explanation, and its own words, which come first."""

    explanation: str
    wording: str = ""
    code: str | None = None


class ToolDefinition(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str | None = None
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    input_schema: Json | None = None
    strict: bool | None = None
    function: "ToolDefinition | None" = None
    custom: "ToolDefinition | None" = None

    def tool(self) -> Tool:
        """A tool that the provider hosts has no schema, so its settings stand in for one."""
        if inner := self.function or self.custom:
            return inner.tool()
        settings = without_credentials(self.model_extra or {})
        return Tool(
            name=self.type or "" if self.name is None else self.name,
            description=self.description or "",
            parameters=self.parameters or self.input_schema or settings,
        )


class Conversation(ABC):
    """A request's body, which knows how to word the reply."""

    not_options: ClassVar[tuple[str, ...]]
    """The keys that are read otherwise. The rest are the prompt's options."""
    unanswered_call: ClassVar[str] = ""
    """The provider's words for a tool call, `{id}`, with no result."""
    orphan_result: ClassVar[str] = ""
    """Its words for a result with no call."""

    def __init__(self, body: Json, headers: Mapping[str, str]) -> None:
        self.body = body
        self.headers = headers
        self.model = need(body, "model", str)
        self.stream = maybe(body, "stream", bool)
        self.path = ""
        """It tells apart the services that share a protocol."""
        self.is_replayed = False
        """A recorded reply goes as it came."""

    @property
    def signs(self) -> bool:
        """Whether reasoning with no signature gets the fake's."""
        return not self.is_replayed

    def prompt(self, remembered: Remembered) -> Prompt:
        """A ValueError says why the request has the wrong shape."""
        messages, tools = self.history(remembered), tuple(self.tools())
        return Prompt(messages=messages, tools=tools, options=FrozenDict(self.options()))

    def tools(self) -> Iterable[Tool]:
        return (ToolDefinition.model_validate(each).tool() for each in objects(self.body, "tools"))

    def options(self) -> Json:
        return without(self.body, "model", "stream", "stream_options", "tools", *self.not_options)

    def tool_choice(self) -> Any:
        """As OpenAI or Anthropic would spell it."""
        return self.body.get("tool_choice")

    def faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        """Why this provider would reject the request, beyond what every fake model checks."""
        yield from no_messages(prompt)

    def wording_of(self, explanation: str) -> str:
        """The provider's words for a broken tool pair, which the fake model itself finds."""
        found = re.search(r"(result of )?tool call '([^']*)'", explanation)
        words = self.orphan_result if found and found[1] else self.unanswered_call
        return words.format(id=found[2]) if found else ""

    def to_remember(self, number: int, prompt: Prompt, response: Response) -> Remembered:
        return {}

    def answer(self, number: int, response: Response) -> Answer:
        return json_answer(self.whole(number, response))

    def streamed_answer(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Answer:
        return server_sent_events(self.events(number, response, chunks))

    @property
    def host(self) -> str:
        return self.headers.get("host", "")

    @property
    def is_for_the_original(self) -> bool:
        """Other companies' servers speak OpenAI's and Anthropic's protocols, by rules of theirs."""
        return not is_a_compatible_server(self.host)

    @abstractmethod
    def history(self, remembered: Remembered) -> tuple[Message, ...]: ...

    @abstractmethod
    def whole(self, number: int, response: Response) -> Json: ...

    @abstractmethod
    def events(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[Json]:
        """Reads each chunk only when its event is asked for."""


class Embeddings(ABC):
    """A request for vectors."""

    model: str
    texts: list[str]
    dimensions: int

    @abstractmethod
    def __init__(self, body: Json) -> None:
        """A ValueError says why the body is wrong."""

    @abstractmethod
    def whole(self, vectors: list[list[float]], tokens: list[int]) -> Json: ...


class Pieces:
    """Deals a reply's chunks out to the blocks that a protocol makes of it, in their order."""

    def __init__(self, response: Response, chunks: Iterator[Chunk]) -> None:
        self._calls = iter(response.tool_calls)
        self._chunks = chunks
        self._rest = ""

    def of(self, whole: str) -> Iterator[str]:
        """The pieces that spell the next text or reasoning."""
        left = len(whole)
        while left:
            while not self._rest:
                chunk = next(self._chunks)
                arguments = "".join(each.arguments for each in chunk.tool_calls)
                self._rest = chunk.text or chunk.reasoning or arguments
            piece, self._rest = self._rest[:left], self._rest[left:]
            left -= len(piece)
            yield piece

    def of_next_call(self) -> Iterator[str]:
        """The pieces that spell its arguments."""
        return self.of(arguments_text(next(self._calls)))

    def of_next_input(self) -> Iterator[str]:
        """As Claude spells them: a call with no arguments has one empty piece."""
        whole = arguments_text(next(self._calls))
        pieces = self.of(whole)
        return pieces if whole != "{}" else ("" for _ in list(pieces)[:1])

    def finish(self) -> None:
        """A reply that is to break off after its last piece does so here."""
        list(self._chunks)


def no_messages(prompt: Prompt) -> Iterator[Fault]:
    if not prompt.messages:
        yield Fault("it has no messages")


def unknown_choice(chosen: object, prompt: Prompt, wording: str = "") -> Iterator[Fault]:
    """A provider's own block in a message may define one more tool."""
    in_blocks = labels_in(part for each in prompt.messages for part in each.parts)
    if chosen and chosen not in [*(tool.name for tool in prompt.tools), *in_blocks]:
        yield Fault(f"tool_choice names {chosen!r}, which is not among its tools", wording)


def out_of_range(options: Json, **ranges: tuple[float, float]) -> Iterator[Fault]:
    for name, (low, high) in ranges.items():
        value = options.get(name)
        if value is not None and not (isinstance(value, int | float) and low <= value <= high):
            allowed = f"{low} or more" if high == float("inf") else f"from {low} to {high}"
            yield Fault(f"{name} is {value!r}, and must be {allowed}", f"Invalid '{name}'.")


def bad_tool_name(
    name: str, longest: int, wording: str, code: str | None = None
) -> Iterator[Fault]:
    if not re.fullmatch(f"[A-Za-z0-9_-]{{1,{longest}}}", name):
        explanation = f"tool name {name!r} is not 1 to {longest} ASCII letters, digits, '_' or '-'"
        yield Fault(explanation, wording, code)


def split_results(has_results: Iterable[bool], wording: str) -> Iterator[Fault]:
    """`has_results` says of each message whether it holds the results of tool calls."""
    for number, pair in enumerate(pairwise(has_results), 1):
        if all(pair):
            yield Fault(
                f"messages {number} and {number + 1} both hold tool results; put all the results "
                "of one reply's calls in one message",
                wording,
            )


def repeated_tool_names(names: Iterable[str], wording: str) -> Iterator[Fault]:
    """The `wording` may have the `{name}`."""
    for name in repeated(names):
        yield Fault(f"two tools are called {name!r}", wording.format(name=name))


def repeated(names: Iterable[T]) -> list[T]:
    return [name for name, times in Counter(names).items() if times > 1]


def vector_size(owner: Json, key: str, usual: int) -> int:
    size = usual if owner.get(key) is None else need(owner, key, int)
    if not 1 <= size <= 8192:
        raise ValueError(f"{key!r} must be from 1 to 8192, not {size}")
    return size
