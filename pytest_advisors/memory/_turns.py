"""Cuts a conversation down, a whole turn at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TypeAlias

from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import last_user_index

Size: TypeAlias = Callable[[Message], int]


def one_each(message: Message) -> int:
    return 1


def newest_turns(
    messages: Sequence[Message], limit: int | None, size: Size = one_each
) -> list[Message]:
    """Drops the oldest messages to fit, then on to a user message. System messages stay."""
    if limit is None:
        return list(messages)
    sizes = [size(message) for message in messages]
    excess = sum(sizes) - limit
    if excess <= 0:
        return list(messages)
    kept = []
    for index, message in enumerate(messages):
        if message.role == "system":
            kept.append(message)
        elif excess > 0 or message.role != "user":
            excess -= sizes[index]
        else:
            return [*kept, *messages[index:]]
    return kept


def fitting_turns(
    messages: Sequence[Message], limit: int | None, size: Size = one_each
) -> list[Message]:
    """The newest turns that fit. One that would not fit even alone pushes no other out."""
    if limit is None:
        return list(messages)
    numbered = list(
        zip(accumulate(each.role == "user" for each in messages), messages, strict=True)
    )
    room, turn_sizes = limit, [0] * (len(messages) + 1)
    for turn, message in numbered:
        if message.role == "system":
            room -= size(message)
        else:
            turn_sizes[turn] += size(message)
    possible = [
        each for turn, each in numbered if each.role == "system" or turn_sizes[turn] <= room
    ]
    return newest_turns(possible, limit, size)


def unfinished_turn(messages: Sequence[Message]) -> list[Message]:
    """The last turn if it still waits for its answer, or else nothing."""
    dialogue = [each for each in messages if each.role != "system"]
    start = last_user_index(dialogue)
    if start is None or (dialogue[-1].role == "assistant" and not dialogue[-1].tool_calls):
        return []
    return dialogue[start:]


def is_empty_reply(message: Message) -> bool:
    """Whether it is a reply with nothing in it for a reader. Providers refuse one as history."""
    return message.role == "assistant" and not (
        message.text.strip() or message.media or message.tool_calls
    )


def without_orphans(messages: Iterable[Message]) -> Iterator[Message]:
    """Drops the tool results whose call is gone."""
    called: set[str | None] = set()
    for message in messages:
        if message.role == "tool":
            if message.tool_call_id not in called:
                continue
        elif message.role != "system":
            called = {call.id for call in message.tool_calls}
        yield message
