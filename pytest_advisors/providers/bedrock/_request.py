"""A Converse request, and the rules that Bedrock rejects one by."""

import re
from collections.abc import Iterator
from itertools import groupby
from math import inf
from typing import Any

from pytest_advisors.providers._content import message_of, with_calls_gathered
from pytest_advisors.providers._framing import amazon_events
from pytest_advisors.providers._http import Answer, Json
from pytest_advisors.providers._json import (
    mapping,
    maybe,
    need,
    objects,
    one_of,
    read_each,
    without,
)
from pytest_advisors.providers._protocol import (
    Conversation,
    Fault,
    Pieces,
    Remembered,
    bad_tool_name,
    out_of_range,
    repeated_tool_names,
    split_results,
)
from pytest_advisors.providers._signatures import is_altered
from pytest_advisors.providers.anthropic._rules import (
    altered_thinking,
    cache_faults,
    dropped_thinking,
    thinking_faults,
    thinking_to_remember,
)
from pytest_advisors.providers.bedrock._blocks import HOSTED, parts_in, thought_in
from pytest_advisors.providers.bedrock._reply import write_events, write_reply
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._tool import Tool

_MAY_BE_CLAUDE = re.compile("anthropic|claude|^arn:")
_DOCUMENT_NAME = re.compile(r"(?:[^\W_]|[-()\[\]]|\s(?!\s))+")


class ConverseRequest(Conversation):
    not_options = ("messages", "system", "inferenceConfig", "toolConfig")
    unanswered_call = "Expected toolResult blocks for the following Ids: {id}."
    orphan_result = (
        "The number of toolResult blocks exceeds the number of toolUse blocks of previous turn."
    )

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        system = (message_of("system", parts_in([each])) for each in objects(self.body, "system"))
        turns = read_each("messages", objects(self.body, "messages"), _messages)
        return with_calls_gathered([*(each for each in system if each.parts), *turns])

    def tools(self) -> Iterator[Tool]:
        for entry in objects(self._tool_config, "tools"):
            if "systemTool" in entry:
                yield Tool(name=need(need(entry, "systemTool", dict), "name", str), parameters={})
            elif "cachePoint" not in entry:
                spec = need(entry, "toolSpec", dict)
                yield Tool(
                    name=need(spec, "name", str),
                    description=maybe(spec, "description", str),
                    parameters=need(need(spec, "inputSchema", dict), "json", dict),
                )

    @property
    def _tool_config(self) -> Json:
        return maybe(self.body, "toolConfig", dict)

    def options(self) -> Json:
        settings = without(maybe(self.body, "inferenceConfig", dict))
        return super().options() | settings | without(self._tool_config, "tools")

    def tool_choice(self) -> Any:
        choice = mapping(self._tool_config.get("toolChoice"))
        return "any" if "any" in choice else choice.get("tool")

    def faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        turns = objects(self.body, "messages")
        words = "A conversation must start with a user message."
        if not turns and ":prompt/" not in self.model:  # A managed prompt has its own.
            yield Fault("it has no messages", words)
        if turns and turns[0]["role"] == "assistant" and not _MAY_BE_CLAUDE.search(self.model):
            yield Fault("its first message is the assistant's, which only Claude takes", words)
        if turns and turns[0]["role"] == "system":
            yield Fault("its first message has the role 'system'; pass that as system=", words)
        if any(block.get("text") == "" for block in objects(self.body, "system")):
            words = "Member must have length greater than or equal to 1."
            yield Fault("its system text is empty; leave the block out", words)
        yield from out_of_range(prompt.options, maxTokens=(1, inf), temperature=(0, 1), topP=(0, 1))
        names = [tool.name for tool in prompt.tools]
        called = (call.name for each in prompt.messages for call in each.tool_calls)
        for name in (*names, *called):
            words = "Member must satisfy regular expression pattern: [a-zA-Z0-9_-]+."
            yield from bad_tool_name(name, 64, words)
        yield from repeated_tool_names(names, "The tool {name} is already defined.")
        if any(each.tool_calls for each in prompt.messages) and not self._tool_config:
            yield Fault(
                "its history has tool calls, and it offers no tools",
                "The toolConfig field must be defined when using toolUse and toolResult content "
                "blocks.",
            )
        is_claude = "claude" in self.model  # A bare ARN may be a model that signs nothing.
        for index, turn in enumerate(turns):
            yield from _turn_faults(index, objects(turn, "content"), is_claude)
        yield from split_results(map(_has_results, turns), "Expected toolResult blocks.")
        marked = [*objects(self.body, "system"), *objects(self._tool_config, "tools")]
        marked += [block for turn in turns for block in objects(turn, "content")]
        yield from cache_faults(sum("cachePoint" in block for block in marked))
        own = mapping(self.body.get("additionalModelRequestFields"))
        own = {"thinking": own.get("reasoning_config"), **own}  # Bedrock's own name for it.
        yield from dropped_thinking(own.get("thinking"), prompt, remembered)
        if _MAY_BE_CLAUDE.search(self.model):
            yield from thinking_faults(self._settings_for_claude(prompt) | own, {})

    def _settings_for_claude(self, prompt: Prompt) -> Json:
        """Bedrock hands them on, and Claude's own rules then apply."""
        return {
            "max_tokens": prompt.options.get("maxTokens", inf),
            "temperature": prompt.options.get("temperature"),
            "tool_choice": {"type": "any" if self.tool_choice() else "auto"},
        }

    def to_remember(self, number: int, prompt: Prompt, response: Response) -> Remembered:
        return thinking_to_remember(prompt, response.message)

    def whole(self, number: int, response: Response) -> Json:
        return write_reply(response, self.signs)

    def events(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[Json]:
        return write_events(self.whole(number, response), Pieces(response, chunks))

    def streamed_answer(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Answer:
        return amazon_events(self.events(number, response, chunks))


def _messages(turn: Json) -> Iterator[Message]:
    role, blocks = one_of(turn, "role", "user", "assistant", "system"), objects(turn, "content")
    # A hosted tool's result is in the assistant's own message, beside its call.
    uses = [maybe(block, "toolUse", dict) for block in blocks]
    has_own = role == "assistant" and any(use.get("type") == HOSTED for use in uses)
    for are_results, run in groupby(blocks, lambda block: "toolResult" in block and not has_own):
        if are_results:
            yield from (_result(need(block, "toolResult", dict)) for block in run)
        elif (message := message_of(role, parts_in(run))).parts:
            yield message


def _has_results(turn: Json) -> bool:
    return turn["role"] == "user" and any("toolResult" in each for each in objects(turn, "content"))


def _result(result: Json) -> Message:
    return message_of(
        "tool",
        parts_in(objects(result, "content")),
        tool_call_id=need(result, "toolUseId", str),
        is_error=result.get("status") == "error",
    )


def _turn_faults(index: int, blocks: list[Json], is_claude: bool) -> Iterator[Fault]:
    name, place = f"message {index + 1}", f"messages.{index}"
    if not blocks:
        words = f"The content field in the Message object at {place} is empty."
        yield Fault(f"{name} is empty", words)
    for number, block in enumerate(blocks):
        if block.get("text") == "":
            words = (
                f"The text field in the ContentBlock object at {place}.content.{number} is blank."
            )
            yield Fault(f"{name} has an empty text block", words)
        thought = thought_in(block)
        is_unsigned = thought and is_claude and not thought.get("signature")
        if is_unsigned or (thought and is_altered(thought["text"], thought.get("signature"))):
            yield altered_thinking(name, place)
        for each in (block, *objects(mapping(block.get("toolResult")), "content")):
            title = mapping(each.get("document")).get("name")
            if title and not _DOCUMENT_NAME.fullmatch(title):
                yield Fault(
                    f"{name} has a document called {title!r}; leave out the dot and other signs",
                    "The document file name can only contain alphanumeric characters, whitespace "
                    "characters, hyphens, parentheses, and square brackets.",
                )
