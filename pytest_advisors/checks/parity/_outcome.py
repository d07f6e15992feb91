"""What came of one turn, in a form that can be compared."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_advisors.engine._run import Mode
from pytest_advisors.tracing._context_flow import Handover, handovers
from pytest_advisors.tracing._span import Span
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._requests import Prompt, Request, Response
from pytest_advisors.values._transcript import brief, transcript


class Outcome(NamedTuple):
    mode: Mode
    delivered: str
    delivered_reasoning: str | None
    """None if this way of calling shows none. Of an agent, it is only the last reply's."""
    error: Exception | None
    trace: Trace | None
    prompts: list[Prompt]
    untraced_prompts: list[Prompt]
    """Those that a ChatClient's advisors sent to a model by themselves, without `chain.ask`."""
    received: list[str]
    """The transcripts of all that any fake was sent, sorted. A trace shows neither a client that
    a layer calls by itself, nor what a ChatModel of the user's own makes of a prompt."""
    is_app: bool
    """Whether it is a ChatApp's, whose trace, if it has one, need not tell the whole story."""
    said_with_tool_calls: str
    was_interrupted: bool
    """Whether a framework's agent stopped to wait for a person."""
    state: Mapping[str, Any] | None
    """What a framework's agent returned beside its answer, if this way of calling shows that."""

    @property
    def spans(self) -> list[Span]:
        return self.trace.spans if self.trace else []

    @property
    def streamed(self) -> bool:
        return self.mode.endswith("stream")

    @property
    def response(self) -> Response | None:
        output = self.trace and self.trace.root.output
        return output if isinstance(output, Response) else None

    @property
    def output(self) -> object:
        return self.response.output if self.response else None

    @property
    def is_paused(self) -> bool:
        return self.was_interrupted or bool(self.response and self.response.paused)

    @property
    def context(self) -> Mapping[str, Any]:
        return self.response.context if self.response else {}

    @property
    def model_calls(self) -> list[Span]:
        return [span for span in self.spans if span.kind == "model"]

    @property
    def handovers(self) -> list[Handover]:
        return list(handovers(self.trace.root)) if self.trace else []

    @property
    def preamble(self) -> str:
        """The text that came with this turn's tool requests."""
        if not self.model_calls:
            return self.said_with_tool_calls
        replies = [call.output.message for call in self.model_calls if call.output]
        return "".join(reply.text for reply in replies if reply.tool_calls)


def visible(value: Request | Response | None) -> object:
    if isinstance(value, Request):
        return transcript(value.prompt)
    return value and (brief(value.tool_calls, 1000) if value.tool_calls else "") + value.text
