"""The places in a run where one conversation's text could turn up in another."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from pytest_advisors.tracing._context_flow import handovers
from pytest_advisors.tracing._span import Span, either_of, enclosing_spans
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import arguments_text
from pytest_advisors.values._requests import Prompt, Request
from pytest_advisors.values._transcript import transcript

_APPLICATION = "The application"
_SIDE_STEPS = {"ask": "side call", "search": "search", "tool": "tool call"}


class Sighting(NamedTuple):
    sender: str
    place: str
    text: str


def in_trace(trace: Trace) -> Iterator[Sighting]:
    for sender, _, value in handovers(trace.root):
        if isinstance(value, Request):
            sender = _APPLICATION if sender == "caller" else sender
            yield Sighting(sender, "request", transcript(value.prompt))
        else:
            yield Sighting(sender, "response", _all_in(value.message))
    yield from _in_side_steps(trace.root, _APPLICATION)


def _all_in(message: Message) -> str:
    """A mark may be cut in two by the parts, so their joined texts come too."""
    return f"{message.reasoning} {message.text}\n{transcript(Prompt(messages=(message,)))}"


def _in_side_steps(span: Span, sender: str) -> Iterator[Sighting]:
    for inner in span.children:
        if inner.kind in _SIDE_STEPS:
            given = inner.input
            text = transcript(given.prompt) if isinstance(given, Request) else repr(given)
            yield Sighting(sender, _SIDE_STEPS[inner.kind], text)
        yield from _in_side_steps(inner, inner.name if inner.kind == "advisor" else sender)


def in_prompt(prompt: Prompt) -> Sighting:
    """Call it as a model gets the prompt, which need not come through a chain."""
    return Sighting(current_sender(), "prompt", transcript(prompt))


def current_sender() -> str:
    return next((span.name for span in enclosing_spans() if span.kind == "advisor"), _APPLICATION)


def in_answer(text: str, trace: Trace | None) -> Sighting:
    return Sighting(_writers_of_chunks(trace), "response", text)


def beside_the_answer(pieces: Sequence[object], trace: Trace | None) -> Iterator[Sighting]:
    """A stream may show what its response lacks."""
    chunks, sender = [each for each in pieces if isinstance(each, Chunk)], _writers_of_chunks(trace)
    yield Sighting(sender, "stream's reasoning", "".join(each.reasoning for each in chunks))
    for chunk in chunks:
        if chunk.tool_started:
            yield Sighting(sender, "stream's tool event", arguments_text(chunk.tool_started))
        if chunk.tool_result:
            yield Sighting(sender, "stream's tool event", _all_in(chunk.tool_result))


def _writers_of_chunks(trace: Trace | None) -> str:
    spans = trace.spans if trace else []
    return either_of(span for span in spans if span.took_chunks or span._emitted) or _APPLICATION


def in_state(state: Mapping[str, object]) -> Iterator[Sighting]:
    for key, value in state.items():
        text = ""
        with suppress(Exception):  # A detached database row may fail to show itself.
            text = "" if key == "messages" else repr(value)
        yield Sighting("The agent", f"returned state[{key!r}]", text)
