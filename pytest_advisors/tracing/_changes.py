"""Says in a few lines how one request, or one response, differs from another."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_advisors.values._documents import Document
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._tool import Tool
from pytest_advisors.values._transcript import brief, clip

_MESSAGES_SHOWN = 4


def request_changes(old: Request, new: Request) -> list[str]:
    if old is new:
        return []
    return [
        *_message_changes(old.prompt.messages, new.prompt.messages),
        *_tool_changes(old.prompt.tools, new.prompt.tools),
        *_mapping_changes("option", old.prompt.options, new.prompt.options),
        *_mapping_changes("context", old.context, new.context),
    ]


def response_changes(old: Response, new: Response) -> list[str]:
    changes = list(_mapping_changes("context", old.context, new.context))
    if old.message != new.message:
        edit = _unseen_edit(old.message, new.message)
        changes.insert(0, f"~ reply {edit or f'{brief(old.message)} → {brief(new.message)}'}")
    return changes


def _tool_changes(old: Sequence[Tool], new: Sequence[Tool]) -> Iterator[str]:
    for sign, these, others in (("-", old, new), ("+", new, old)):
        if names := [tool.name for tool in these if tool not in others]:
            yield f"{sign} tools on offer: {clip(', '.join(names), 120)}"


def _message_changes(old: Sequence[Message], new: Sequence[Message]) -> Iterator[str]:
    # Advisors edit in one or two places, so matching both ends is enough, and linear.
    shared = min(len(old), len(new))
    tail = next((n for n in range(shared) if old[-1 - n] != new[-1 - n]), shared)
    head = next((n for n in range(shared - tail) if old[n] != new[n]), shared - tail)
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    if [each.role for each in removed] == [each.role for each in added]:
        lines = [_edit(was, now) for was, now in zip(removed, added, strict=True) if was != now]
    else:
        before, after = set(removed), set(added)
        lines = [f"- {each.role} {brief(each)}" for each in removed if each not in after]
        lines += [f"+ {each.role} {brief(each)}" for each in added if each not in before]
        lines = lines or [f"~ messages are now {brief([each.role for each in new])}"]
    if len(lines) > _MESSAGES_SHOWN + 1:
        half = _MESSAGES_SHOWN // 2
        lines[half:-half] = [f"… {len(lines) - _MESSAGES_SHOWN} more messages"]
    yield from lines


def _edit(old: Message, new: Message) -> str:
    if old.text and old.text != new.text and new.text.startswith(old.text):
        return f"~ {new.role} text gains {brief(new.text[len(old.text) :], 120)}"
    return f"~ {new.role} {_unseen_edit(old, new) or f'{brief(old)} → {brief(new, 120)}'}"


def _unseen_edit(old: Message, new: Message) -> str | None:
    """The change, if it is not in the text or tool calls that `brief` shows of a message."""
    if (old.text, old.tool_calls) == (new.text, new.tool_calls):
        for (name, was), (_, now) in zip(old, new, strict=True):
            if was != now:
                return f"{name} {brief(was)} → {brief(now)}"
    return None


def _mapping_changes(noun: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key, value in new.items():
        if key not in old:
            yield f"+ {noun} {key} = {_shown(value)}"
        elif not same(old[key], value):
            yield f"~ {noun} {key} {_shown(old[key])} → {_shown(value)}"
    yield from (f"- {noun} {key}" for key in old if key not in new)


def same(one: object, other: object) -> bool:
    """Equality for context values, which may be arrays whose == gives no single answer."""
    if {type(one), type(other)} in ({bool, int}, {bool, float}):
        return False  # Python takes 1 for True.
    try:
        return one is other or bool(one == other)
    except (TypeError, ValueError, RuntimeError):
        return False


def _shown(value: object) -> str:
    if isinstance(value, list) and value and all(isinstance(each, Document) for each in value):
        return f"documents {brief([each.id for each in value])}"
    return brief(value)
