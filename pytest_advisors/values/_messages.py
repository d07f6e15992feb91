"""Messages and their parts."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import model_validator

from pytest_advisors.values._value import EMPTY, FrozenDict, ReadOnly, Record, Value

Role = Literal["system", "user", "assistant", "tool"]


class Media(Value):
    """An image or other attachment: its bytes, or its address."""

    mime_type: str = ""
    data: bytes | None = None
    url: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.url is None):
            raise ValueError("give Media either data= or url=")
        return self


class ToolCall(Record):
    """A model's request to run a tool. `unparsed` keeps arguments that were not a JSON object."""

    id: str
    name: str
    arguments: ReadOnly = EMPTY
    unparsed: str | None = None


def read_tool_call(call_id: str, name: str, arguments: str) -> ToolCall:
    try:
        return ToolCall(id=call_id, name=name, arguments=json.loads(arguments.strip() or "{}"))
    except (ValueError, RecursionError):
        return ToolCall(id=call_id, name=name, unparsed=arguments)


def arguments_text(call: ToolCall) -> str:
    return call.unparsed or json.dumps(call.arguments, ensure_ascii=False, default=str)


class Message(Value):
    """One message of a conversation. A model sees everything in it but `metadata`."""

    role: Role
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    media: tuple[Media, ...] = ()
    metadata: ReadOnly = EMPTY

    @classmethod
    def system(cls, text: str) -> Self:
        return cls(role="system", text=text)

    @classmethod
    def user(
        cls, text: str, *, media: Iterable[Media] = (), metadata: Mapping[str, Any] = EMPTY
    ) -> Self:
        return cls(role="user", text=text, media=tuple(media), metadata=FrozenDict(metadata))

    @classmethod
    def assistant(cls, text: str = "", tool_calls: Iterable[ToolCall] = ()) -> Self:
        return cls(role="assistant", text=text, tool_calls=tuple(tool_calls))

    @classmethod
    def tool(cls, call_id: str, text: str) -> Self:
        return cls(role="tool", text=text, tool_call_id=call_id)

    def with_text(self, text: str) -> Self:
        __tracebackhide__ = True
        if not isinstance(text, str):
            raise TypeError(f"A message's text must be a str, not {type(text).__name__}.")
        return self._with(text=text)


def as_messages(given: Iterable[Message] | Message) -> tuple[Message, ...]:
    __tracebackhide__ = True
    many = isinstance(given, Iterable) and not isinstance(given, Message | str)
    messages: tuple[Any, ...] = tuple(given) if many else (given,)
    for message in messages:
        if not isinstance(message, Message):
            raise TypeError(f"Expected a Message, such as Message.user('Hi'); got {message!r}.")
    return messages


class Usage(Record):
    """Tokens spent. `total_tokens` defaults to the sum of the other two."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0

    def model_post_init(self, context: Any) -> None:
        if not self.total_tokens:
            self.__dict__["total_tokens"] = self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> Self:
        if not isinstance(other, Usage):
            return NotImplemented
        return self._with(
            **{name: count + getattr(other, name, 0) for name, count in self.__dict__.items()}
        )
