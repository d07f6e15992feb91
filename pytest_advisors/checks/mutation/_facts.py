"""What the caller and the models got in one run, as expressions that a test could assert on."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from pytest_advisors.checks._error_details import error_details
from pytest_advisors.checks._timings import is_timing
from pytest_advisors.tracing._span import enclosing_spans, walk
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Prompt, Response, finish_reason_of

ERROR = "the error raised"
OF_THE_ERROR = "the error's "
TOKENS = "the tokens used"
IN_CONTEXT, IN_METADATA = "response.context[", "response.message.metadata["


class Fact(NamedTuple):
    receiver: str
    what: str
    expression: str
    value: object


Facts: TypeAlias = dict[str, Fact]


class Observation(NamedTuple):
    mode: str
    question: str
    facts: Facts
    """By expression. For each receiver, the most telling come first."""


def note_direct_call(fake: object, prompt: Prompt | None) -> None:
    """A trace lacks the calls that an advisor or a tool makes by itself, as through an SDK."""
    span = next(enclosing_spans(), None)
    if prompt is not None and span and span.kind in ("advisor", "tool") and not span.hook:
        span._asked_directly += (prompt,)


def observation(trace: Trace) -> Observation:
    facts = [Fact("caller", *each) for each in _for_the_caller(trace)]
    facts += [Fact("model", *each) for each in _for_the_models(trace)]
    facts += [Fact("caller", *each) for each in _beside_the_reply(trace)]
    by_expression = {fact.expression: fact for fact in facts}
    return Observation(trace.mode, trace.root.input.user_text, by_expression)


_Found: TypeAlias = Iterator[tuple[str, str, object]]


def _for_the_caller(trace: Trace) -> _Found:
    error, response = trace.root.error, trace.root.output
    yield ERROR, ERROR, type(error).__name__ if error else None
    if error:
        yield f"{OF_THE_ERROR}text", "str(caught.value)", str(error)
        for name, value in error_details(error).items():
            yield OF_THE_ERROR + name, f"caught.value.{name}", value
    if isinstance(response, Response):
        yield from _in_message(response.message, "the reply", "response.message")
        yield "the finish reason", "response.finish_reason", finish_reason_of(response)
        yield "the output", "response.output", response.output
    if trace.mode.endswith("stream"):
        yield from _in_chunks([*trace._delivered, *trace._tool_events])


def _in_chunks(chunks: Sequence[Chunk]) -> _Found:
    yield "the streamed text", "each_mode.delivered", "".join([each.text for each in chunks])
    joined = '"".join(each.reasoning for each in each_mode.chunks)'
    yield "the streamed reasoning", joined, "".join([each.reasoning for each in chunks])
    # Sorted, since parallel tools end in any order.
    for path in ("tool_started.name", "tool_started.arguments", "tool_result.text"):
        event = path.partition(".")[0]
        listed = f"sorted(str(each.{path}) for each in each_mode.chunks if each.{event})"
        values = (attrgetter(path)(each) for each in chunks if getattr(each, event))
        yield f"the {event} chunks", listed, sorted(map(str, values))


def _for_the_models(trace: Trace) -> _Found:
    spans = list(walk(trace.root))
    calls = [span for span in spans if span.kind == "model"]
    own = [span for span in walk(trace.root, side_calls=False) if span.kind == "model"]
    asked = '[span.name for span in response.trace.spans if span.kind == "model"]'
    yield "the calls", asked, [span.name for span in calls]
    unrouted = sum(not span._is_rerouted for span in own)
    yield "the number of calls of the client's own model", "len(fake_model.prompts)", unrouted
    aside = [span.input.prompt for span in calls if span not in own]
    # By name, so that a swap of two layers that each ask a model of their own changes nothing.
    askers = sorted(spans, key=attrgetter("name"))
    aside += [prompt for span in askers for prompt in span._asked_directly]
    yield "the number of side calls", "len(fake_judge.prompts)", len(aside)
    for fake, prompts in (("fake_model", [e.input.prompt for e in own]), ("fake_judge", aside)):
        for back, prompt in enumerate(reversed(prompts), 1):
            for what, name, value in _in_prompt(prompt, f"{fake}.prompts[{-back}]"):
                yield what + " of a side call" * (prompts is aside), name, value


def _beside_the_reply(trace: Trace) -> _Found:
    if isinstance(response := trace.root.output, Response):
        for key, value in response.context.items():
            yield f"the context's {key!r}", f"{IN_CONTEXT}{key!r}]", value
        yield "the context's keys", "sorted(response.context)", sorted(response.context)
        metadata = response.message.metadata
        for key, value in metadata.items():
            steady = "a time" if is_timing(key, value) else value
            yield f"the metadata's {key!r}", f"{IN_METADATA}{key!r}]", steady
        yield "the metadata's keys", "sorted(response.message.metadata)", sorted(metadata)
        if response.usage:
            yield TOKENS, "response.usage.total_tokens", response.usage.total_tokens
        yield TOKENS, "response.usage", response.usage


def _in_prompt(prompt: Prompt, name: str) -> _Found:
    roles = [message.role for message in prompt.messages]
    yield "the messages", f"[each.role for each in {name}.messages]", roles
    for back, message in enumerate(reversed(prompt.messages), 1):
        yield from _in_message(message, f"the {message.role} message", f"{name}.messages[{-back}]")
    yield "the tools", f"[each.name for each in {name}.tools]", [e.name for e in prompt.tools]
    for number, tool in enumerate(prompt.tools):
        yield f"the tool {tool.name}", f"{name}.tools[{number}].description", tool.description
        yield f"the tool {tool.name}", f"{name}.tools[{number}].parameters", tool.parameters
    yield "the options", f"{name}.options", prompt.options


def _in_message(message: Message, what: str, name: str) -> _Found:
    yield what, "response.text" if name == "response.message" else f"{name}.text", message.text
    others = [part for part in message.parts if not isinstance(part, str)]
    yield f"the other parts of {what}", f"[p for p in {name}.parts if type(p) is not str]", others
    yield f"the error flag of {what}", f"{name}.is_error", message.is_error
