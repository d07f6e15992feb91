"""One scripted reply as it is given: whole, or cut into chunks."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from pytest_advisors.fakes._replies import Reply
from pytest_advisors.values._chunks import Chunk, ToolCallFragment, text_chunk
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._messages import arguments_text
from pytest_advisors.values._requests import Response

__tracebackhide__ = True

Cutter: TypeAlias = Callable[[str], Iterable[str]]

# While it is set, every fake model cuts its text this way, whatever the script says.
recut: ContextVar[Cutter | None] = ContextVar("pytest_advisors.recut", default=None)

_PIECE = re.compile(r"\S{1,16}\s*|\s+")


def by_word(text: str) -> list[str]:
    """Even one word comes in two pieces, so that joining is always exercised."""
    pieces = _PIECE.findall(text)
    if len(pieces) == 1 and len(text) > 1:
        return [text[: len(text) // 2], text[len(text) // 2 :]]
    return pieces


class Performance(NamedTuple):
    reply: Reply
    response: Response

    def raise_if_refused(self) -> None:
        if self.reply.status:
            raise ModelError(self.reply.message.text, self.reply.status)

    def whole(self) -> Response:
        self.raise_if_refused()
        if self.reply.fail_after is not None:
            raise self._broken()
        return self.response

    def chunks(self) -> Iterator[Chunk]:
        self.raise_if_refused()
        if self.reply.fail_after is not None:
            return chain(islice(self._content(None), self.reply.fail_after), self._ending())
        return chain(self._content(recut.get()), self._ending())

    def _ending(self) -> Iterator[Chunk]:
        if self.reply.fail_after is not None:
            raise self._broken()
        yield Chunk(finish_reason=self.response.finish_reason, usage=self.response.usage)

    def _content(self, cutter: Cutter | None) -> Iterator[Chunk]:
        text = self.response.text
        pieces = cutter(text) if cutter else self.reply.chunks or by_word(text)
        return chain(map(text_chunk, pieces), self._fragments())

    def _fragments(self) -> Iterator[Chunk]:
        for index, call in enumerate(self.response.tool_calls):
            yield Chunk(tool_calls=(ToolCallFragment(index=index, id=call.id, name=call.name),))
            for piece in by_word(arguments_text(call)):
                yield Chunk(tool_calls=(ToolCallFragment(index=index, arguments=piece),))

    def _broken(self) -> ModelError:
        return ModelError(f"The reply broke off, as scripted (fail_after={self.reply.fail_after}).")
