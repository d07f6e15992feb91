"""The content of a message: text, or a list of parts, as any of the protocols writes it."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from pytest_advisors.values._data_urls import media_at, media_from_base64
from pytest_advisors.values._messages import Message, Role
from pytest_advisors.values._parts import Media


class _Source(BaseModel):
    """Where an attachment is. Each protocol uses a few of these names."""

    url: str | None = None
    file_url: str | None = None
    file_data: str | None = None
    file_id: str | None = None

    def media(self) -> Media | None:
        address = self.url or self.file_url or self.file_data or self.file_id
        return media_at(address) if address else None


class _Inline(_Source):
    type: str = "base64"
    data: str | None = None
    media_type: str = ""
    format: str = ""
    content: Any = None

    def media(self) -> Media | None:
        if self.data is None:
            return super().media()
        if self.type == "text":
            return Media(mime_type=self.media_type, data=self.data.encode())
        return media_from_base64(self.media_type or f"audio/{self.format}", self.data)


def _as_source(value: Any) -> Any:
    return {"url": value} if isinstance(value, str) else value


def as_parts(value: Any) -> Any:
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    return [] if value is None else value


class Part(_Source):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: Annotated[_Source | None, BeforeValidator(_as_source)] = None
    file: _Source | None = None
    input_audio: _Inline | None = None
    source: Annotated[_Inline | None, BeforeValidator(_as_source)] = None

    content: Any = None

    def words(self) -> str | None:
        """Search results, and some documents, hold parts of their own."""
        held = self.content if self.type == "search_result" else self.source and self.source.content
        if held:
            return message_of("user", parts_in(held)).text
        return self.text or self.refusal

    def media(self) -> Media | None:
        source = self.image_url or self.file or self.input_audio or self.source
        return source.media() if source else super().media()


Content = Annotated[list[Part], BeforeValidator(as_parts), Field(default_factory=list)]
_PARTS: TypeAdapter[list[Part]] = TypeAdapter(Annotated[list[Part], BeforeValidator(as_parts)])


def message_of(role: Role, parts: Iterable[Part], **fields: Any) -> Message:
    texts, media = [], []
    for part in parts:
        if text := part.words():
            texts.append(text)
        elif attachment := part.media():
            media.append(attachment)
    return Message(role=role, text="\n".join(texts), media=tuple(media), **fields)


def parts_in(content: Any) -> list[Part]:
    return _PARTS.validate_python(content)


def with_calls_gathered(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Makes one message of an assistant's turn that came as text and separate tool calls."""
    gathered: list[Message] = []
    for message in messages:
        last = gathered[-1] if gathered else None
        same_turn = last and last.role == message.role == "assistant"
        if last and same_turn and (last.tool_calls or message.tool_calls):
            text = "\n".join(each.text for each in (last, message) if each.text)
            gathered[-1] = Message.assistant(text, last.tool_calls + message.tool_calls)
        else:
            gathered.append(message)
    return tuple(gathered)
