"""Traces middleware. Hooks say what the layers did; callbacks, where a run begins and ends."""

from collections.abc import Iterable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar
from uuid import UUID

from langchain.agents.middleware import ModelRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import ensure_config
from langchain_core.tracers.context import register_configure_hook

from pytest_advisors.engine._hooks import unique_names
from pytest_advisors.integrations._frameworks.agent_trace import AgentTrace, end
from pytest_advisors.integrations._frameworks.tracing import (
    HookCall,
    Label,
    Tracer,
    install,
    set_label,
)
from pytest_advisors.integrations.langchain._hooks import hooks_of, stage_of
from pytest_advisors.integrations.langchain._messages import message_of, prompt_of, response_of
from pytest_advisors.tracing._listeners import observers
from pytest_advisors.tracing._span import Span
from pytest_advisors.tracing._trace import announced
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._requests import Request

__tracebackhide__ = True

Layer = TypeVar("Layer")


def traced(layers: Iterable[Layer]) -> list[Layer]:
    """The same middleware, whose runs now appear in traces, reports and coverage."""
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
            install(type(layer), hook, partial(_tracer().recorded, hook))
    return given


class _Runs(BaseCallbackHandler):
    """Follows every graph. One is announced as a trace only if a traced hook runs in it."""

    run_inline = True

    def __init__(self) -> None:
        self.around: dict[UUID | None, AgentTrace] = {}
        self._graphs: dict[UUID | None, AgentTrace] = {}
        self._models: dict[UUID, tuple[AgentTrace, list[Span]]] = {}
        self._tools: dict[UUID, Span] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **about: Any) -> None:
        parent = about.get("parent_run_id")
        if observers and any(tag.startswith("graph:step:") for tag in about.get("tags") or ()):
            if parent not in self._graphs:
                asked = [each for each in _messages_in(inputs) if isinstance(each, HumanMessage)]
                self._graphs[parent] = AgentTrace(str(asked[-1].text) if asked else "", "call")
            self.around[run_id] = self._graphs[parent]
        elif parent in self.around:
            self.around[run_id] = self.around[parent]

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **about: Any) -> None:
        self.around.pop(run_id, None)
        if trace := self._graphs.pop(run_id, None):
            messages = _messages_in(outputs)
            trace._finish(message_of(messages[-1]) if messages else Message.assistant())

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        self.around.pop(run_id, None)
        if trace := self._graphs.pop(run_id, None):
            trace._finish(error)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **about: Any
    ) -> None:
        if trace := self.around.get(about.get("parent_run_id")):
            prompt = prompt_of(messages[0], about.get("invocation_params") or {})
            spans = trace._begin_model_call(serialized["name"], prompt)
            self._models[run_id] = trace, spans
            # LangGraph streams a hook's own model call to the client too, unless it is tagged.
            if spans[1:] and "stream" in trace.mode and "nostream" not in (about["tags"] or ()):
                trace._open_span().diverged = True

    def on_llm_end(self, response: Any, *, run_id: UUID, **about: Any) -> None:
        if run_id in self._models:
            trace, spans = self._models.pop(run_id)
            trace._end_model_call(spans, response_of(response.generations[0][0].message))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if run_id in self._models:
            trace, spans = self._models.pop(run_id)
            trace._end_model_call(spans, error)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **about: Any) -> None:
        if trace := self.around.get(about.get("parent_run_id")):
            call = ToolCall(id="", name=serialized["name"], arguments=about.get("inputs") or {})
            span = self._tools[run_id] = Span("tool", call.name, call)
            trace._open_span().children.append(span)

    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        if span := self._tools.pop(run_id, None):
            end(span, getattr(output, "content", output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        self.on_tool_end(error, run_id=run_id)


class _Tracer(Tracer):
    def __init__(self) -> None:
        self._runs = _Runs()
        register_configure_hook(ContextVar("pytest_advisors", default=self._runs), inheritable=True)

    def trace_of(self, call: HookCall) -> AgentTrace | None:
        callbacks: Any = ensure_config().get("callbacks")
        trace = self._runs.around.get(getattr(callbacks, "parent_run_id", None))
        if trace and not trace.advisors:
            kinds = [type(handler).__name__ for handler in callbacks.handlers]
            streams = any(kind.startswith(("StreamMessages", "_AstreamEvents")) for kind in kinds)
            trace.root.name = "a" * callbacks.is_async + ("stream" if streams else "call")
            announced(trace)
        if trace:
            trace.advisors = tuple(dict.fromkeys(trace.advisors + call.label.chain))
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
        replies = [each for each in _messages_in(result) if isinstance(each, AIMessage)]
        if replies and not stage.startswith("before"):
            return response_of(replies[-1])
        if isinstance(result, dict) and (messages := _messages_in(result)):
            return result | {"messages": [str(each.text) for each in messages]}
        return result

    def asks_for_a_retry(self, span: Span, call: HookCall) -> bool:
        return isinstance(call.result, dict) and call.result.get("jump_to") == "model"


@cache
def _tracer() -> _Tracer:
    """LangChain cannot drop a handler, so it gets ours only once something is traced."""
    return _Tracer()


def _messages_in(state: object) -> list[BaseMessage]:
    messages = state.get("messages") if isinstance(state, dict) else None
    listed = messages if isinstance(messages, list) else [messages]
    return [each for each in listed if isinstance(each, BaseMessage)]
