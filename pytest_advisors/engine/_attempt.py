"""One pass through the inner layers: where its chunks go, and what has gone there."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from pytest_advisors.engine._model import ChatModel
from pytest_advisors.engine._streams import Deliver
from pytest_advisors.tracing._span import Span
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._requests import Response

__tracebackhide__ = True

OnSuccess: TypeAlias = Callable[[Response], Response | Awaitable[Response | None] | None]
Action: TypeAlias = tuple[Span, OnSuccess]
"""The step of an advisor, and what it gave `on_success`."""


class Receiver(NamedTuple):
    """The caller, or an advisor that asked to see the chunks."""

    deliver: Deliver
    after_preamble: Callable[[], None] | None = None


class Attempt:
    """Each `chain.next` makes one, so that several can run at once.

    Attempts that only pass chunks on share a receiver, and a chunk goes straight there. The outer
    one learns what was sent when it absorbs the inner one.
    """

    model: ChatModel | None = None
    """The model that answers in it, if that is not the run's."""
    response: Response | None = None
    kept: Mapping[int, Any] = {}
    """By depth, what the layers in it keep for the next round of a tool loop."""
    on_success: tuple[Action, ...] = ()
    chose_reasoning = False
    """Whether an advisor saw the reasoning go by, and passed on what it wanted to."""

    def __init__(self, receiver: Receiver | None = None) -> None:
        self.receiver = receiver
        self.sent: list[Chunk] = []
        self.tool_events: list[Chunk] = []
        """These were sent too, but are no part of the reply."""
        self.answer: list[Chunk] = []
        """What was sent, less what came with a tool request or was superseded."""
        self.preamble: list[Chunk] = []
        """What came with the latest tool request. It is the answer only if nothing follows."""

    @property
    def sent_text(self) -> str:
        return "".join([chunk.text for chunk in self.sent])

    @property
    def answer_text(self) -> str:
        return "".join([chunk.text for chunk in (*self.answer, *self.preamble)])

    @property
    def answer_reasoning(self) -> str:
        return "".join([chunk.reasoning for chunk in (*self.answer, *self.preamble)])

    def likeness_to(self, response: Response) -> int:
        """How plainly that response was made from this attempt's."""
        own = self.response
        return (own.request is response.request) + (own.message is response.message) if own else 0

    def note(self, chunk: Chunk) -> None:
        self.sent.append(chunk)
        self.answer.append(chunk)

    async def send(self, chunk: Chunk) -> None:
        if self.preamble:
            await self.end_preamble()
        if chunk.text or chunk.reasoning:
            self.note(chunk)
        elif chunk.tool_started or chunk.tool_result:
            self.tool_events.append(chunk)
        if self.receiver:
            await self.receiver.deliver(chunk)

    def absorb(self, inner: "Attempt") -> None:
        self.sent += inner.sent
        self.tool_events += inner.tool_events
        self.chose_reasoning |= inner.chose_reasoning
        is_preamble = inner.response and inner.response.message.tool_calls
        (self.preamble if is_preamble else self.answer).extend(inner.answer + inner.preamble)

    def begin_preamble(self, since: int = 0) -> None:
        self.preamble += self.answer[since:]
        del self.answer[since:]

    async def end_preamble(self) -> None:
        """More is coming, so the preamble was not the answer."""
        preamble, self.preamble = self.preamble, []
        if preamble and self.receiver and self.receiver.after_preamble:
            # The advisor may be keeping back the end of a word. This lets it flush.
            await self.receiver.deliver(Chunk(finish_reason="tool_calls"))
            self.receiver.after_preamble()

    async def settle(self, response: Response) -> str | None:
        """Sends what the receiver has not had of the response.

        Returns the text that it has had, if that is no part of the response.
        """
        text, reasoning = response.message.text, response.message.reasoning
        if reasoning and not self.sent and not self.chose_reasoning:
            await self.send(Chunk(reasoning=reasoning))
        if self.sent_text == text:
            return None
        if not response.tool_calls:
            await self.end_preamble()
        had, diverged = self.answer_text, None
        if not text.startswith(had):
            had, diverged = text if had.endswith(text) else "", had
        self._restate(had)
        if len(text) > len(had):
            await self.send(Chunk(text=text[len(had) :]))
        return diverged

    async def as_passed_on(self, tapped: "Attempt", response: Response) -> Response:
        """The response as an advisor passed it on, from the attempt that it tapped to this one."""
        await self.end_preamble()
        self.chose_reasoning = True
        reasoning = self.answer_reasoning
        if reasoning and reasoning != tapped.answer_reasoning:
            message = response.message.model_copy(update={"reasoning": reasoning})
            response = response._with(message=message)
        if self.sent_text != tapped.sent_text:
            response = response.with_text(self.answer_text)
        self._restate(response.text)
        self.response = response
        return response

    def _restate(self, text: str) -> None:
        reasoning = self.answer_reasoning
        self.answer = [Chunk(text=text, reasoning=reasoning)] if text or reasoning else []
        self.preamble = []
