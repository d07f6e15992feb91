"""One scripted reply as it is given: whole, or cut into chunks."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from pytest_advisors.fakes._replies import Reply
from pytest_advisors.values._chunks import (
    Chunk,
    ToolCallFragment,
    ending_chunk,
    part_chunks,
    text_chunk,
)
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._requests import Response

__tracebackhide__ = True

Cutter: TypeAlias = Callable[[str], Iterable[str]]

_cutters: list[Cutter | None] = [None]

_PIECE = re.compile(r"\S{1,16}\s*|\s+")


@contextmanager
def recutting(cutter: Cutter | None) -> Iterator[None]:
    """Every fake model, on any thread, cuts its replies this way, whatever its script says."""
    _cutters.append(cutter)
    try:
        yield
    finally:
        _cutters.pop()


def by_word(text: str) -> list[str]:
    """Even one word comes in two pieces, so that joining is always exercised."""
    pieces = _PIECE.findall(text)
    if len(pieces) == 1 and len(text) > 1:
        return [text[: len(text) // 2], text[len(text) // 2 :]]
    return pieces


class PreparedReply(NamedTuple):
    reply: Reply
    response: Response

    def raise_if_refused(self) -> None:
        reply = self.reply
        if reply.status:
            raise ModelError(
                reply.message.text, reply.status, code=reply.code, retry_after=reply.retry_after
            )

    def whole(self) -> Response:
        self.raise_if_refused()
        if self.reply.fail_after is not None:
            raise self._broken()
        return self.response

    def chunks(self) -> Iterator[Chunk]:
        self.raise_if_refused()
        if self.reply.fail_after is not None:
            return chain(islice(self._content(None), self.reply.fail_after), self._ending())
        return chain(self._content(_cutters[-1]), self._ending())

    def _ending(self) -> Iterator[Chunk]:
        if self.reply.fail_after is not None:
            raise self._broken()
        yield ending_chunk(self.response)

    def _content(self, cutter: Cutter | None) -> Iterator[Chunk]:
        for chunk in part_chunks(self.response.message):
            if chunk.text:
                scripted = self.reply.chunks if chunk.text == self.response.text else None
                pieces = cutter(chunk.text) if cutter else scripted or by_word(chunk.text)
                yield from map(text_chunk, pieces)
            elif chunk.reasoning:
                yield from (Chunk(reasoning=each) for each in (cutter or by_word)(chunk.reasoning))
            elif chunk.tool_calls:
                call = chunk.tool_calls[0]
                yield Chunk(tool_calls=(call._with(arguments=""),))
                for piece in (cutter or by_word)(call.arguments):
                    yield Chunk(tool_calls=(ToolCallFragment(index=call.index, arguments=piece),))
            else:
                yield chunk

    def _broken(self) -> ModelError:
        return ModelError(f"The reply broke off, as scripted (fail_after={self.reply.fail_after}).")
