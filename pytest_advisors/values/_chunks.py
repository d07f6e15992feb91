"""Chunks, and the ways between a response and a stream of them."""

from collections.abc import Iterable

from pytest_advisors.values._messages import Message, Usage, arguments_text, read_tool_call
from pytest_advisors.values._requests import Response, finish_reason_of
from pytest_advisors.values._value import Record, Value


class ToolCallFragment(Record):
    """A piece of a tool call. Pieces with one `index` belong together."""

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""


class Chunk(Value):
    """A piece of a streamed reply. The last has `finish_reason`, and `usage` if it is known."""

    text: str = ""
    tool_calls: tuple[ToolCallFragment, ...] = ()
    finish_reason: str | None = None
    usage: Usage | None = None

    def with_text(self, text: str) -> "Chunk":
        return Chunk(
            text=text,
            tool_calls=self.tool_calls,
            finish_reason=self.finish_reason,
            usage=self.usage,
        )


_validated = Chunk.__pydantic_validator__.validate_python


def text_chunk(text: str) -> Chunk:
    """The same as Chunk(text=text), in half the time."""
    chunk: Chunk = _validated({"text": text})
    return chunk


def closing_chunk(response: Response, text: str = "") -> Chunk:
    """The last chunk of a response's stream: all that the response holds besides its text."""
    fragments = tuple(
        ToolCallFragment(index=index, id=call.id, name=call.name, arguments=arguments_text(call))
        for index, call in enumerate(response.tool_calls)
    )
    return Chunk(
        text=text,
        tool_calls=fragments,
        finish_reason=finish_reason_of(response),
        usage=response.usage,
    )


class Joiner:
    """Collects a stream into one response."""

    def __init__(self, chunks: Iterable[Chunk] = ()) -> None:
        self._texts: list[str] = []
        self._fragments: dict[int, list[ToolCallFragment]] = {}
        self._finish_reason: str | None = None
        self.usage: Usage | None = None
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: Chunk) -> Chunk | None:
        """Returns the chunk as text alone, or None if it has no text."""
        text = chunk.text
        self._texts.append(text)
        if chunk.tool_calls or chunk.finish_reason or chunk.usage is not None:
            for fragment in chunk.tool_calls:
                self._fragments.setdefault(fragment.index, []).append(fragment)
            self._finish_reason = chunk.finish_reason or self._finish_reason
            self.usage = chunk.usage or self.usage
            chunk = text_chunk(text)
        return chunk if text else None

    def response(self) -> Response:
        calls = [
            read_tool_call(
                next((piece.id for piece in pieces if piece.id), ""),
                next((piece.name for piece in pieces if piece.name), ""),
                "".join(piece.arguments for piece in pieces),
            )
            for _, pieces in sorted(self._fragments.items())
        ]
        return Response(
            message=Message.assistant("".join(self._texts), calls),
            usage=self.usage,
            finish_reason=self._finish_reason,
        )
