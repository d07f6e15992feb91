"""A message as stored JSON. Every later release must read what this writes."""

import json
from typing import Any

from pytest_advisors.values._errors import StoreError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, Part, media_as_json, media_from_json
from pytest_advisors.values._storing import require_known_version, stored_json

__tracebackhide__ = True

VERSION = 2
"""Version 2 lists a message's parts. A message that needs no list is still written as version 1,
so that old and new workers can share a store while they are upgraded."""
_IN_PARTS = {"text", "reasoning", "media", "tool_calls"}


def encode(message: Message, *, with_text: bool = True) -> str:
    fields = message.model_dump(exclude_defaults=True, exclude={"metadata"})
    if message.metadata:
        fields["metadata"] = message.metadata
    is_new = fields.keys() & {"parts", "reasoning", "is_error"} or any(
        m.name for m in message.media
    )
    if is_new:
        fields = {name: value for name, value in fields.items() if name not in _IN_PARTS}
        fields["parts"] = list(map(_part_as_json, message.parts))
    elif message.media:
        fields["media"] = list(map(media_as_json, message.media))
    if not with_text:
        fields.pop("text", None)
    version = VERSION if is_new else 1
    return stored_json({"version": version, **fields}, f"this {message.role} message")


def decode(stored: str | bytes, **defaults: Any) -> Message:
    try:
        fields = json.loads(stored)
        if (version := fields.pop("version", None)) != 1:
            require_known_version("A stored message", version, VERSION)
        if "media" in fields:
            fields["media"] = list(map(media_from_json, fields["media"]))
        if "parts" in fields:
            fields["parts"] = list(map(_part_from_json, fields["parts"]))
            defaults.pop("text", None)
        return Message.model_validate(defaults | fields)
    except (AttributeError, TypeError, ValueError) as error:
        raise StoreError(f"A stored message is damaged: {error}") from error


def _part_as_json(part: Part) -> object:
    if isinstance(part, Media):
        return {"media": media_as_json(part)}
    return part if isinstance(part, str) else part.model_dump(exclude_defaults=True)


def _part_from_json(part: Any) -> object:
    return media_from_json(part["media"]) if isinstance(part, dict) and "media" in part else part
