"""What the three conversation protocols have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

from pydantic import BaseModel, ConfigDict

from pytest_advisors.providers._http import (
    Answer,
    Json,
    event_answer,
    json_answer,
    without_credentials,
)
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._tool import TOOL_NAME, Tool
from pytest_advisors.values._value import FrozenDict

# The messages that a later request may refer to, by id.
Remembered: TypeAlias = dict[str, tuple[Message, ...]]

# 2026-01-01, so that answers are the same in every run.
CREATED = 1_767_225_600


class ToolDefinition(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str | None = None
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    input_schema: Json | None = None
    strict: bool | None = None
    function: "ToolDefinition | None" = None

    def tool(self) -> Tool:
        """A tool that the provider hosts has no schema, so its settings stand in for one."""
        if self.function:
            return self.function.tool()
        settings = without_credentials(self.model_extra or {})
        return Tool(
            name=self.type or "" if self.name is None else self.name,
            description=self.description or "",
            parameters=self.parameters or self.input_schema or settings,
        )


class Conversation(BaseModel, ABC):
    """A request's body, which knows how to word the reply. Undeclared keys are model options."""

    model_config = ConfigDict(extra="allow")

    model: str
    stream: bool | None = None
    stream_options: Json | None = None
    tools: list[ToolDefinition] | None = None

    def prompt(self, remembered: Remembered) -> Prompt:
        return Prompt(
            messages=self.history(remembered),
            tools=tuple(each.tool() for each in self.tools or ()),
            options=FrozenDict(
                {k: v for k, v in (self.model_extra or {}).items() if v is not None}
            ),
        )

    def faults(self, prompt: Prompt) -> Iterator[str]:
        """Why this provider would reject the request, beyond what every fake model checks."""
        if not prompt.messages:
            yield "it has no messages"
        for tool in prompt.tools:
            if not TOOL_NAME.fullmatch(tool.name):
                yield f"tool name {tool.name!r} is not 1 to 64 ASCII letters, digits, '_' or '-'"

    def to_remember(self, number: int, prompt: Prompt, response: Response) -> Remembered:
        return {}

    def answer(self, number: int, response: Response) -> Answer:
        return json_answer(self.whole(number, response))

    def streamed_answer(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Answer:
        return event_answer(self.frames(number, response, chunks))

    @abstractmethod
    def history(self, remembered: Remembered) -> tuple[Message, ...]: ...

    @abstractmethod
    def whole(self, number: int, response: Response) -> Json: ...

    @abstractmethod
    def frames(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[bytes]:
        """Reads each chunk only when its frame is asked for."""


class OpenAIConversation(Conversation):
    def faults(self, prompt: Prompt) -> Iterator[str]:
        yield from super().faults(prompt)
        for given, tool in zip(self.tools or (), prompt.tools, strict=True):
            if (given.function or given).strict:
                yield from _strictness_faults(f"tool {tool.name}", tool.parameters)
        text = _mapping(prompt.options.get("text"))
        wanted = _mapping(prompt.options.get("response_format") or text.get("format"))
        shape = _mapping(wanted.get("json_schema")) or wanted
        if shape.get("strict"):
            yield from _strictness_faults("the response format", shape.get("schema"))
        if wanted.get("type") == "json_object" and not any(
            "json" in message.text.lower() for message in prompt.messages
        ):
            yield "it asks for json_object, but no message has the word JSON"


def pieces_of(whole: str, chunks: Iterator[Chunk]) -> Iterator[str]:
    """Takes from a reply's chunks just those that spell its text, or one call's arguments."""
    left = len(whole)
    while left > 0:
        chunk = next(chunks)
        if piece := chunk.text or "".join(each.arguments for each in chunk.tool_calls):
            left -= len(piece)
            yield piece


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _strictness_faults(owner: str, schema: Any) -> Iterator[str]:
    schema = _mapping(schema)
    properties = _mapping(schema.get("properties"))
    if schema.get("type") == "object":
        if schema.get("additionalProperties") is not False:
            yield f"{owner} is strict, so each of its objects needs additionalProperties: false"
        required = schema.get("required")
        for name in properties:
            if not isinstance(required, list) or name not in required:
                yield f"{owner} is strict, so its property {name!r} must be required"
    choices = schema.get("anyOf")
    for inner in (
        *properties.values(),
        *_mapping(schema.get("$defs")).values(),
        *(choices if isinstance(choices, list) else ()),
        *([schema["items"]] if "items" in schema else ()),
    ):
        yield from _strictness_faults(owner, inner)
