"""Applies a user's redactor to all the text in a turn."""

from collections.abc import Callable
from typing import Any, TypeAlias

from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, Opaque, Part, Reasoning, ToolCall
from pytest_advisors.values._value import frozen_copy

__tracebackhide__ = True

Redact: TypeAlias = Callable[[str], str]


def redacted(turn: list[Message], redact: Redact) -> list[Message]:
    """If there is anything to redact in what the model saw, the providers' own blocks go too.

    They may hold it encrypted, and a provider refuses them once what they sign has been edited.
    """
    # Without them, words that a citation had parted are read together.
    plain = [
        _with_parts(each, [p for p in each.parts if not isinstance(p, Opaque)]) for each in turn
    ]
    cleaned = [_with_parts(each, [_part(p, redact) for p in each.parts]) for each in plain]
    blocks = [part.block for each in turn for part in each.parts if isinstance(part, Opaque)]
    is_clean = cleaned == plain and _value(blocks, redact) == blocks
    return [
        each.model_copy(update={"metadata": frozen_copy(_value(each.metadata, redact))})
        for each in (turn if is_clean else cleaned)
    ]


def _with_parts(message: Message, parts: list[Part]) -> Message:
    return message.model_copy(update={"parts": parts})


def _part(part: Part, redact: Redact) -> Any:
    if isinstance(part, ToolCall):
        arguments, unparsed = _value([part.arguments, part.unparsed], redact)
        return ToolCall(part.id, part.name, arguments, unparsed)
    if isinstance(part, Reasoning):
        return Reasoning(redact(part.text))
    if isinstance(part, Media):
        return part._with(name=_value(part.name, redact))
    return _value(part, redact)


def _value(value: Any, redact: Redact) -> Any:
    if isinstance(value, dict):
        return {key: _value(each, redact) for key, each in value.items()}
    if isinstance(value, list | tuple):
        items = [_value(each, redact) for each in value]
        return items if isinstance(value, list) else tuple(items)
    return redact(value) if isinstance(value, str) and value else value
