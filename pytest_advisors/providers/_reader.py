"""Reads a provider's reply, whole or streamed, as chunks."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from pytest_advisors.providers._errors import read_error
from pytest_advisors.providers._http import Json
from pytest_advisors.values._chunks import Chunk, Joiner, ToolCallFragment, content_chunk
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._parts import (
    Part,
    ToolCall,
    arguments_text,
    says_something,
)
from pytest_advisors.values._requests import Response


class Reader(ABC):
    """Reads one reply. The finish reason and usage wait for its end."""

    statuses: ClassVar[Mapping[str, int]] = {}
    """The HTTP status that each of the provider's names for an error stands for."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.usage: Usage | None = None
        self.finished = False
        """Whether the provider has said that nothing more comes, even if it gave no reason."""
        self._calls: dict[Hashable, int] = {}

    @abstractmethod
    def read(self, event: Json) -> Iterator[Chunk]:
        """The chunks in one event of a stream."""

    @abstractmethod
    def read_whole(self, body: Json) -> Iterator[Chunk]:
        """The chunks in a reply that was not streamed."""

    def end(self) -> Iterator[Chunk]:
        if not (self.finish_reason or self.finished):
            raise ModelError("The stream ended without a finish reason, so the reply is cut short.")
        usual = "tool_calls" if self._calls else "stop"
        yield Chunk(finish_reason=self.finish_reason or usual, usage=self.usage)

    def response(self, body: Json) -> Response:
        self.finished = True
        return Joiner([*self.read_whole(body), *self.end()]).response()

    def _raise_if_error(self, event: Json) -> None:
        if event.get("error") or event.get("type") == "error":
            raise read_error(event, None, {}, self.statuses)

    def _fragment(self, place: Hashable, **fields: Any) -> Chunk:
        """A piece of the tool call at this `place` in the provider's own numbering."""
        index = self._calls.setdefault(place, len(self._calls))
        return Chunk(tool_calls=(ToolCallFragment(index=index, **fields),))

    def _chunks(self, parts: Iterable[Part]) -> Iterator[Chunk]:
        for part in filter(says_something, parts):
            if isinstance(part, ToolCall):
                arguments = arguments_text(part)
                yield self._fragment(object(), id=part.id, name=part.name, arguments=arguments)
            else:
                yield content_chunk(part)
