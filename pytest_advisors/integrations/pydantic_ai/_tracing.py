"""Traces capabilities. The outermost traced one marks where a run begins and ends."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar, overload
from weakref import WeakValueDictionary

from pydantic import BaseModel
from pydantic_ai import Agent, AgentRunResult, ModelResponse, ModelRetry, RunContext
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability
from pydantic_ai.exceptions import RetryModelRequest

from pytest_advisors.engine._hooks import unique_names
from pytest_advisors.integrations._frameworks.agent_trace import (
    AgentTrace,
    ModelCall,
    Place,
    is_watched,
)
from pytest_advisors.integrations._frameworks.patches import install
from pytest_advisors.integrations._frameworks.rearranging import Hook, rearrangeable, set_movable
from pytest_advisors.integrations._frameworks.tracing import (
    HookCall,
    Label,
    Tracer,
    label_of,
    set_label,
)
from pytest_advisors.integrations.pydantic_ai._hooks import (
    MAKERS,
    capabilities_of,
    checked,
    hooks_of,
    leaves,
    methods_of,
    misplaced,
    name_of,
)
from pytest_advisors.integrations.pydantic_ai._messages import (
    output_text,
    prompt_of,
    reply_of,
    user_message,
)
from pytest_advisors.tracing._span import Span, enclosing_spans
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Prompt, Request, Response

__tracebackhide__ = True

Layer = TypeVar("Layer")
Whole = TypeVar("Whole", bound=AbstractAgent[Any, Any] | Callable[..., AbstractAgent[Any, Any]])

# These run for each event of a stream, so they are noted once.
_FOR_EACH_EVENT = ("on_event", "wrap_run_event_stream")
# By run id, and by root span. Whoever observes a trace keeps it.
_traces: WeakValueDictionary[object, AgentTrace] = WeakValueDictionary()


@overload
def traced(layers: Iterable[Layer]) -> list[Layer]: ...
@overload
def traced(layers: Whole) -> Whole: ...
def traced(layers: Any) -> Any:
    """The same capabilities, whose runs now appear in traces, reports and coverage.

    Args:
        layers: A list of capabilities. Or an agent, which is returned with its capabilities
            traced. Or a function that builds an agent: the result builds it so.
    """
    if isinstance(layers, AbstractAgent):
        traced(capabilities_of(layers))
        return layers
    if callable(layers) and (layers is Agent or not isinstance(layers, type)):
        return wraps(layers, updated=())(lambda *args, **kwargs: traced(layers(*args, **kwargs)))
    if not isinstance(layers, Iterable) or isinstance(layers, BaseModel):
        raise misplaced(
            layers,
            "traced takes a list of capabilities, a pydantic-ai Agent or a function that makes one",
        )
    given = list(layers)
    found = [leaf for layer in given for leaf in leaves(layer) if hasattr(checked(leaf), "for_run")]
    named = list(zip(unique_names(map(name_of, found)), found, strict=True))
    chain = tuple(name for name, leaf in named if hooks_of(leaf))
    for name, leaf in named:
        _follow(leaf, name, chain)
    return given


@contextmanager
def model_call(name: str, prompt: Prompt, ctx: Any, streams: bool) -> Iterator[ModelCall]:
    """Records the call in the trace that is open, if any. The body reports the reply."""
    trace = _open_trace() or AgentTrace("", "acall")
    is_another_runs = ctx is None or _traces.get(ctx.run_id) is not trace
    call = trace._begin_model_call(name, prompt, trace._open_span(), aside=is_another_runs)
    if streams and not call.ask:
        trace.root.name = "astream"
    try:
        yield call
    except BaseException as error:
        call.end(error)
        raise
    call.end(None)  # If the caller hung up.


def _open_trace() -> AgentTrace | None:
    *_, root = None, *enclosing_spans()
    return _traces.get(root)


class _Tracer(Tracer):
    def trace_of(self, call: HookCall) -> AgentTrace | None:
        trace = next(
            (_traces.get(e.run_id) for e in call.arguments if isinstance(e, RunContext)), None
        )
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


def _follow(layer: Any, name: str, chain: tuple[str, ...]) -> None:
    hooks = hooks_of(layer)
    # pydantic-ai looks for hooks in each run, so a layer needs its recorders while it lives.
    patch = partial(install, layer, lasts=True)
    set_label(layer, Label(name, chain, hooks, sees_chunks="wrap_run_event_stream" in hooks))
    set_movable(layer)
    for hook in {*hooks} - {"wrap_run"}:
        patch(hook, partial(_wrapped, hook))
    if hooks:
        patch("wrap_run", _opening_the_trace)
    for maker in MAKERS.intersection(methods_of(layer)):
        patch(maker, _following_copies)


def _wrapped(hook: str, method: Hook) -> Hook:
    # The base class's `on_event` would call the layer's listeners.
    dropped = getattr(AbstractCapability, hook) if hook != "on_event" else lambda *_, **__: None
    recorded = method if hook in _FOR_EACH_EVENT else _TRACER.recorded(hook, method)
    return rearrangeable(hook, dropped, recorded)


def _opening_the_trace(method: Any) -> Any:
    recorded = _wrapped("wrap_run", method)

    async def wrap_run(layer: Any, ctx: Any, *, handler: Any) -> Any:
        with _running(ctx, label_of(layer)) as outcome:
            outcome.append(await recorded(layer, ctx, handler=handler))
        return outcome[0]

    return wrap_run


def _following_copies(method: Any) -> Any:
    def followed(layer: Any, made: Any) -> Any:
        if (label := label_of(layer)) and not isinstance(made, CombinedCapability):
            _follow(made, label.name, label.chain)
        return made

    def plain(layer: Any, *args: Any, **kwargs: Any) -> Any:
        return followed(layer, method(layer, *args, **kwargs))

    async def awaiting(layer: Any, *args: Any, **kwargs: Any) -> Any:
        return followed(layer, await method(layer, *args, **kwargs))

    return awaiting if inspect.iscoroutinefunction(method) else plain


@contextmanager
def _running(ctx: Any, label: Label | None) -> Iterator[list[Any]]:
    """Around each traced layer's part of a run. The first opens the trace, and finishes it."""
    outcome: list[Any] = []
    if not (label and is_watched()):
        yield outcome
        return
    known = _traces.get(ctx.run_id)
    is_first = known is None or known.root.ended is not None
    trace = known if known and not is_first else _new_trace(ctx, label)
    trace.advisors = tuple(dict.fromkeys(trace.advisors + label.chain))
    for hook in (each for each in _FOR_EACH_EVENT if each in label.hooks):
        span = Span("advisor", label.name, None)
        span.hook = hook
        trace._end(trace._start(span, trace._open_span()), None)
    try:
        with trace._inside():
            yield outcome
    except BaseException as error:
        if is_first:
            trace._finish(error)
        raise
    if is_first:
        trace._finish(_answer(outcome[0]))


def _new_trace(ctx: Any, label: Label) -> AgentTrace:
    outer, name = _open_trace(), getattr(ctx.agent, "name", None) or "agent"
    caller = Place(outer) if outer else None
    trace = AgentTrace(user_message(ctx.prompt or "").text, "acall", caller, name)
    trace.advisors = label.chain
    trace._sync_is_async = True
    _traces[ctx.run_id] = _traces[trace.root] = trace
    trace._announce()
    return trace


def _request_context(call: HookCall) -> Any:
    return next(
        (each for each in call.arguments if hasattr(each, "model_request_parameters")), None
    )


def _answer(result: AgentRunResult[Any]) -> Message:
    return Message.assistant(output_text(result.output))
