"""Where a stream's chunks go, and what has gone there."""

from collections.abc import Awaitable, Callable

from pytest_advisors.engine._streams import Deliver
from pytest_advisors.values._chunks import Chunk

__tracebackhide__ = True


async def _discard(chunk: Chunk) -> None:
    pass


class Outlet:
    """Leads to the caller, or to an advisor that asked to see the chunks.

    Advisors that only pass chunks on share one outlet, so a chunk costs them nothing. Each notes
    how much had been sent when it began, and compares the rest with the text that it returns.
    """

    has_shortcut = False
    """Whether what sends to it may run `by_shortcut`."""

    def __init__(
        self, deliver: Deliver = _discard, after_preamble: Callable[[], None] | None = None
    ) -> None:
        self._deliver = deliver
        self._after_preamble = after_preamble
        self._parts: list[str] = []
        self.set_aside: list[tuple[int, int]] = []
        """The stretches that came with a tool request, or were superseded, in order."""

    @property
    def text(self) -> str:
        """All that was sent."""
        self._parts = ["".join(self._parts)]
        return self._parts[0]

    def answer_since(self, start: int) -> str:
        text, kept = self.text, []
        for begin, end in self.set_aside:
            if end > start:
                kept.append(text[start:begin])
                start = end
        return "".join(kept) + text[start:]

    def send(self, chunk: Chunk) -> Awaitable[None]:
        self._parts.append(chunk.text)
        return self._deliver(chunk)

    def ends_with_answer(self, start: int, answer: str) -> None:
        """Sets aside all else that was sent since `start`."""
        earlier = [stretch for stretch in self.set_aside if stretch[0] < start]
        self.set_aside = [*earlier, (start, len(self.text) - len(answer))]

    async def end_preamble(self, start: int) -> None:
        """What was sent since `start` came with a tool request; the answer is yet to come."""
        if self.answer_since(start):
            self.ends_with_answer(start, "")
            if self._after_preamble:
                # The advisor may be keeping back the end of a word. This lets it flush.
                await self._deliver(Chunk(finish_reason="tool_calls"))
                self._after_preamble()
