"""Ollama's requests: a chat, a prompt to complete, and embeddings."""

from collections.abc import Iterator, Mapping

from pytest_advisors.providers._content import call_answered, message_of
from pytest_advisors.providers._framing import json_lines
from pytest_advisors.providers._http import Answer, Json
from pytest_advisors.providers._json import (
    as_kind,
    maybe,
    need,
    objects,
    one_of,
    picked,
    read_each,
    without,
)
from pytest_advisors.providers._protocol import (
    CREATED_AT,
    Conversation,
    Embeddings,
    Remembered,
    vector_size,
)
from pytest_advisors.providers.ollama._reply import parts_in, write_ending, write_message
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._requests import Response


class OllamaRequest(Conversation):
    not_options = ("messages", "prompt", "system", "images", "options", "keep_alive")

    def __init__(self, body: Json, headers: Mapping[str, str]) -> None:
        super().__init__({"stream": True} | without(body), headers)
        self._is_chat = "prompt" not in self.body

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        sent = objects(self.body, "messages")
        if not self._is_chat:
            system = [{"role": "system", "content": self.body.get("system")}]
            question = {
                "role": "user",
                "content": self.body["prompt"],
                **picked(self.body, "images"),
            }
            sent = [*(system if self.body.get("system") else ()), question]
        waiting: list[ToolCall] = []
        return tuple(read_each("messages", sent, lambda each: [_message(each, waiting)]))

    def options(self) -> Json:
        return super().options() | without(maybe(self.body, "options", dict))

    def whole(self, number: int, response: Response) -> Json:
        message = write_message(response.text, response.message.reasoning, response.tool_calls)
        return self._event(message) | write_ending(response)

    def events(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[Json]:
        for chunk in chunks:
            if chunk.text or chunk.reasoning:
                yield self._event(write_message(chunk.text, chunk.reasoning))
        if response.tool_calls:
            yield self._event(write_message(calls=response.tool_calls))
        yield self._event(write_message()) | write_ending(response)

    def streamed_answer(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Answer:
        return json_lines(self.events(number, response, chunks))

    def _event(self, message: Json) -> Json:
        said: Json = {"message": message}
        if not self._is_chat:
            said = {"response": message["content"], **picked(message, "thinking")}
        return {"model": self.model, "created_at": CREATED_AT, **said, "done": False}


def _message(sent: Json, waiting: list[ToolCall]) -> Message:
    """A result with no id or name answers the first call that is `waiting`."""
    role = one_of(sent, "role", "user", "assistant", "system", "tool")
    if role != "tool":
        message = message_of(role, parts_in(sent))
        waiting[:] = message.tool_calls
        return message
    call_id, name = maybe(sent, "tool_call_id", str), maybe(sent, "tool_name", str)
    if call := call_answered(waiting, call_id, name) or next(iter(waiting), None):
        waiting.remove(call)
    return message_of(role, parts_in(sent), tool_call_id=call.id if call else call_id or name)


class OllamaEmbeddings(Embeddings):
    def __init__(self, body: Json) -> None:
        self.model = need(body, "model", str)
        self._is_old = "older" in body
        given = body.get("prompt" if self._is_old else "input") or []
        many = given if isinstance(given, list) else [given]
        self.texts = [as_kind(each, "input", str) for each in many]
        self.dimensions = vector_size(body, "dimensions", 768)

    def whole(self, vectors: list[list[float]], tokens: list[int]) -> Json:
        if self._is_old:
            return {"embedding": vectors[0] if vectors else []}
        return {"model": self.model, "embeddings": vectors, "prompt_eval_count": sum(tokens)}
