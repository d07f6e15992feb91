"""A Converse reply: how the fake writes one, and how a real one is read."""

import json
from collections.abc import Iterator

from pytest_advisors.providers._content import opaque
from pytest_advisors.providers._errors import read_error
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, objects, picked, without
from pytest_advisors.providers._protocol import Pieces
from pytest_advisors.providers._reader import Reader
from pytest_advisors.providers.anthropic._reply import FINISH_REASONS, STOP_REASONS
from pytest_advisors.providers.bedrock._blocks import (
    HOSTED,
    PROVIDER,
    parts_in,
    thought_in,
    write_blocks,
)
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._parts import Reasoning
from pytest_advisors.values._requests import Response

EXCEPTIONS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    500: "InternalServerException",
    503: "ServiceUnavailableException",
}
STATUSES = {name: status for status, name in EXCEPTIONS.items()} | {
    "ModelStreamErrorException": 424
}
# Converse has Anthropic's names, and one of its own.
_STOP_REASONS = STOP_REASONS | dict.fromkeys(("content_filter", "refusal"), "content_filtered")
_FINISH_REASONS = FINISH_REASONS | {"content_filtered": "content_filter"}


def write_reply(response: Response, signs: bool) -> Json:
    usage, reason = response.usage or Usage(), str(response.finish_reason)
    counts = {
        "inputTokens": usage.prompt_tokens - usage.cached_tokens,
        "outputTokens": usage.completion_tokens,
        "totalTokens": usage.total_tokens,
        "cacheReadInputTokens": usage.cached_tokens or None,
    }
    content = write_blocks(response.message.parts, signs)
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": _STOP_REASONS.get(reason, reason),
        "usage": without(counts),
        "metrics": {"latencyMs": 0},
    }


def write_events(final: Json, pieces: Pieces) -> Iterator[Json]:
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(final["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        for kind in picked(block, "toolUse", "toolResult"):
            start = {kind: without(block[kind], "input", "content")}
            yield {"contentBlockStart": place | {"start": start}}
        for delta in _deltas(block, pieces):
            yield {"contentBlockDelta": place | {"delta": delta}}
        yield {"contentBlockStop": place}
    pieces.finish()
    yield {"messageStop": picked(final, "stopReason")}
    yield {"metadata": picked(final, "usage", "metrics")}


def _deltas(block: Json, pieces: Pieces) -> Iterator[Json]:
    if "text" in block:
        yield from ({"text": piece} for piece in pieces.of(block["text"]))
    elif thought := thought_in(block):
        yield from ({"reasoningContent": {"text": piece}} for piece in pieces.of(thought["text"]))
        if signed := picked(thought, "signature"):
            yield {"reasoningContent": signed}
    elif use := block.get("toolUse"):
        is_hosted = use.get("type") == HOSTED
        given = [json.dumps(use["input"])] if is_hosted else pieces.of_next_call()
        yield from ({"toolUse": {"input": piece}} for piece in given)
    elif cited := block.get("citationsContent"):
        for each in cited["content"]:
            yield from _deltas(each, pieces)
        yield from ({"citation": each} for each in cited.get("citations", ()))
    else:
        yield {"toolResult": block["toolResult"]["content"]} if "toolResult" in block else block


def raise_if_exception(event: Json) -> None:
    """In a stream, an exception is an event whose name starts in lower case."""
    for name, fields in event.items():
        if name.endswith("Exception"):
            named = fields | {"code": name[0].upper() + name[1:]}
            raise read_error(named, None, {}, STATUSES)


class ConverseReader(Reader):
    statuses = STATUSES

    def __init__(self) -> None:
        super().__init__()
        self._block: Json = {}
        """What has come of the open block, less what was passed on at once."""

    def read_whole(self, body: Json) -> Iterator[Chunk]:
        self._note(body)
        message = need(need(body, "output", dict), "message", dict)
        return self._chunks(parts_in(objects(message, "content")))

    def read(self, event: Json) -> Iterator[Chunk]:
        raise_if_exception(event)
        [(name, fields)] = event.items()
        place = fields.get("contentBlockIndex")
        if name == "contentBlockStart":
            self._block = dict(fields["start"])
            if self._is_a_call():
                use = self._block["toolUse"]
                yield self._fragment(place, id=use["toolUseId"], name=use["name"])
        elif name == "contentBlockDelta":
            yield from self._add(place, fields["delta"])
        elif name == "contentBlockStop":
            yield from self._stop()
        else:
            self._note(fields)

    def _is_a_call(self) -> bool:
        return "toolUse" in self._block and self._block["toolUse"].get("type") != HOSTED

    def _add(self, place: int, delta: Json) -> Iterator[Chunk]:
        block, thought = self._block, maybe(delta, "reasoningContent", dict)
        yield from self._chunks([Reasoning(maybe(thought, "text", str)), maybe(delta, "text", str)])
        if self._is_a_call():
            yield self._fragment(place, arguments=delta["toolUse"]["input"])
        elif "toolUse" in delta:
            block["input"] = block.get("input", "") + delta["toolUse"]["input"]
        elif "toolResult" in delta:
            block["toolResult"].setdefault("content", []).extend(delta["toolResult"])
        elif "citation" in delta:
            cited = block.setdefault("citationsContent", {"citations": []})
            cited["citations"].append(delta["citation"])
        elif "signature" in thought:
            block["signature"] = block.get("signature", "") + thought["signature"]
        elif "redactedContent" in thought:
            block |= delta

    def _stop(self) -> Iterator[Chunk]:
        block = {} if self._is_a_call() else self._block
        self._block = {}
        if "toolUse" in block:
            block["toolUse"]["input"] = json.loads(block.pop("input", "") or "{}")
        return self._chunks(opaque(PROVIDER, block))

    def _note(self, fields: Json) -> None:
        if reason := fields.get("stopReason"):
            self.finish_reason = _FINISH_REASONS.get(reason, reason)
        counts = maybe(fields, "usage", dict)
        if any(picked(counts, "inputTokens", "outputTokens", "totalTokens")):
            cached = maybe(counts, "cacheReadInputTokens", int)
            fresh = maybe(counts, "inputTokens", int) + maybe(counts, "cacheWriteInputTokens", int)
            self.usage = Usage(
                prompt_tokens=fresh + cached,
                completion_tokens=maybe(counts, "outputTokens", int),
                total_tokens=maybe(counts, "totalTokens", int),
                cached_tokens=cached,
            )
