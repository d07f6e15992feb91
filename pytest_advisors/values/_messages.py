"""Messages, and the tokens that they cost."""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field

from pytest_advisors.values._parts import (
    Media,
    Part,
    Reasoning,
    ToolCall,
    argument_texts,
    is_usual,
    labels_in,
    merged,
    reasoning_of,
    replaced,
    text_of,
    text_of_file,
)
from pytest_advisors.values._searching import is_found
from pytest_advisors.values._value import EMPTY, Copied, FrozenDict, Record, Value, if_set

Role = Literal["system", "user", "assistant", "tool"]


class Message(Value):
    """One message of a conversation. A model sees everything in it but `metadata`.

    It is an ordered list of `parts`: text (a str), Media, Reasoning, ToolCall and Opaque. `text`,
    `reasoning`, `media` and `tool_calls` each show the parts of one kind. Give either, or both:
    then the four replace the parts of their kind.

    `role` is "system", "user", "assistant" or "tool". A tool's result names its call in
    `tool_call_id`, and has `is_error` if it reports a failure.
    """

    role: Role
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    media: tuple[Media, ...] = ()
    metadata: Copied = EMPTY
    reasoning: str = if_set("")
    is_error: bool = if_set(False)
    parts: tuple[Part, ...] = Field(default=(), exclude_if=is_usual)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            role: Role,
            text: str = "",
            tool_calls: Iterable[ToolCall] = (),
            tool_call_id: str | None = None,
            media: Iterable[Media] = (),
            metadata: Mapping[str, Any] = EMPTY,
            reasoning: str = "",
            is_error: bool = False,
            parts: Iterable[Part] = (),
        ) -> None: ...

    def model_post_init(self, context: Any) -> None:
        if self.parts or self.reasoning:
            self._reconcile(self.model_fields_set)
        else:
            text = (self.text,) if self.text else ()
            self.__dict__["parts"] = (*text, *self.media, *self.tool_calls)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy, `deep` or not, with the fields in `update` changed, and its parts to match."""
        copy = super().model_copy(update=update, deep=deep)
        copy._reconcile(update or ())
        return copy

    def _reconcile(self, given: Collection[str]) -> None:
        """Puts the views that were given into the parts, then reads all of them from the parts."""
        parts = merged(self.parts)
        for name, shown in _views(parts).items():
            if name in given and getattr(self, name) != shown:
                parts = replaced(parts, *self._as_parts(name))
        views = _views(parts)
        self.__dict__.update(views, parts=parts)
        self.model_fields_set.update(name for name, shown in views.items() if shown)

    def _as_parts(self, view: str) -> tuple[type, Iterable[Part]]:
        kinds: dict[str, tuple[type, Iterable[Part]]] = {
            "reasoning": (Reasoning, [Reasoning(self.reasoning)]),
            "text": (str, [self.text]),
            "media": (Media, self.media),
            "tool_calls": (ToolCall, self.tool_calls),
        }
        return kinds[view]

    @classmethod
    def system(cls, text: str) -> Self:
        """Instructions for the model, with this `text`."""
        return cls(role="system", text=text)

    @classmethod
    def user(
        cls, text: str, *, media: Iterable[Media] = (), metadata: Mapping[str, Any] = EMPTY
    ) -> Self:
        """The user's `text`, with attachments in `media`, and `metadata` that no model sees."""
        return cls(role="user", text=text, media=tuple(media), metadata=FrozenDict(metadata))

    @classmethod
    def assistant(cls, text: str = "", tool_calls: Iterable[ToolCall] = ()) -> Self:
        """The model's `text`, and the `tool_calls` that it asks for."""
        return cls(role="assistant", text=text, tool_calls=tuple(tool_calls))

    @classmethod
    def tool(cls, call_id: str, text: str, *, is_error: bool = False) -> Self:
        """The result of the tool call `call_id`. With `is_error`, the `text` says what failed."""
        return cls(role="tool", text=text, tool_call_id=call_id, is_error=is_error)

    def with_text(self, text: str) -> Self:
        """A copy with this `text` in the place of its own, and its other parts as they are."""
        __tracebackhide__ = True
        if not isinstance(text, str):
            raise TypeError(f"A message's text must be a str, not {type(text).__name__}.")
        if self.parts in ((), (self.text,)):
            return self._with(text=text, parts=(text,) if text else ())
        return self.model_copy(update={"text": text})

    def __contains__(self, text: object) -> bool:
        return is_found(text, *said_in(self), beside=labels_in(self.parts))


def said_in(message: Message) -> list[str]:
    arguments = (text for call in message.tool_calls for text in argument_texts(call))
    return [message.text, message.reasoning, *arguments, *map(text_of_file, message.media)]


def _views(parts: tuple[Part, ...]) -> dict[str, Any]:
    return {
        "reasoning": reasoning_of(parts),
        "text": text_of(parts),
        "media": tuple(part for part in parts if isinstance(part, Media)),
        "tool_calls": tuple(part for part in parts if isinstance(part, ToolCall)),
    }


def as_messages(given: Iterable[Message] | Message) -> tuple[Message, ...]:
    __tracebackhide__ = True
    many = isinstance(given, Iterable) and not isinstance(given, Message | str)
    messages: tuple[Any, ...] = tuple(given) if many else (given,)
    for message in messages:
        if not isinstance(message, Message):
            raise TypeError(f"Expected a Message, such as Message.user('Hi'); got {message!r}.")
    return messages


class Usage(Record, kw_only=False):
    """Tokens spent.

    Attributes:
        prompt_tokens: What the model read.
        completion_tokens: What it wrote.
        total_tokens: By default the sum of those two.
        cached_tokens: The part of the prompt that came from the provider's cache.
        reasoning_tokens: The part of the completion that went on reasoning.
    """

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = if_set(0)
    reasoning_tokens: int = if_set(0)

    def model_post_init(self, context: Any) -> None:
        if not self.total_tokens:
            self.__dict__["total_tokens"] = self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> Self:
        if not isinstance(other, Usage):
            return NotImplemented
        return self._with(
            **{name: count + getattr(other, name, 0) for name, count in self.__dict__.items()}
        )
