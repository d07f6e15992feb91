"""Traces capabilities. The outermost traced one marks where a run begins and ends."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pydantic_ai import AgentRunResult, ModelResponse, ModelRetry
from pydantic_ai.capabilities import CombinedCapability
from pydantic_ai.exceptions import RetryModelRequest

from pytest_advisors.core._exchange import Prompt, Request, Response
from pytest_advisors.core._hooks import unique_names
from pytest_advisors.core._messages import Message
from pytest_advisors.core._observers import observers
from pytest_advisors.core._span import Span, enclosing_spans
from pytest_advisors.core._trace import announced
from pytest_advisors.integrations._frameworks.tracing import (
    AgentTrace,
    HookCall,
    Label,
    Tracer,
    end,
)
from pytest_advisors.integrations.pydantic_ai._hooks import hooks_of, name_of
from pytest_advisors.integrations.pydantic_ai._messages import prompt_of, reply_of, user_message

__tracebackhide__ = True

Layer = TypeVar("Layer")

# By run id, and by root span. Whoever observes a trace keeps it.
_traces: WeakValueDictionary[object, AgentTrace] = WeakValueDictionary()


def traced(layers: Iterable[Layer]) -> list[Layer]:
    """The same capabilities, whose runs now appear in traces, reports and coverage."""
    given = list(layers)
    leaves = [leaf for layer in given for leaf in _leaves(layer) if _is_traceable(leaf)]
    names = unique_names(map(name_of, leaves))
    chain = tuple(name for name, leaf in zip(names, leaves, strict=True) if hooks_of(leaf))
    for leaf, name in zip(leaves, names, strict=True):
        _TRACER.follow(leaf, Label(name, chain))
    return given


def _leaves(layer: Any) -> list[Any]:
    if isinstance(layer, CombinedCapability):
        return [leaf for inner in layer.capabilities for leaf in _leaves(inner)]
    return [layer]


def _is_traceable(layer: object) -> bool:
    if isinstance(layer, type) or not (callable(layer) or hasattr(layer, "for_run")):
        raise TypeError(f"Expected an instance of a pydantic-ai capability; got {layer!r}.")
    return hasattr(layer, "for_run")


@contextmanager
def model_call(name: str, prompt: Prompt, streams: bool) -> Iterator[Callable[[Response], None]]:
    """Records the call in the trace that is open, if any. The body reports the reply."""
    *_, root = None, *enclosing_spans()
    if (trace := _traces.get(root)) is None:
        yield lambda response: None
        return
    spans = trace._begin_model_call(name, prompt)
    if streams and not spans[1:]:
        trace.root.name = "astream"
    try:
        yield lambda response: trace._end_model_call(spans, response)
    except BaseException as error:
        if spans[0].ended is None:
            trace._end_model_call(spans, error)
        raise


class _Tracer(Tracer):
    def follow(self, layer: Any, label: Label) -> None:
        # A hook of the wrong kind stays as it is, and fails as it would have.
        hooks = [h for h in hooks_of(layer) if inspect.iscoroutinefunction(getattr(layer, h))]
        self.instrument(layer, [hook for hook in hooks if hook != "on_event"], label)

    def own_methods(self, kind: Any) -> dict[str, Any]:
        async def for_run(layer: Any, ctx: Any) -> Any:
            fresh = await kind.for_run(layer, ctx)
            if fresh is not layer and not isinstance(fresh, CombinedCapability):
                self.follow(fresh, layer._advisors_label)
            return fresh

        async def wrap_run(layer: Any, ctx: Any, *, handler: Any) -> Any:
            with _running(ctx, layer) as outcome:
                outcome.append(await kind.wrap_run(layer, ctx, handler=handler))
            return outcome[0]

        return {"for_run": for_run, "wrap_run": wrap_run}

    def trace_of(self, call: HookCall) -> AgentTrace | None:
        trace = _traces.get(call.args[0].run_id)
        if trace and getattr(_request_context(call), "streaming", False):
            trace.root.name = "astream"
        return trace

    def request_in(self, call: HookCall) -> Request | None:
        if call.hook.startswith(("after_", "on_")) or not (asked := _request_context(call)):
            return None
        prompt = prompt_of(asked.messages, asked.model_settings, asked.model_request_parameters)
        return Request(prompt=prompt)

    def outcome_of(self, call: HookCall) -> object:
        if isinstance(call.result, ModelResponse):
            return Response(message=reply_of(call.result))
        if isinstance(call.result, AgentRunResult):
            answer = Response(message=_answer(call.result))
            if call.hook == "after_run" and (trace := self.trace_of(call)):
                trace._finish(answer.message)
            return answer
        if call.hook == "after_output_process" and isinstance(call.result, str):
            return Response(message=Message.assistant(call.result))
        return None

    def asks_for_a_retry(self, span: Span, call: HookCall) -> bool:
        passed_on = any(child.error is span.error for child in span.children)
        return isinstance(span.error, ModelRetry | RetryModelRequest) and not passed_on


_TRACER = _Tracer()


@contextmanager
def _running(ctx: Any, layer: Any) -> Iterator[list[Any]]:
    """Around each traced layer's part of a run. The first opens the trace, and finishes it."""
    outcome: list[Any] = []
    if not observers:
        yield outcome
        return
    known = _traces.get(ctx.run_id)
    is_first = known is None or known.root.ended is not None
    trace = known if known and not is_first else _new_trace(ctx)
    label = layer._advisors_label
    trace.advisors = tuple(dict.fromkeys(trace.advisors + label.chain))
    # These run for each event, so they are noted once.
    for hook in {"on_event", "wrap_run_event_stream"}.intersection(hooks_of(layer)):
        trace._open_span().children.append(span := Span("advisor", label.name, None))
        span.hook = hook
        end(span, None)
    try:
        with trace._inside():
            yield outcome
    except BaseException as error:
        if is_first:
            trace._finish(error)
        raise
    if is_first:
        trace._finish(_answer(outcome[0]))


def _new_trace(ctx: Any) -> AgentTrace:
    trace = AgentTrace(user_message(ctx.prompt or "").text, "acall")
    trace._sync_is_async = True
    _traces[ctx.run_id] = _traces[trace.root] = trace
    announced(trace)
    return trace


def _request_context(call: HookCall) -> Any:
    given = (*call.args, *call.kwargs.values())
    return next((each for each in given if hasattr(each, "model_request_parameters")), None)


def _answer(result: AgentRunResult[Any]) -> Message:
    return Message.assistant(str(result.output))
