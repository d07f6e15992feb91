"""A Chat Completions reply: how the fake writes one, and how a real one is read."""

from collections.abc import Collection, Iterator

from pytest_advisors.providers._content import opaque
from pytest_advisors.providers._framing import DONE
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, objects, without
from pytest_advisors.providers._openai import STATUSES, custom_call, usage_in
from pytest_advisors.providers._reader import Reader
from pytest_advisors.providers.chat._messages import (
    IN_CONTENT,
    OTHER_KEY,
    PROVIDER,
    REASONING_IN,
    USUAL_KEY,
    call_fields,
    content_in,
    message_fields,
    thinking_block,
    write_calls,
)
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._data_urls import url_of
from pytest_advisors.values._parts import Media, Opaque, Reasoning
from pytest_advisors.values._requests import Response

COUNTS = ("prompt_tokens", "completion_tokens")


def write_choice(response: Response, custom: Collection[str], reasoning_key: str) -> Json:
    message: Json = {"role": "assistant", "content": None, "refusal": None}
    if response.text or not response.tool_calls:
        message[_text_key(response)] = response.text
    if response.tool_calls:
        message["tool_calls"] = write_calls(response.message, custom)
    fields, key = _fields(response, reasoning_key)
    if response.message.reasoning:
        message |= _reasoning(key, response.message.reasoning, response.text)
    fields |= _images(response.message.media)
    return {"index": 0, "message": message | fields, "finish_reason": finish_reason(response)}


def write_deltas(
    response: Response, chunks: Iterator[Chunk], custom: Collection[str], reasoning_key: str
) -> Iterator[Json]:
    text_key, calls = _text_key(response), write_calls(response.message, custom)
    fields, key = _fields(response, reasoning_key)
    yield {"role": "assistant", text_key: None if calls else ""}
    for chunk in chunks:
        if chunk.reasoning:
            yield _reasoning(key, chunk.reasoning)
        if chunk.text:
            yield {text_key: chunk.text}
        if chunk.media:
            yield _images(chunk.media)
        for piece in chunk.tool_calls:
            call = calls[piece.index]
            if "function" in call:
                named = call["function"] if piece.name else {}
                function = named | {"arguments": piece.arguments}
                call = (call if piece.name else {}) | {"function": function}
            elif not piece.name:  # A custom tool's input has gone whole, with its name.
                continue
            yield {"tool_calls": [{"index": piece.index, **call}]}
    if fields:
        yield fields


def finish_reason(response: Response) -> str | None:
    return "stop" if response.finish_reason == "refusal" else response.finish_reason


def _text_key(response: Response) -> str:
    return "refusal" if response.finish_reason == "refusal" else "content"


def _fields(response: Response, reasoning_key: str) -> tuple[Json, str]:
    """The message's further fields, and the key for its reasoning."""
    fields = message_fields(response.message)
    return without(fields, REASONING_IN), fields.get(REASONING_IN, reasoning_key)


def _images(media: tuple[Media, ...]) -> Json:
    images = [{"type": "image_url", "image_url": {"url": url_of(each)}} for each in media]
    return {"images": images} if images else {}


def _reasoning(key: str, thought: str, text: str = "") -> Json:
    if key != IN_CONTENT:
        return {key: thought}
    return {
        "content": [thinking_block(thought), *([{"type": "text", "text": text}] if text else ())]
    }


class ChatReader(Reader):
    """A whole message reads as one delta."""

    statuses = STATUSES

    def __init__(self) -> None:
        super().__init__()
        self._refused = False
        self._ids: dict[int | None, str] = {}
        self._customs: dict[str, Json] = {}
        self._call_fields: list[Opaque] = []
        self._fields: Json = {}

    def read_whole(self, body: Json) -> Iterator[Chunk]:
        self._raise_if_error(body)
        choice = body["choices"][0]
        message = need(choice, "message", dict)
        calls = [call | {"index": n} for n, call in enumerate(objects(message, "tool_calls"))]
        delta = message | {"tool_calls": calls}
        return self.read(body | {"choices": [choice | {"index": 0, "delta": delta}]})

    def read(self, event: Json) -> Iterator[Chunk]:
        self.finished |= event is DONE
        self._raise_if_error(event)
        if counts := event.get("usage") or maybe(event, "x_groq", dict).get("usage"):
            self.usage = usage_in(counts, *COUNTS)
        for choice in objects(event, "choices"):
            if not choice.get("index"):
                self._raise_if_error(choice)
                yield from self._read_delta(maybe(choice, "delta", dict))
                self.finish_reason = choice.get("finish_reason") or self.finish_reason

    def end(self) -> Iterator[Chunk]:
        if self._refused and (self.finish_reason or self.finished):
            self.finish_reason = "refusal"
        yield from self._chunks(custom_call(*each) for each in self._customs.items())
        yield from self._chunks([*self._call_fields, *opaque(PROVIDER, self._fields)])
        yield from super().end()

    def _read_delta(self, delta: Json) -> Iterator[Chunk]:
        thought = maybe(delta, USUAL_KEY, str)
        if not thought and (thought := maybe(delta, OTHER_KEY, str)):
            self._fields[REASONING_IN] = OTHER_KEY
        if thought:
            yield Chunk(reasoning=thought)
        parts = [*content_in(delta), *content_in({"content": delta.get("images")})]
        if any(isinstance(part, Reasoning) for part in parts):
            self._fields[REASONING_IN] = IN_CONTENT
        self._refused |= bool(refusal := maybe(delta, "refusal", str))
        yield from self._chunks([*parts, refusal])
        for call in objects(delta, "tool_calls"):
            yield from self._read_call(call)
        for annotation in objects(delta, "annotations"):
            self._fields.setdefault("annotations", []).append(annotation)
        for detail in objects(delta, "reasoning_details"):
            _add_detail(self._fields.setdefault("reasoning_details", []), detail)

    def _read_call(self, call: Json) -> Iterator[Chunk]:
        # Some compatible servers send no index, or always 0. There, a new id starts a new call.
        index = call.get("index")
        call_id = self._ids[index] = call.get("id") or self._ids.get(index, "")
        self._call_fields += call_fields(call_id, call)
        if call.get("type") == "custom" or call_id in self._customs:
            piece = maybe(call, "custom", dict)
            custom = self._customs.setdefault(call_id, {"name": piece.get("name"), "input": ""})
            custom["input"] += maybe(piece, "input", str)
            return
        function = maybe(call, "function", dict)
        name, arguments = function.get("name"), maybe(function, "arguments", str)
        yield self._fragment((index, call_id), id=call.get("id"), name=name, arguments=arguments)


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams an entry of its reasoning in pieces, and wants it back whole."""
    last = details[-1] if details else {}
    if "data" in piece or any(last.get(key) != piece.get(key) for key in ("type", "index")):
        details.append(dict(piece))
        return
    for key, value in piece.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value
