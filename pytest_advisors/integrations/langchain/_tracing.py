"""Traces middleware. Hooks say what the layers did; callbacks, where a run begins and ends."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar, overload

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables import Runnable, ensure_config
from langchain_core.tracers.context import register_configure_hook
from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler
from langgraph.pregel._messages import StreamMessagesHandler

from pytest_advisors.engine._hooks import unique_names
from pytest_advisors.engine._run import transformed_names
from pytest_advisors.integrations._frameworks.agent_trace import AgentTrace
from pytest_advisors.integrations._frameworks.patches import install
from pytest_advisors.integrations._frameworks.private import gone
from pytest_advisors.integrations._frameworks.rearranging import Hook, rearrangeable, set_movable
from pytest_advisors.integrations._frameworks.tracing import (
    HookCall,
    Label,
    Tracer,
    label_of,
    set_label,
)
from pytest_advisors.integrations.langchain._assembly import watched
from pytest_advisors.integrations.langchain._hooks import hooks_of, misplaced, stage_of
from pytest_advisors.integrations.langchain._messages import prompt_of, response_of
from pytest_advisors.integrations.langchain._runs import NODE_TAG, Runs, messages_in
from pytest_advisors.tracing._span import Span
from pytest_advisors.values._requests import Request

__tracebackhide__ = True

Layer = TypeVar("Layer")
Build = TypeVar("Build", bound=Callable[..., Any])

_STREAMING = StreamMessagesHandler, _AstreamEventsCallbackHandler


@overload
def traced(layers: Iterable[Layer]) -> list[Layer]: ...
@overload
def traced(layers: Build) -> Build: ...
def traced(layers: Any) -> Any:
    """The same middleware, whose runs now appear in traces, reports and coverage.

    Args:
        layers: A list of middleware. Or a function that builds an agent, such as
            `create_deep_agent`: the result is then a function that builds it with its layers,
            and its sub-agents' layers, traced. `lint_chain` takes an agent that was built so.
    """
    if callable(layers) and not isinstance(layers, type | Runnable):
        return watched(layers, traced)
    if not isinstance(layers, Iterable) or isinstance(layers, Runnable):
        raise misplaced(
            layers, "traced takes a list of middleware, or a function that builds an agent"
        )
    given: list[Any] = list(layers)
    hooks = list(map(hooks_of, given))
    names = unique_names(layer.name for layer in given)
    chain = tuple(name for name, own in zip(names, hooks, strict=True) if own)
    for layer, own, name in zip(given, hooks, names, strict=True):
        wraps = {stage_of(hook) for hook in own if "wrap_" in hook}
        lacking = {half for stage in wraps for half in (stage, f"a{stage}")}.difference(own)
        label = Label(name, chain, {*own, *lacking}, bool(layer.transformers), lacking)
        set_label(layer, label)
        for hook in label.hooks:
            install(layer, hook, partial(_wrapped, hook))
    return _arranged(dict(zip(names, given, strict=True)), chain)


def _wrapped(hook: str, method: Hook) -> Hook:
    def dropped(layer: object, /, *args: Any, **kwargs: Any) -> Any:
        if label := label_of(layer):
            _tracer().trace_with(label)  # The run is still a traced one.
        given = [*args, *kwargs.values()]
        return given[1](given[0]) if "wrap_" in hook else None

    return rearrangeable(hook, dropped, _tracer().recorded(hook, method))


def _arranged(layers: dict[str, Any], chain: tuple[str, ...]) -> list[Any]:
    """A swap is best made before the graph is: hooks can only take places that suit their jumps."""
    order = transformed_names(chain)
    moved = dict(zip(chain, order, strict=True)) if set(order) == set(chain) else {}
    for layer in layers.values():
        set_movable(layer, order == chain or not moved)
    return [layers[moved.get(name, name)] for name in layers]


class _Tracer(Tracer):
    def __init__(self) -> None:
        self._runs = Runs(self.trace_with)
        register_configure_hook(ContextVar("pytest_advisors", default=self._runs), inheritable=True)

    def trace_of(self, call: HookCall) -> AgentTrace | None:
        return self.trace_with(call.label)

    def trace_with(self, label: Label) -> AgentTrace | None:
        """The trace of the running graph, which now counts as one with that layer."""
        config = ensure_config()
        if "langgraph_node" in config.get("metadata", {}) and not self._runs.saw_a_node:
            raise gone("langgraph", f"the tag {NODE_TAG!r} on the run of a node")
        callbacks: Any = config.get("callbacks")
        if not (place := self._runs.places.get(getattr(callbacks, "parent_run_id", None))):
            return None
        trace, is_first = place.trace, not place.trace.advisors
        trace.advisors = tuple(dict.fromkeys(trace.advisors + label.chain))
        if is_first:
            streams = any(isinstance(handler, _STREAMING) for handler in callbacks.handlers)
            trace.root.name = "a" * callbacks.is_async + ("stream" if streams else "call")
            trace._announce()
        return trace

    def request_in(self, call: HookCall) -> Request | None:
        if stage_of(call.hook) != "wrap_model_call":
            return None
        asked = next(each for each in call.arguments if isinstance(each, ModelRequest))
        settings = {"tools": asked.tools, "tool_choice": asked.tool_choice, **asked.model_settings}
        messages = (
            [asked.system_message, *asked.messages] if asked.system_message else asked.messages
        )
        return Request(prompt=prompt_of(convert_to_messages(messages), settings))

    def outcome_of(self, call: HookCall) -> object:
        result, stage = call.result, stage_of(call.hook)
        if stage == "wrap_model_call":
            result = getattr(result, "model_response", result)
            result = {"messages": getattr(result, "result", [result])}
        elif stage == "wrap_tool_call":
            return None
        replies = [each for each in messages_in(result) if isinstance(each, AIMessage)]
        if replies and not stage.startswith("before"):
            return response_of(replies[-1])
        if isinstance(result, dict) and (messages := messages_in(result)):
            return result | {"messages": [str(each.text) for each in messages]}
        return result

    def asks_for_a_retry(self, span: Span, call: HookCall) -> bool:
        return isinstance(call.result, dict) and call.result.get("jump_to") == "model"


@cache
def _tracer() -> _Tracer:
    """LangChain cannot drop a handler, so it gets ours only once something is traced."""
    return _Tracer()
