"""A Responses reply: how the fake streams one, and how a real one is read."""

from collections.abc import Iterator

from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, objects
from pytest_advisors.providers._openai import STATUSES, usage_in
from pytest_advisors.providers._protocol import Pieces
from pytest_advisors.providers._reader import Reader
from pytest_advisors.providers.responses._items import BETWEEN_SUMMARIES, parts_in
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._parts import Reasoning

COUNTS = ("input_tokens", "output_tokens")
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}

_UNFILLED: dict[str, Json] = {
    "message": {"content": []},
    "reasoning": {"summary": []},
    "function_call": {"arguments": ""},
    "custom_tool_call": {"input": ""},
}


def item_events(items: list[Json], pieces: Pieces) -> Iterator[tuple[str, Json]]:
    for index, item in enumerate(items):
        place, unfilled = {"output_index": index}, _UNFILLED.get(item["type"])
        opening = item | unfilled | {"status": "in_progress"} if unfilled else item
        yield "output_item.added", place | {"item": opening}
        for name, fields in _filling(item, pieces):
            yield name, place | {"item_id": item["id"]} | fields
        yield "output_item.done", place | {"item": item}
    pieces.finish()


def _filling(item: Json, pieces: Pieces) -> Iterator[tuple[str, Json]]:
    if item["type"] == "message":
        [part] = item["content"]
        place: Json = {"content_index": 0, "logprobs": []}
        yield from _part_events("content_part", part["type"], part, place, pieces)
    elif item["type"] == "reasoning":
        names = "reasoning_summary_part", "reasoning_summary_text"
        for part in item["summary"]:
            yield from _part_events(*names, part, {"summary_index": 0}, pieces)
    elif item["type"] == "function_call":
        for piece in pieces.of_next_call():
            yield "function_call_arguments.delta", {"delta": piece}
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    elif item["type"] == "custom_tool_call":
        list(pieces.of_next_call())  # They spell JSON, and its input is text.
        yield "custom_tool_call_input.delta", {"delta": item["input"]}
        yield "custom_tool_call_input.done", {"input": item["input"]}


def _part_events(
    holder: str, kind: str, part: Json, place: Json, pieces: Pieces
) -> Iterator[tuple[str, Json]]:
    key = "text" if "text" in part else "refusal"
    yield f"{holder}.added", place | {"part": part | {key: ""}}
    for piece in pieces.of(part[key]):
        yield f"{kind}.delta", place | {"delta": piece}
    yield f"{kind}.done", place | {key: part[key]}
    yield f"{holder}.done", place | {"part": part}


class ResponsesReader(Reader):
    """Text and reasoning are read as they come, and the rest of an item when it is done."""

    statuses = STATUSES

    def __init__(self) -> None:
        super().__init__()
        self._refused = False
        self._streamed: dict[int, str] = {}
        """The kind of delta that each item's words came in."""
        self._done: set[int] = set()

    def read_whole(self, body: Json) -> Iterator[Chunk]:
        self._raise_if_error(body)
        need(body, "output", list)
        for index, item in enumerate(objects(body, "output")):
            yield from self._read_item(index, item)
        self.finished = True
        if counts := maybe(body, "usage", dict):
            self.usage = usage_in(counts, *COUNTS)
        reason = maybe(body, "incomplete_details", dict).get("reason")
        reasons = {theirs: ours for ours, theirs in INCOMPLETE.items()}
        self.finish_reason = "refusal" if self._refused else reason and reasons.get(reason, reason)

    def read(self, event: Json) -> Iterator[Chunk]:
        self._raise_if_error(event)
        kind = maybe(event, "type", str).removeprefix("response.")
        index = event.get("output_index", len(self._done))
        if kind in ("output_text.delta", "refusal.delta"):
            self._streamed[index] = kind
            yield from self._chunks([event["delta"]])
        elif kind in ("reasoning_summary_text.delta", "reasoning_text.delta"):
            if self._streamed.setdefault(index, kind) == kind:
                yield from self._chunks([Reasoning(event["delta"])])
        elif kind == "reasoning_summary_part.added" and event.get("summary_index"):
            yield Chunk(reasoning=BETWEEN_SUMMARIES)
        elif kind == "output_item.done":
            yield from self._read_item(index, event["item"])
        elif kind in ("completed", "incomplete", "failed"):
            yield from self.read_whole({"output": []} | event["response"])

    def _read_item(self, index: int, item: Json) -> Iterator[Chunk]:
        parts = [] if index in self._done else list(parts_in(item))
        if index in self._streamed:
            parts = [part for part in parts if not isinstance(part, str | Reasoning)]
        self._done.add(index)
        if item.get("type") == "message":
            self._refused |= any("refusal" in block for block in objects(item, "content"))
        return self._chunks(parts)
