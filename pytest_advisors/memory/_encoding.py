"""A message as stored JSON. Every later release must read what this writes."""

import base64
import json
from typing import Any

from pytest_advisors.values._errors import StoreError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._storing import require_known_version, stored_json

__tracebackhide__ = True

VERSION = 1


def encode(message: Message, *, with_text: bool = True) -> str:
    fields = message.model_dump(exclude_defaults=True, exclude={"metadata"})
    if message.metadata:
        fields["metadata"] = message.metadata
    for media in fields.get("media", ()):
        if "data" in media:
            media["data"] = base64.b64encode(media["data"]).decode()
    if not with_text:
        fields.pop("text", None)
    return stored_json({"version": VERSION, **fields}, f"this {message.role} message")


def decode(stored: str | bytes, **defaults: Any) -> Message:
    try:
        fields = json.loads(stored)
        require_known_version("A stored message", fields.pop("version", None), VERSION)
        for media in fields.get("media", ()):
            if "data" in media:
                media["data"] = base64.b64decode(media["data"])
        return Message.model_validate(defaults | fields)
    except (AttributeError, TypeError, ValueError) as error:
        raise StoreError(f"A stored message is damaged: {error}") from error
