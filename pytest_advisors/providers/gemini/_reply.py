"""A Gemini reply: how the fake writes one, and how a real one is read."""

from collections.abc import Iterator

from pytest_advisors.providers._content import opaque, own_block
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, objects, picked, without
from pytest_advisors.providers._protocol import Pieces
from pytest_advisors.providers._reader import Reader
from pytest_advisors.providers.gemini._parts import (
    CITATIONS,
    PROVIDER,
    SIGNATURE,
    listed,
    parts_in,
)
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._requests import Response

STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_REASONS = {
    "stop": "STOP",
    "tool_calls": "STOP",
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
    "refusal": "SAFETY",
}
_FINISH_REASONS = {"STOP": None, "MAX_TOKENS": "length", "SAFETY": "content_filter"}
# Google's older clients ask for numbers in the place of names.
_NUMBERED = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION", 5: "OTHER"}


def write_reply(parts: list[Json], ending: Response | None) -> Json:
    """One event of a stream has the same shape as a whole reply."""
    candidate: Json = {"index": 0, "content": without({"role": "model", "parts": parts or None})}
    if ending is None:
        return {"candidates": [candidate]}
    reason = str(ending.finish_reason)
    candidate["finishReason"] = _REASONS.get(reason, reason)
    for part in ending.message.parts:
        candidate |= picked(own_block(PROVIDER, part), *CITATIONS)
    return {"candidates": [candidate]} | (_counts(ending.usage) if ending.usage else {})


def counts_so_far(usage: Usage) -> Json:
    """Each event of the Gemini API's stream counts the prompt again."""
    tokens = usage.prompt_tokens
    return {"usageMetadata": {"promptTokenCount": tokens, "totalTokenCount": tokens}}


def _counts(usage: Usage) -> Json:
    counts = {
        "promptTokenCount": usage.prompt_tokens,
        "candidatesTokenCount": usage.completion_tokens - usage.reasoning_tokens,
        "totalTokenCount": usage.total_tokens,
        "cachedContentTokenCount": usage.cached_tokens or None,
        "thoughtsTokenCount": usage.reasoning_tokens or None,
    }
    return {"usageMetadata": without(counts)}


def streamed_parts(parts: list[Json], pieces: Pieces) -> Iterator[Json]:
    """Text comes in pieces, with its signature on the last. A call comes whole."""
    for part in parts:
        if "functionCall" in part:
            list(pieces.of_next_call())
        if not part.get("text"):
            yield part
            continue
        left = len(part["text"])
        for piece in pieces.of(part["text"]):
            left -= len(piece)
            yield (without(part, SIGNATURE) if left else part) | {"text": piece}
    pieces.finish()


class GeminiReader(Reader):
    statuses = {name: status for status, name in STATUS_NAMES.items()}

    def __init__(self) -> None:
        super().__init__()
        self._citations: Json = {}

    def read_whole(self, body: Json) -> Iterator[Chunk]:
        if not picked(body, "candidates", "promptFeedback", "usageMetadata", "error"):
            raise ValueError("it has no candidates")
        return self.read(body)

    def read(self, event: Json) -> Iterator[Chunk]:
        self._raise_if_error(event)
        counts = maybe(event, "usageMetadata", dict)
        if picked(counts, "promptTokenCount", "totalTokenCount"):
            self.usage = _usage(counts)
        if maybe(event, "promptFeedback", dict).get("blockReason"):
            self.finish_reason = "content_filter"
        for candidate in objects(event, "candidates"):
            if not candidate.get("index"):
                sent = listed(maybe(candidate, "content", dict), "parts")
                yield from self._chunks(parts_in(sent, len(self._calls)))
                self._citations |= picked(candidate, *CITATIONS)
                if reason := candidate.get("finishReason"):
                    reason = _NUMBERED.get(reason, str(reason))
                    self.finished, self.finish_reason = True, _FINISH_REASONS.get(reason, reason)

    def end(self) -> Iterator[Chunk]:
        yield from self._chunks(opaque(PROVIDER, self._citations))
        yield from super().end()


def _usage(counts: Json) -> Usage:
    def count(name: str) -> int:
        return maybe(counts, f"{name}TokenCount", int)

    return Usage(
        prompt_tokens=count("prompt") + count("toolUsePrompt"),
        completion_tokens=count("candidates") + count("thoughts"),
        total_tokens=count("total"),
        cached_tokens=count("cachedContent"),
        reasoning_tokens=count("thoughts"),
    )
