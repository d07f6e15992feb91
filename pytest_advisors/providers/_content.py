"""What the protocols share in making messages of parts."""

import mimetypes
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import BadField, need, objects
from pytest_advisors.values._data_urls import media_at, media_from_base64
from pytest_advisors.values._messages import Message, Role
from pytest_advisors.values._parts import Media, Opaque, Part, ToolCall
from pytest_advisors.values._transcript import brief


def blocks_in(owner: Json, key: str = "content", text_type: str = "text") -> list[Json]:
    """Content is a list of typed blocks, or a string that stands for one."""
    if isinstance(text := owner.get(key), str):
        return [{"type": text_type, "text": text}]
    if not isinstance(text, list | None):
        raise BadField(key, f"must be a string or a list of parts, not {brief(text, 60)}")
    return objects(owner, key)


def message_of(role: Role, parts: Iterable[Part], **fields: Any) -> Message:
    """Each text after the first starts a line, so that `text` does not run them together."""
    spaced: list[Part] = []
    gap = ""
    for part in filter(None, parts):
        if isinstance(part, str):
            part, gap = gap + part, "\n"
        spaced.append(part)
    if len(spaced) == 1 and gap:  # The usual case, which a Message builds sooner.
        return Message(role=role, text=str(spaced[0]), **fields)
    return Message(role=role, parts=spaced, **fields)


def with_calls_gathered(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Makes one message of an assistant's turn that came as reasoning, text and tool calls."""
    gathered: list[Message] = []
    for message in messages:
        last = gathered[-1] if gathered else None
        same_role = last and last.role == message.role == "assistant"
        if last and same_role and (_is_a_piece(last) or _is_a_piece(message)):
            parts = list(message.parts)
            if last.text and message.text:
                parts.insert([type(part) for part in parts].index(str), "\n")
            gathered[-1] = Message(role="assistant", parts=(*last.parts, *parts))
        else:
            gathered.append(message)
    return tuple(gathered)


def _is_a_piece(message: Message) -> bool:
    return bool(message.tool_calls or (message.parts and not message.text))


def opaque(provider: str, block: Json) -> Iterator[Opaque]:
    """The block as a part, unless it is empty."""
    if block:
        yield Opaque(provider=provider, block=block)


def own_block(provider: str, part: Part) -> Json:
    """The part's block if it is this provider's, and otherwise an empty one."""
    return dict(part.block) if isinstance(part, Opaque) and part.provider == provider else {}


def inline_media(mime_type: str, encoded: str, name: str = "") -> Media:
    """Google's SDK writes base64 in the alphabet for URLs."""
    media = media_from_base64(mime_type, encoded.replace("-", "+").replace("_", "/"))
    return media._with(name=name)


def linked_media(owner: Json, *keys: str, name: str = "") -> Media:
    """From the first of `keys` that is there: a URL, a data URL or an uploaded file's id."""
    key = next((each for each in keys if owner.get(each)), keys[0])
    return media_at(need(owner, key, str))._with(name=name)


def mime_type_of(media: Media) -> str:
    """As it was given, or else as its name suggests. "" if neither tells."""
    return media.mime_type or mimetypes.guess_type(media.url or media.name)[0] or ""


def is_uploaded(media: Media) -> bool:
    """Whether its `url` is the id that OpenAI or Anthropic gave a file."""
    return (media.url or "").startswith(("file-", "file_"))


def stand_in_id(name: str, place: int) -> str:
    """For a tool call that came with no id: its name and its place among the message's calls."""
    return f"{name}-{place + 1}"


def call_answered(waiting: list[ToolCall], call_id: str, name: str) -> ToolCall | None:
    """Where ids are optional, a result with none that fits answers the first call of its name."""
    fitting = [c for c in waiting if c.id == call_id] or [c for c in waiting if c.name == name]
    return fitting[0] if fitting else None
