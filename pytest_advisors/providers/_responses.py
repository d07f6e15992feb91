"""OpenAI's Responses."""

from collections.abc import Iterator
from itertools import count
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from pytest_advisors.providers._content import Content, message_of, with_calls_gathered
from pytest_advisors.providers._http import Json, frame
from pytest_advisors.providers._protocol import CREATED, OpenAIConversation, Remembered, pieces_of
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import arguments_text, read_tool_call
from pytest_advisors.values._requests import Prompt, Response

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class _Item(BaseModel):
    """An input item. Those of other types, such as reasoning, are no part of a Prompt."""

    type: str = "message"
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Content
    output: Content
    call_id: str = ""
    name: str = ""
    arguments: Any = ""

    def messages(self, remembered: Remembered) -> tuple[Message, ...]:
        if self.type == "function_call":
            call = read_tool_call(self.call_id, self.name, str(self.arguments))
            return (Message.assistant(tool_calls=[call]),)
        if self.type == "function_call_output":
            return (message_of("tool", self.output, tool_call_id=self.call_id),)
        if self.type == "message" and self.role:
            return (message_of("system" if self.role == "developer" else self.role, self.content),)
        if self.type in ("message", "item_reference"):
            return _recalled(remembered, self.id)
        return ()


def _as_items(value: Any) -> Any:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


def _recalled(remembered: Remembered, wanted: str | None) -> tuple[Message, ...]:
    if wanted is None:
        raise ValueError("an input message needs a role")
    if wanted not in remembered:
        raise ValueError(f"it refers to {wanted!r}, and no stored response or item has that id")
    return remembered[wanted]


class ResponsesRequest(OpenAIConversation):
    input: Annotated[list[_Item], BeforeValidator(_as_items)] = Field(default_factory=list)
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        earlier = self.previous_response_id
        return (
            *([Message.system(self.instructions)] if self.instructions else ()),
            *(_recalled(remembered, earlier) if earlier else ()),
            *with_calls_gathered(m for item in self.input for m in item.messages(remembered)),
        )

    def faults(self, prompt: Prompt) -> Iterator[str]:
        yield from super().faults(prompt)
        if "conversation" in prompt.options:
            yield "this fake keeps no conversation objects; use previous_response_id"

    def to_remember(self, number: int, prompt: Prompt, response: Response) -> Remembered:
        if self.store is False:
            return {}
        # Instructions hold for their own request only.
        history = prompt.messages[1:] if self.instructions else prompt.messages
        return {
            f"resp_{number}": (*history, response.message),
            **{
                item["id"]: _Item.model_validate(item).messages({})
                for item in _output(number, response)
            },
        }

    def whole(self, number: int, response: Response) -> Json:
        body = self._opening(number) | {"status": "completed", "output": _output(number, response)}
        if reason := _INCOMPLETE.get(str(response.finish_reason)):
            body |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        if usage := response.usage:
            body["usage"] = {
                "input_tokens": usage.prompt_tokens,
                "output_tokens": usage.completion_tokens,
                "total_tokens": usage.total_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            }
        return body

    def frames(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[bytes]:
        sequence = count()
        for name, fields in self._events(number, response, chunks):
            yield frame({"type": f"response.{name}", "sequence_number": next(sequence), **fields})

    def _events(
        self, number: int, response: Response, chunks: Iterator[Chunk]
    ) -> Iterator[tuple[str, Json]]:
        final = self.whole(number, response)
        yield "created", {"response": self._opening(number)}
        yield "in_progress", {"response": self._opening(number)}
        for index, item in enumerate(final["output"]):
            place = {"output_index": index}
            events = _text_events if item["type"] == "message" else _call_events
            empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
            yield "output_item.added", place | {"item": item | empty | {"status": "in_progress"}}
            for name, fields in events(item, chunks):
                yield name, place | {"item_id": item["id"]} | fields
            yield "output_item.done", place | {"item": item}
        list(chunks)  # A reply that is to break off after its last piece does so here.
        yield final["status"], {"response": final}

    def _opening(self, number: int) -> Json:
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": CREATED,
            "model": self.model,
            "status": "in_progress",
            "output": [],
            "previous_response_id": self.previous_response_id,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }


def _output(number: int, response: Response) -> list[Json]:
    part: Json = {"type": "output_text", "text": response.text, "annotations": []}
    if response.finish_reason == "refusal":
        part = {"type": "refusal", "refusal": response.text}
    text = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}
    calls = [
        {
            "type": "function_call",
            "id": f"fc_{number}_{index}",
            "call_id": call.id,
            "name": call.name,
            "arguments": arguments_text(call),
        }
        for index, call in enumerate(response.tool_calls)
    ]
    items: list[Any] = [text, *calls] if response.text or not calls else calls
    return [item | {"status": "completed"} for item in items]


def _text_events(item: Json, chunks: Iterator[Chunk]) -> Iterator[tuple[str, Json]]:
    [part] = item["content"]
    kind, key = part["type"], "text" if "text" in part else "refusal"
    place: Json = {"content_index": 0}
    yield "content_part.added", place | {"part": part | {key: ""}}
    for piece in pieces_of(part[key], chunks):
        yield f"{kind}.delta", place | {"delta": piece, "logprobs": []}
    yield f"{kind}.done", place | {key: part[key], "logprobs": []}
    yield "content_part.done", place | {"part": part}


def _call_events(item: Json, chunks: Iterator[Chunk]) -> Iterator[tuple[str, Json]]:
    for piece in pieces_of(item["arguments"], chunks):
        yield "function_call_arguments.delta", {"delta": piece}
    yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
