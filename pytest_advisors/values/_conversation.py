"""Rules and measures that hold for any list of messages."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, arguments_text, text_of_file
from pytest_advisors.values._requests import Prompt

TokenCounter: TypeAlias = Callable[[str], int]
MediaCounter: TypeAlias = Callable[[Media], int]


def estimate_tokens(text: str) -> int:
    """One token for every four bytes of the `text` in UTF-8: rough, but the same everywhere."""
    return (len(text.encode(errors="replace")) + 3) // 4


def estimate_media_tokens(media: Media) -> int:
    """A round figure, or more for a long text file. The true one depends on the provider."""
    return max(1000, estimate_tokens(text_of_file(media)))


def count_tokens(messages: Iterable[Message], counter: TokenCounter = estimate_tokens) -> int:
    tokens = 0
    for message in messages:
        counted = counter(message.text)
        if isinstance(counted, Sequence):
            raise TypeError(
                "counter must give the number of a text's tokens, not a list of them. "
                "Write counter=lambda text: len(encode(text))."
            )
        tokens += counted
        if message.reasoning:
            tokens += counter(message.reasoning)
        for call in message.tool_calls:
            tokens += counter(f"{call.name} {arguments_text(call)}")
    return tokens


def message_tokens(
    message: Message,
    counter: TokenCounter = estimate_tokens,
    media_counter: MediaCounter = estimate_media_tokens,
) -> int:
    """The tokens of its words and of its attachments."""
    return count_tokens([message], counter) + sum(map(media_counter, message.media))


def prompt_tokens(prompt: Prompt, counter: TokenCounter = estimate_tokens) -> int:
    """Those of its words, text files and tool definitions."""
    tokens = count_tokens(prompt.messages, counter)
    for message in prompt.messages:
        for media in message.media:
            tokens += counter(text_of_file(media))
    for tool in prompt.tools:
        tokens += counter(json.dumps([tool.name, tool.description, tool.parameters], default=str))
    return tokens


def tokens_with_media(
    prompt: Prompt,
    counter: TokenCounter = estimate_tokens,
    media_counter: MediaCounter = estimate_media_tokens,
) -> int:
    media = (each for message in prompt.messages for each in message.media)
    unread = (each for each in media if not text_of_file(each))
    return prompt_tokens(prompt, counter) + sum(map(media_counter, unread))


def broken_tool_pair(messages: Sequence[Message]) -> str | None:
    """The first tool call or result that has lost its partner. Providers reject both."""
    waiting: dict[str | None, str] = {}
    for number, message in enumerate(messages, 1):
        if message.role == "tool":
            if not waiting.pop(message.tool_call_id, None):
                return (
                    f"message {number} is the result of tool call {message.tool_call_id!r}, "
                    "but no such call comes just before it"
                )
        elif waiting:
            break
        elif message.tool_calls:
            waiting = {
                call.id: f"tool call {call.id!r} ({call.name}) in message {number} has no result"
                for call in message.tool_calls
            }
            if len(waiting) < len(message.tool_calls):
                return f"two tool calls in message {number} have the same id"
    return next(iter(waiting.values()), None)
