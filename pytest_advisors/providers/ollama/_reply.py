"""Ollama's messages, which have one shape in a request, a reply and a stream."""

from collections.abc import Iterable, Iterator

from pytest_advisors.providers._content import inline_media, stand_in_id
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import as_kind, maybe, need, objects, picked
from pytest_advisors.providers._reader import Reader
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._parts import Part, Reasoning, ToolCall
from pytest_advisors.values._requests import Response


def parts_in(message: Json, calls_before: int = 0) -> Iterator[Part]:
    yield Reasoning(maybe(message, "thinking", str))
    yield maybe(message, "content", str)
    for image in maybe(message, "images", list):
        yield inline_media("", as_kind(image, "images", str))
    for place, call in enumerate(objects(message, "tool_calls"), calls_before):
        function = need(call, "function", dict)
        name, arguments = need(function, "name", str), maybe(function, "arguments", dict)
        call_id = maybe(call, "id", str) or stand_in_id(name, place)
        yield ToolCall(id=call_id, name=name, arguments=arguments)


def write_message(text: str = "", reasoning: str = "", calls: Iterable[ToolCall] = ()) -> Json:
    written = [
        {"function": {"index": place, "name": call.name, "arguments": dict(call.arguments)}}
        | ({} if call.id == stand_in_id(call.name, place) else {"id": call.id})
        for place, call in enumerate(calls)
    ]
    others = picked({"thinking": reasoning, "tool_calls": written}, "thinking", "tool_calls")
    return {"role": "assistant", "content": text, **others}


def write_ending(response: Response) -> Json:
    is_usual = response.finish_reason in ("tool_calls", "refusal")
    ending: Json = {"done": True, "done_reason": "stop" if is_usual else response.finish_reason}
    if usage := response.usage:
        ending |= {"prompt_eval_count": usage.prompt_tokens, "eval_count": usage.completion_tokens}
    return ending


class OllamaReader(Reader):
    def read_whole(self, body: Json) -> Iterator[Chunk]:
        self._raise_if_error(body)
        need(body, "done", bool)
        return self.read(body)

    def read(self, event: Json) -> Iterator[Chunk]:
        self._raise_if_error(event)
        message = maybe(event, "message", dict) or event | {"content": event.get("response")}
        yield from self._chunks(parts_in(message, len(self._calls)))
        self.finished |= bool(event.get("done"))
        if event.get("done_reason") != "stop":
            self.finish_reason = event.get("done_reason")
        if picked(event, "prompt_eval_count", "eval_count"):
            read, written = maybe(event, "prompt_eval_count", int), maybe(event, "eval_count", int)
            self.usage = Usage(prompt_tokens=read, completion_tokens=written)
