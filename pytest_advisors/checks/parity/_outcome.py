"""What came of one turn, in a form that can be compared."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_advisors.tracing._changes import same
from pytest_advisors.tracing._context_flow import Handover, handovers
from pytest_advisors.tracing._span import Span
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._transcript import brief, transcript


class Outcome(NamedTuple):
    delivered: str
    error: Exception | None
    trace: Trace | None

    @property
    def spans(self) -> list[Span]:
        return self.trace.spans if self.trace else []

    @property
    def streamed(self) -> bool:
        return bool(self.trace and self.trace.mode.endswith("stream"))

    @property
    def response(self) -> Response | None:
        output = self.trace and self.trace.root.output
        return output if isinstance(output, Response) else None

    @property
    def context(self) -> Mapping[str, Any]:
        return self.response.context if self.response else {}

    @property
    def model_calls(self) -> list[Span]:
        return [span for span in self.spans if span.kind == "model"]

    @property
    def handovers(self) -> list[Handover]:
        return list(handovers(self.trace.root)) if self.trace else []


def visible(value: Request | Response | None) -> object:
    if isinstance(value, Request):
        return transcript(value.prompt)
    return value and (brief(value.tool_calls, 1000) if value.tool_calls else "") + value.text


def differing_keys(one: Mapping[str, Any], other: Mapping[str, Any]) -> set[str]:
    shared = one.keys() & other.keys()
    return set(one.keys() ^ other.keys()) | {k for k in shared if not same(one[k], other[k])}
