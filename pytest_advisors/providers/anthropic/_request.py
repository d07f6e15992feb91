"""A Messages request."""

from collections.abc import Iterator
from itertools import groupby
from typing import ClassVar

from pytest_advisors.providers._content import blocks_in, message_of, with_calls_gathered
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, objects, one_of, read_each
from pytest_advisors.providers._protocol import Conversation, Fault, Pieces, Remembered
from pytest_advisors.providers.anthropic._blocks import parts_in
from pytest_advisors.providers.anthropic._reply import write_events, write_message
from pytest_advisors.providers.anthropic._rules import (
    dropped_thinking,
    own_faults,
    thinking_to_remember,
)
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Prompt, Response


class MessagesRequest(Conversation):
    not_options: ClassVar[tuple[str, ...]] = ("messages", "system")
    unanswered_call = (
        "`tool_use` ids were found without `tool_result` blocks immediately after: {id}."
    )
    orphan_result = "unexpected `tool_use_id` found in `tool_result` blocks: {id}."

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        need(self.body, "messages", list)
        system = read_each("system", blocks_in(self.body, "system"), _instructions)
        turns = read_each("messages", objects(self.body, "messages"), _messages)
        return with_calls_gathered([*system, *turns])

    def faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        if not self.body["messages"]:
            yield Fault("it has no messages", "messages: at least one message is required.")
        if self.is_for_the_original:
            yield from own_faults(self.body, self.headers, prompt)
            yield from dropped_thinking(self.body.get("thinking"), prompt, remembered)

    def to_remember(self, number: int, prompt: Prompt, response: Response) -> Remembered:
        return thinking_to_remember(prompt, response.message)

    def whole(self, number: int, response: Response) -> Json:
        return write_message(number, self.model, response, self.signs)

    def events(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[Json]:
        return write_events(self.whole(number, response), Pieces(response, chunks))


def _instructions(block: Json) -> Iterator[Message]:
    if (message := message_of("system", parts_in([block]))).parts:
        yield message


def _messages(turn: Json) -> Iterator[Message]:
    """In the order of the blocks, so that text ahead of a result parts it from its call."""
    role = one_of(turn, "role", "user", "assistant", "system")
    for are_results, blocks in groupby(blocks_in(turn), lambda b: b.get("type") == "tool_result"):
        if are_results:
            yield from map(_result, blocks)
        else:
            yield message_of(role, parts_in(blocks))


def _result(block: Json) -> Message:
    failed = maybe(block, "is_error", bool)
    return message_of(
        "tool",
        parts_in(blocks_in(block)),
        tool_call_id=need(block, "tool_use_id", str),
        is_error=failed,
        metadata={"is_error": True} if failed else {},
    )
