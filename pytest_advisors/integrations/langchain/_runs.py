"""Follows LangChain's callbacks: where a run, a model call and a tool begin and end."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage

from pytest_advisors.integrations._frameworks.agent_trace import (
    AgentTrace,
    ModelCall,
    Place,
    is_watched,
)
from pytest_advisors.integrations._frameworks.tracing import Label
from pytest_advisors.integrations.langchain._messages import message_of, prompt_of, response_of
from pytest_advisors.integrations.langchain._tool_layers import labels_around_tools
from pytest_advisors.tracing._span import Span
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall

__tracebackhide__ = True

# How LangGraph marks the run of a node.
NODE_TAG = "graph:step:"


class Runs(BaseCallbackHandler):
    """Follows every graph. One is announced as a trace only if it has a traced layer."""

    run_inline = True

    def __init__(self, note_layer: Callable[[Label], object]) -> None:
        self._note_layer = note_layer
        self._around_tools: dict[UUID | None, list[Label]] = {}
        self.places: dict[UUID | None, Place] = {}
        """By the id of each run that is going on inside a graph."""
        self.saw_a_node = False
        self._names: dict[UUID | None, str] = {}
        self._graphs: dict[UUID | None, AgentTrace] = {}
        self._models: dict[UUID, ModelCall] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **about: Any) -> None:
        parent = about.get("parent_run_id")
        is_node = any(tag.startswith(NODE_TAG) for tag in about.get("tags") or ())
        self.saw_a_node |= is_node
        if not is_node and is_watched():
            self._around_tools[run_id] = labels_around_tools()
        elif parent in self._around_tools:
            self._around_tools[run_id] = self._around_tools[parent]
        if is_node and is_watched():
            if parent not in self._graphs:
                self._graphs[parent] = self._new_trace(parent, inputs)
            self.places[run_id] = Place(self._graphs[parent])
        elif parent in self.places:
            self.places[run_id] = self.places[parent]
            self._names[run_id] = about.get("name") or "LangGraph"

    def _new_trace(self, graph: UUID | None, state: object) -> AgentTrace:
        asked = [each for each in messages_in(state) if isinstance(each, HumanMessage)]
        name = self._names.get(graph, "LangGraph")
        return AgentTrace(
            str(asked[-1].text) if asked else "",
            "call",
            self.places.get(graph),
            "agent" if name == "LangGraph" else name,
        )

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **about: Any) -> None:
        if trace := self._leave(run_id):
            messages = messages_in(outputs)
            trace._finish(message_of(messages[-1]) if messages else Message.assistant())

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if trace := self._leave(run_id):
            trace._finish(error)

    def _leave(self, run_id: UUID) -> AgentTrace | None:
        """Forgets the run, and gives its trace if it was a graph's."""
        self.places.pop(run_id, None)
        self._names.pop(run_id, None)
        self._around_tools.pop(run_id, None)
        return self._graphs.pop(run_id, None)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **about: Any
    ) -> None:
        if place := self.places.get(about.get("parent_run_id")):
            for label in self._around_tools.get(about.get("parent_run_id"), ()):
                self._note_layer(label)
            prompt = prompt_of(messages[0], about.get("invocation_params") or {})
            call = place.trace._begin_model_call(serialized["name"], prompt, place.span)
            self._models[run_id] = call
            # LangGraph streams a hook's own model call to the client too, unless it is tagged.
            leaks = "stream" in place.trace.mode and "nostream" not in (about["tags"] or ())
            if call.ask and leaks and not place.tool:
                place.span.diverged = True

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if chunk is not None and run_id in self._models:
            self._models[run_id].pieces.append(str(chunk.text))

    def on_llm_end(self, response: Any, *, run_id: UUID, **about: Any) -> None:
        if call := self._models.pop(run_id, None):
            call.end(response_of(response.generations[0][0].message))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if call := self._models.pop(run_id, None):
            call.end(error)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **about: Any) -> None:
        if place := self.places.get(about.get("parent_run_id")):
            call = ToolCall(id="", name=serialized["name"], arguments=about.get("inputs") or {})
            span = place.trace._start(Span("tool", call.name, call), place.span)
            self.places[run_id] = Place(place.trace, span)

    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        if place := self.places.pop(run_id, None):
            # A tool that updates the state returns a Command, with its result among the messages.
            *_, result = output, *messages_in(getattr(output, "update", None))
            place.trace._end(place.span, getattr(result, "content", result))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if place := self.places.pop(run_id, None):
            place.trace._end(place.span, error)


def messages_in(state: object) -> list[BaseMessage]:
    messages = state.get("messages") if isinstance(state, dict) else None
    listed = messages if isinstance(messages, list) else [messages]
    return [each for each in listed if isinstance(each, BaseMessage)]
