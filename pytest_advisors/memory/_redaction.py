"""Applies a user's redactor to all the text in a message."""

from collections.abc import Callable
from typing import Any

from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Opaque, Part, Reasoning, ToolCall
from pytest_advisors.values._value import frozen_copy

__tracebackhide__ = True


def redacted(message: Message, redact: Callable[[str], str]) -> Message:
    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(clean, value))
        return redact(value) if isinstance(value, str) and value else value

    def cleaned(part: Part) -> Part:
        if isinstance(part, ToolCall):
            return ToolCall(part.id, part.name, clean(part.arguments), clean(part.unparsed))
        if isinstance(part, Reasoning):
            return Reasoning(clean(part.text))
        if isinstance(part, Opaque):
            return Opaque(part.provider, clean(part.block))
        return redact(part) if isinstance(part, str) else part._with(name=clean(part.name))

    parts = list(map(cleaned, message.parts))
    pairs = zip(message.parts, parts, strict=True)
    if any(isinstance(old, Opaque | Reasoning) and old != new for old, new in pairs):
        # A provider refuses its own blocks once they, or the reasoning that they sign, are edited.
        parts = [part for part in parts if not isinstance(part, Opaque)]
    return message.model_copy(
        update={"parts": parts, "metadata": frozen_copy(clean(message.metadata))}
    )
