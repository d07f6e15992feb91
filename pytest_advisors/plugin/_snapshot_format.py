"""What a prompt snapshot holds, in each version of the format."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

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
    choices = product(("", "\n"), ("", "\n"), (False, True))
    readings = [masked(_Reading(*each).transcript(prompts), masks) for each in choices]
    return stored if stored in readings else readings[0]


class _Reading(NamedTuple):
    """Version 1 shows less of a prompt, in ways that depend on the SDK that sent it."""

    joint: str
    """What stands between a message's texts, which version 1 shows as one."""
    assistants_joint: str
    as_responses: bool
    """Of OpenAI's Responses, it shows no custom tool's call and no turn that is only reasoning."""

    def transcript(self, prompts: Prompts) -> str:
        if isinstance(prompts, Prompt):
            return transcript(self._prompt(prompts))
        return transcript(list(map(self._prompt, prompts)))

    def _prompt(self, prompt: Prompt) -> Prompt:
        hidden = _custom_calls(prompt) if self.as_responses else set()
        messages = []
        for message in prompt.messages:
            joint = self.assistants_joint if message.role == "assistant" else self.joint
            shown = Message(
                role=message.role,
                text=joint.join(part for part in message.parts if isinstance(part, str)),
                media=[media._with(name="") for media in message.media],
                tool_calls=[call for call in message.tool_calls if call.id not in hidden],
                tool_call_id=message.tool_call_id,
            )
            emptied = message.role == "assistant" and message.parts and not shown.parts
            if not (self.as_responses and emptied) and message.tool_call_id not in hidden:
                messages.append(shown)
        return prompt._with(messages=tuple(messages))


def _custom_calls(prompt: Prompt) -> set[str]:
    """The ids of calls that give plain text to a tool with no schema."""
    functions = {tool.name for tool in prompt.tools if "properties" in tool.parameters}
    calls = (call for message in prompt.messages for call in message.tool_calls)
    return {c.id for c in calls if list(c.arguments) == ["input"] and c.name not in functions}
