"""Anthropic's Messages."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from pytest_advisors.providers._content import (
    Content,
    Part,
    as_parts,
    message_of,
    parts_in,
    with_calls_gathered,
)
from pytest_advisors.providers._http import Json, frame
from pytest_advisors.providers._protocol import Conversation, Remembered, pieces_of
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._parts import ToolCall, arguments_text
from pytest_advisors.values._requests import Prompt, Response

STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


class _Block(Part):
    """Those of other types, such as thinking, are no part of a Prompt."""

    id: str = ""
    name: str = ""
    input: Json = Field(default_factory=dict)
    tool_use_id: str = ""
    is_error: bool | None = None


class _Turn(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: Annotated[list[_Block], BeforeValidator(as_parts)]

    def messages(self) -> Iterator[Message]:
        """In the order of the blocks, so that text ahead of a result parts it from its call."""
        for are_results, group in groupby(self.content, lambda block: block.type == "tool_result"):
            blocks = list(group)
            if are_results:
                for block in blocks:
                    parts, marks = (
                        parts_in(block.content),
                        {"is_error": True} if block.is_error else {},
                    )
                    yield message_of("tool", parts, tool_call_id=block.tool_use_id, metadata=marks)
            else:
                calls = calls_in(blocks)
                yield message_of(self.role, blocks, tool_calls=calls)


class MessagesRequest(Conversation):
    messages: list[_Turn]
    system: Content

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        system = [Message.system(part.text) for part in self.system if part.text]
        return with_calls_gathered(system + [m for turn in self.messages for m in turn.messages()])

    def faults(self, prompt: Prompt) -> Iterator[str]:
        yield from super().faults(prompt)
        if "max_tokens" not in prompt.options:
            yield "max_tokens is required"
        for number, turn in enumerate(self.messages, 1):
            prefill = number == len(self.messages) and turn.role == "assistant"
            empty = any(block.type == "text" and not block.text for block in turn.content)
            if (empty or not turn.content) and not prefill:
                yield f"message {number} is empty, or has an empty text block"
        ids = Counter(call.id for message in prompt.messages for call in message.tool_calls)
        yield from (f"the tool_use id {each!r} is used twice" for each in ids if ids[each] > 1)

    def whole(self, number: int, response: Response) -> Json:
        usage, reason = response.usage or Usage(), str(response.finish_reason)
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": blocks_of(response.message),
            "stop_reason": {**STOP_REASONS, "content_filter": "refusal"}.get(reason, reason),
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "output_tokens": usage.completion_tokens,
            },
        }

    def frames(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[bytes]:
        final = self.whole(number, response)
        usage = final["usage"] | {"output_tokens": 0}
        opening: Json = {"content": [], "stop_reason": None, "usage": usage}
        yield frame({"type": "message_start", "message": final | opening})
        calls = iter(response.tool_calls)
        for index, block in enumerate(final["content"]):
            empty: Json
            if block["type"] == "text":
                empty, kind, key, whole = {"text": ""}, "text_delta", "text", response.text
            else:
                empty, kind, key = {"input": {}}, "input_json_delta", "partial_json"
                whole = arguments_text(next(calls))
            start = {"type": "content_block_start", "content_block": block | empty}
            yield frame(start | {"index": index})
            for piece in pieces_of(whole, chunks):
                delta = {"type": kind, key: piece}
                yield frame({"type": "content_block_delta", "index": index, "delta": delta})
            yield frame({"type": "content_block_stop", "index": index})
        list(chunks)  # A reply that is to break off after its last piece does so here.
        ending = {"stop_reason": final["stop_reason"], "stop_sequence": None}
        yield frame({"type": "message_delta", "delta": ending, "usage": final["usage"]})
        yield frame({"type": "message_stop"})


def calls_in(blocks: Iterable[Any]) -> list[ToolCall]:
    uses = (block for block in blocks if block.type == "tool_use")
    return [ToolCall(id=use.id, name=use.name, arguments=use.input) for use in uses]


def blocks_of(message: Message) -> list[Json]:
    text = [{"type": "text", "text": message.text}] if message.text else []
    return text + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": dict(call.arguments)}
        for call in message.tool_calls
    ]
