"""Applies a user's redactor to all the text in a message."""

from collections.abc import Callable
from typing import Any

from pytest_advisors.values._messages import Message

__tracebackhide__ = True


def redacted(message: Message, redact: Callable[[str], str]) -> Message:
    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(clean, value))
        return redact(value) if isinstance(value, str) and value else value

    fields = message.model_dump()
    for name in ("text", "metadata"):
        fields[name] = clean(fields[name])
    for call in fields["tool_calls"]:
        call.update(arguments=clean(call["arguments"]), unparsed=clean(call["unparsed"]))
    return Message.model_validate(fields)
