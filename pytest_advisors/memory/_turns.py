"""Cuts a conversation down at the start of a turn."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pytest_advisors.values._messages import Message


def newest_turns(
    messages: Sequence[Message],
    limit: int | None,
    size: Callable[[Message], int] = lambda message: 1,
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
