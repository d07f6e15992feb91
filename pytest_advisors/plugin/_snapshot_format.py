"""What a prompt snapshot holds, in each version of the format."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from pytest_advisors.values._masks import Mask, masked
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import transcript

__tracebackhide__ = True

Prompts = Prompt | Sequence[Prompt]

VERSION = 2
VERSION_LINE = f"# prompt snapshot, version {VERSION}\n"
_ANY_VERSION_LINE = re.compile(r"# prompt snapshot, version (\d+)\n")


def version_of(stored: str) -> int:
    """Version 1 has no version line."""
    line = _ANY_VERSION_LINE.match(stored)
    return int(line[1]) if line else 1


def snapshot_text(prompts: Prompts, masks: Sequence[Mask]) -> str:
    return VERSION_LINE + masked(transcript(prompts), masks)


def version_1_text(prompts: Prompts, masks: Sequence[Mask], stored: str) -> str:
    """The prompts as version 1 shows them: the reading that equals `stored`, or else the first."""
    readings = [masked(text, masks) for text in _version_1_readings(prompts)]
    return stored if stored in readings else readings[0]


def _version_1_readings(prompts: Prompts) -> Iterator[str]:
    """Version 1 has one text for a message, and how its blocks were joined depends on the SDK."""
    for joint, assistants_joint, keep_hidden in product(("", "\n"), ("", "\n"), (True, False)):

        def reduced(prompt: Prompt) -> Prompt:
            messages = [
                _reduced(each, assistants_joint if each.role == "assistant" else joint)  # noqa: B023
                for each in prompt.messages
                if keep_hidden or not _is_hidden(each)  # noqa: B023
            ]
            return prompt._with(messages=tuple(messages))

        yield transcript(
            reduced(prompts) if isinstance(prompts, Prompt) else list(map(reduced, prompts))
        )


def _reduced(message: Message, joint: str) -> Message:
    return Message(
        role=message.role,
        text=joint.join(part for part in message.parts if isinstance(part, str)),
        media=[media._with(name="") for media in message.media],
        tool_calls=message.tool_calls,
        tool_call_id=message.tool_call_id,
    )


def _is_hidden(message: Message) -> bool:
    """Whether it is a turn of nothing but reasoning and a provider's own blocks."""
    shown = message.text or message.media or message.tool_calls
    return message.role == "assistant" and bool(message.parts) and not shown
