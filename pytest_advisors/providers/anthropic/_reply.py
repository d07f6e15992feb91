"""A Messages reply: how the fake writes one, and how a real one is read."""

import json
from collections.abc import Iterator
from contextlib import suppress

from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, objects, without
from pytest_advisors.providers._protocol import Pieces
from pytest_advisors.providers._reader import Reader
from pytest_advisors.providers._signatures import signature_of
from pytest_advisors.providers.anthropic._blocks import further_fields, parts_in, write_blocks
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._parts import Media, Reasoning
from pytest_advisors.values._requests import Response

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
FINISH_REASONS = {
    **{theirs: ours for ours, theirs in STOP_REASONS.items()},
    "stop_sequence": "stop",
    "model_context_window_exceeded": "length",
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def write_message(number: int, model: str, response: Response, signs: bool) -> Json:
    usage, reason = response.usage or Usage(), str(response.finish_reason)
    blocks = write_blocks(part for part in response.message.parts if not isinstance(part, Media))
    for block in blocks:
        if block["type"] == "thinking":
            block.setdefault("signature", signature_of(block["thinking"]) if signs else "")
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": {**STOP_REASONS, "content_filter": "refusal"}.get(reason, reason),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.prompt_tokens - usage.cached_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.completion_tokens,
            "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
        },
    }


def write_events(final: Json, pieces: Pieces) -> Iterator[Json]:
    usage = without(final["usage"], "output_tokens_details") | {"output_tokens": 0}
    opening: Json = {"content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": final | opening}
    for index, block in enumerate(final["content"]):
        empty: Json = {"text": "", "thinking": "", "signature": "", "input": {}, "citations": []}
        start = block | {key: empty[key] for key in block if key in empty}
        is_streamed = block["type"] in ("text", "thinking", "tool_use")
        start = start if is_streamed else block
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in _deltas(block, pieces):
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    pieces.finish()
    ending = {"stop_reason": final["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": final["usage"]}
    yield {"type": "message_stop"}


def _deltas(block: Json, pieces: Pieces) -> Iterator[Json]:
    kind = block["type"]
    if kind == "tool_use":
        for piece in pieces.of_next_input():
            yield {"type": "input_json_delta", "partial_json": piece}
    elif kind in ("text", "thinking"):
        for citation in block.get("citations", ()):
            yield {"type": "citations_delta", "citation": citation}
        yield from ({"type": f"{kind}_delta", kind: piece} for piece in pieces.of(block[kind]))
        if "signature" in block:
            yield {"type": "signature_delta", "signature": block["signature"]}


class MessagesReader(Reader):
    statuses = {name: status for status, name in ERROR_TYPES.items()}

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._counts: Json = {}

    def read_whole(self, body: Json) -> Iterator[Chunk]:
        self._raise_if_error(body)
        need(body, "content", list)
        self._note(body, body)
        return self._chunks(parts_in(objects(body, "content")))

    def read(self, event: Json) -> Iterator[Chunk]:
        self._raise_if_error(event)
        kind = event.get("type")
        if kind == "message_start":
            self._note({}, event["message"])
        elif kind == "message_delta":
            self._note(event["delta"], event)
        elif kind == "content_block_start":
            yield from self._start(event["index"], dict(event["content_block"]))
        elif kind == "content_block_delta":
            yield from self._add(event["index"], event["delta"])
        elif kind == "content_block_stop" and event["index"] in self._blocks:
            yield from self._stop(event["index"], self._blocks.pop(event["index"]))
        self.finished |= kind == "message_stop"

    def _start(self, index: int, block: Json) -> Iterator[Chunk]:
        self._blocks[index] = block
        if block["type"] == "tool_use":
            yield self._fragment(index, id=block["id"], name=block["name"])
        elif block["type"] in ("text", "thinking"):
            thought = Reasoning(maybe(block, "thinking", str))
            yield from self._chunks([thought, maybe(block, "text", str)])

    def _add(self, index: int, delta: Json) -> Iterator[Chunk]:
        block = self._blocks.setdefault(index, {"type": "text"})
        for key, value in without(delta, "type").items():
            if key == "citation":
                block["citations"] = [*maybe(block, "citations", list), value]
            else:
                block[key] = maybe(block, key, str) + value if isinstance(value, str) else value
        if block["type"] == "tool_use":
            yield self._fragment(index, arguments=maybe(delta, "partial_json", str))
        thought = Reasoning(maybe(delta, "thinking", str))
        yield from self._chunks([thought, maybe(delta, "text", str)])

    def _stop(self, index: int, block: Json) -> Iterator[Chunk]:
        arguments = block.pop("partial_json", "")
        if block["type"] == "tool_use" and block.get("input") and not arguments:
            yield self._fragment(index, arguments=json.dumps(block["input"]))
        if block["type"] in ("text", "thinking", "tool_use"):
            yield from self._chunks(further_fields(block))
            return
        with suppress(ValueError):  # A hosted tool's input may be cut short, or have come whole.
            block["input"] = json.loads(arguments)
        yield from self._chunks(parts_in([block]))

    def _note(self, ending: Json, counted: Json) -> None:
        """Counts are running totals, and an event may leave some out."""
        if reason := ending.get("stop_reason"):
            self.finish_reason = FINISH_REASONS.get(reason, reason)
        counts = self._counts = self._counts | without(maybe(counted, "usage", dict))
        usage = Usage(
            prompt_tokens=sum(counts.get(name, 0) for name in _INPUT_COUNTS),
            completion_tokens=counts.get("output_tokens", 0),
            cached_tokens=counts.get("cache_read_input_tokens", 0),
            reasoning_tokens=counts.get("output_tokens_details", {}).get("thinking_tokens") or 0,
        )
        self.usage = usage if usage.total_tokens else None
