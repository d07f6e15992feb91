"""OpenAI's Chat Completions."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from pytest_advisors.providers._content import Content, message_of
from pytest_advisors.providers._http import Json, frame
from pytest_advisors.providers._protocol import CREATED, OpenAIConversation, Remembered
from pytest_advisors.values._chunks import Chunk, ToolCallFragment, closing_chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import read_tool_call
from pytest_advisors.values._requests import Prompt, Response


class _Function(BaseModel):
    name: str
    arguments: str


class _Call(BaseModel):
    id: str
    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None

    def message(self) -> Message:
        message = message_of(
            "system" if self.role == "developer" else self.role,
            self.content,
            tool_call_id=self.tool_call_id,
            tool_calls=[
                read_tool_call(call.id, call.function.name, call.function.arguments)
                for call in self.tool_calls or ()
            ],
        )
        return message.with_text(self.refusal) if self.refusal else message


class ChatCompletion(OpenAIConversation):
    messages: list[_Message]

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        return tuple(each.message() for each in self.messages)

    def faults(self, prompt: Prompt) -> Iterator[str]:
        yield from super().faults(prompt)
        for number, message in enumerate(self.messages, 1):
            if message.tool_calls == []:
                yield f"message {number} has an empty tool_calls array; leave the key out"

    def whole(self, number: int, response: Response) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        if response.text or not response.tool_calls:
            message[_text_key(response)] = response.text
        if response.tool_calls:
            message["tool_calls"] = list(map(_call, closing_chunk(response).tool_calls))
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(response)}
        return self._body(number, "chat.completion", [choice]) | _usage(response)

    def frames(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[bytes]:
        def delta(content: Json, finish_reason: str | None = None) -> bytes:
            choice = {"index": 0, "delta": content, "finish_reason": finish_reason}
            return frame(self._body(number, "chat.completion.chunk", [choice]))

        text_key = _text_key(response)
        yield delta({"role": "assistant", text_key: None if response.tool_calls else ""})
        for chunk in chunks:
            if chunk.text:
                yield delta({text_key: chunk.text})
            for piece in chunk.tool_calls:
                yield delta({"tool_calls": [{"index": piece.index, **_call(piece)}]})
        yield delta({}, _finish_reason(response))
        if response.usage and (self.stream_options or {}).get("include_usage"):
            yield frame(self._body(number, "chat.completion.chunk", []) | _usage(response))
        yield b"data: [DONE]\n\n"

    def _body(self, number: int, kind: str, choices: list[Json]) -> Json:
        return {
            "id": f"chatcmpl-{number}",
            "object": kind,
            "created": CREATED,
            "model": self.model,
            "choices": choices,
        }


def _call(piece: ToolCallFragment) -> Json:
    if not piece.name:
        return {"function": {"arguments": piece.arguments}}
    function = {"name": piece.name, "arguments": piece.arguments}
    return {"id": piece.id, "type": "function", "function": function}


def _text_key(response: Response) -> str:
    return "refusal" if response.finish_reason == "refusal" else "content"


def _finish_reason(response: Response) -> str | None:
    return "stop" if response.finish_reason == "refusal" else response.finish_reason


def _usage(response: Response) -> Json:
    return (
        {
            "usage": response.usage.model_dump(
                include={"prompt_tokens", "completion_tokens", "total_tokens"}
            )
        }
        if response.usage
        else {}
    )
