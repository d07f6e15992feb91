"""Chunks, and the ways between a response and a stream of them."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from pytest_advisors.values._messages import Message, Usage, said_in
from pytest_advisors.values._parts import (
    Media,
    Opaque,
    Part,
    Reasoning,
    ToolCall,
    argument_texts,
    arguments_text,
    is_usual,
    merged,
    read_tool_call,
    text_of_file,
)
from pytest_advisors.values._requests import Response, finish_reason_of
from pytest_advisors.values._searching import is_found
from pytest_advisors.values._value import EMPTY, ReadOnly, Record, Value, if_set


class ToolCallFragment(Record, kw_only=False):
    """A piece of a tool call. Pieces with one `index` belong together.

    The first `id` and `name` among them are the call's. Their `arguments` join to JSON text.
    """

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""


class Chunk(Value):
    """A piece of a streamed reply. The last has `finish_reason`, and `usage` if it is known.

    A chain passes `text` and `reasoning` on as they come. The rest comes with its last chunk.
    `ToolCallingAdvisor(events=True)` adds chunks with a `tool_started` or a `tool_result`.

    `tool_calls` holds fragments of calls. `media`, `opaque` and `metadata` go into the joined
    message.
    """

    text: str = ""
    tool_calls: tuple[ToolCallFragment, ...] = ()
    finish_reason: str | None = None
    usage: Usage | None = None
    reasoning: str = if_set("")
    media: tuple[Media, ...] = if_set(())
    opaque: tuple[Opaque, ...] = if_set(())
    metadata: ReadOnly = if_set(EMPTY)
    tool_started: ToolCall | None = if_set(None)
    tool_result: Message | None = if_set(None)

    def __contains__(self, text: object) -> bool:
        said = [self.text, self.reasoning, *map(text_of_file, self.media)]
        # These are no part of the answer, so to find it there would pass a test of the answer.
        of_tools = [each.arguments for each in self.tool_calls]
        of_tools += argument_texts(self.tool_started) if self.tool_started else []
        of_tools += said_in(self.tool_result) if self.tool_result else []
        where = (
            "in a tool's call or result. See `tool_calls`, `tool_started` and `tool_result`. "
            "To search only the answer, use `text`"
        )
        return is_found(text, *said, beside=of_tools, where=where)

    def with_text(self, text: str) -> "Chunk":
        """A copy with this `text`."""
        return self.model_validate(self.__dict__ | {"text": text})


_LIVE = ("text", "reasoning", "tool_started", "tool_result")


_ONLY_TEXT = {"text"}
_TEXT = Chunk(text="")


def text_chunk(text: str) -> Chunk:
    """The same as Chunk(text=text). Validating each would be a third of a stream's cost."""
    return _TEXT._with(text=text)


def live_part(chunk: Chunk) -> Chunk | None:
    """What of the chunk goes on to the caller at once, if anything."""
    if not (chunk.text or chunk.reasoning or chunk.tool_started or chunk.tool_result):
        return None
    return Chunk(**{name: getattr(chunk, name) for name in _LIVE}) if _has_more(chunk) else chunk


def _has_more(chunk: Chunk) -> bool:
    return bool(
        chunk.tool_calls
        or chunk.finish_reason
        or chunk.usage
        or chunk.media
        or chunk.opaque
        or chunk.metadata
    )


def closing_chunk(response: Response) -> Chunk:
    """The last chunk of a chain's stream: all that the response holds and was not passed live."""
    message = response.message
    return Chunk(
        tool_calls=tuple(_fragment(*each) for each in enumerate(message.tool_calls)),
        finish_reason=finish_reason_of(response),
        usage=response.usage,
        media=message.media,
        opaque=tuple(part for part in message.parts if isinstance(part, Opaque)),
        metadata=message.metadata,
    )


def whole_chunk(response: Response) -> Chunk:
    return closing_chunk(response)._with(text=response.text, reasoning=response.message.reasoning)


def as_chunks(response: Response) -> Iterator[Chunk]:
    """As few chunks as join to the response, its parts in order."""
    if is_usual(response.message.parts):
        yield whole_chunk(response)
    else:
        yield from part_chunks(response.message)
        yield ending_chunk(response)


def part_chunks(message: Message) -> Iterator[Chunk]:
    """One chunk for each part."""
    places = count()
    for part in message.parts:
        if isinstance(part, ToolCall):
            yield Chunk(tool_calls=(_fragment(next(places), part),))
        else:
            yield content_chunk(part)


def content_chunk(part: str | Reasoning | Media | Opaque) -> Chunk:
    if isinstance(part, str):
        return Chunk(text=part)
    if isinstance(part, Reasoning):
        return Chunk(reasoning=part.text)
    return Chunk(media=(part,)) if isinstance(part, Media) else Chunk(opaque=(part,))


def ending_chunk(response: Response) -> Chunk:
    """What follows the parts."""
    return Chunk(
        finish_reason=finish_reason_of(response),
        usage=response.usage,
        metadata=response.message.metadata,
    )


def _fragment(index: int, call: ToolCall) -> ToolCallFragment:
    return ToolCallFragment(index=index, id=call.id, name=call.name, arguments=arguments_text(call))


class Joiner:
    """Collects a stream into one response."""

    def __init__(self, chunks: Iterable[Chunk] = ()) -> None:
        self._parts: list[Part | None] = []
        """None keeps the place of a tool call."""
        self._fragments: dict[int, list[ToolCallFragment]] = {}
        self._metadata: dict[str, Any] = {}
        self._finish_reason: str | None = None
        self.usage: Usage | None = None
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: Chunk) -> Chunk | None:
        """Returns the chunk's live part."""
        if chunk.__pydantic_fields_set__ == _ONLY_TEXT:  # Nearly every chunk.
            self._parts.append(text := chunk.text)
            return chunk if text else None
        if chunk.reasoning:
            self._parts.append(Reasoning(chunk.reasoning))
        self._parts.append(chunk.text)
        self._parts += [*chunk.media, *chunk.opaque]
        for fragment in chunk.tool_calls:
            if fragment.index not in self._fragments:
                self._parts.append(None)
            self._fragments.setdefault(fragment.index, []).append(fragment)
        self._metadata |= chunk.metadata
        self._finish_reason = chunk.finish_reason or self._finish_reason
        self.usage = chunk.usage or self.usage
        return live_part(chunk)

    def response(self) -> Response:
        calls = (
            read_tool_call(
                next((piece.id for piece in pieces if piece.id), ""),
                next((piece.name for piece in pieces if piece.name), ""),
                "".join(piece.arguments for piece in pieces),
            )
            for _, pieces in sorted(self._fragments.items())
        )
        parts = merged([next(calls) if part is None else part for part in self._parts])
        return Response(
            message=Message(role="assistant", parts=parts, metadata=self._metadata),
            usage=self.usage,
            finish_reason=self._finish_reason,
        )
