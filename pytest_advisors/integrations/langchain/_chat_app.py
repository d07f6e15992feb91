"""A LangChain agent as a ChatApp."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from inspect import signature
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels import EphemeralValue
from langgraph.pregel import Pregel

from pytest_advisors.checks._app_caller import Misuse
from pytest_advisors.checks._bridges import AgentTurn
from pytest_advisors.checks._chat_app import ChatApp, StatefulApp
from pytest_advisors.values._errors import did_you_mean

__tracebackhide__ = True

STREAM_MODES = ["messages", "values"]
_INTERRUPTS = "__interrupt__"
_DETAILS = ("name", "additional_kwargs", "response_metadata", "usage_metadata")
_OF_A_RESULT = (*_DETAILS, "content", "status", "artifact")
# LangGraph takes any other keyword too, and drops it.
_KEYWORDS = {
    *signature(Pregel.invoke).parameters,
    *signature(Pregel.stream).parameters,
    *("conversation_id", "checkpoint_during"),
} - {"self", "kwargs"}


def chat_app(agent: Any) -> ChatApp:
    if not hasattr(agent, "checkpointer"):
        raise TypeError(
            f"Expected an agent from create_agent; got {type(agent).__name__}. "
            "Wrap other LangChain code in ChatApp(call=...)."
        )
    chat = _ChatWithResults(agent)
    return StatefulApp(
        call=chat.call,
        stream=chat.stream,
        acall=chat.acall,
        astream=chat.astream,
        states=chat.states,
    )


def tools_of(agent: Any) -> dict[str, Any]:
    nodes = getattr(agent, "nodes", {}).values()
    found = (getattr(node.bound, "tools_by_name", {}) for node in nodes)
    return {name: tool for tools in found for name, tool in tools.items()}


class Chat:
    """A streaming client is taken to show all the assistant text of stream_mode="messages".

    Without a checkpointer, each finished turn's messages are passed to the next.
    """

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._histories: dict[str, list[Any]] = {}
        self.is_paused = False
        """Whether the last turn ended in an `interrupt`."""
        self.state: dict[str, Any] = {}
        """What else `invoke` would have returned, with the last message's details."""
        self.states: dict[str, dict[str, Any]] = {}
        self._last_reply = AIMessage("")
        self._streamed_reasoning: dict[str | None, str] = defaultdict(str)
        """By the message's id, since a hook's or a tool's own call is streamed too."""

    @property
    def last_turn(self) -> AgentTurn:
        reply, streamed = self._last_reply, self._streamed_reasoning
        reasoning = streamed.get(reply.id, "") if streamed else _reasoning_in(reply)
        return AgentTurn(reasoning, self.is_paused, self.state)

    def call(self, turn: Any, conversation_id: str, /, **arguments: Any) -> str:
        state = self._agent.invoke(**self._arguments(turn, conversation_id, arguments))
        return self._finished(conversation_id, state)

    async def acall(self, turn: Any, conversation_id: str, /, **arguments: Any) -> str:
        state = await self._agent.ainvoke(**self._arguments(turn, conversation_id, arguments))
        return self._finished(conversation_id, state)

    def stream(self, turn: Any, conversation_id: str, /, **arguments: Any) -> Iterator[str]:
        given = self._arguments(turn, conversation_id, arguments)
        state: dict[str, Any] = {}
        with closing(self._agent.stream(**given, stream_mode=STREAM_MODES)) as events:
            for kind, content in events:
                state = _after(state, content) if kind == "values" else state
                yield self._shown(content[0]) if kind == "messages" else ""
        self._finished(conversation_id, state)
        yield self._unspoken(state)

    async def astream(
        self, turn: Any, conversation_id: str, /, **arguments: Any
    ) -> AsyncIterator[str]:
        given = self._arguments(turn, conversation_id, arguments)
        state: dict[str, Any] = {}
        async with aclosing(self._agent.astream(**given, stream_mode=STREAM_MODES)) as events:
            async for kind, content in events:
                state = _after(state, content) if kind == "values" else state
                yield self._shown(content[0]) if kind == "messages" else ""
        self._finished(conversation_id, state)
        yield self._unspoken(state)

    def _arguments(self, turn: Any, conversation_id: str, given: dict[str, Any]) -> dict[str, Any]:
        for name in sorted(given.keys() - _KEYWORDS):
            hint = did_you_mean(name, [*_KEYWORDS, "raises", "modes"])
            raise Misuse(
                f"The agent would ignore {name}=.{hint or ' Take it out.'} Its own arguments, "
                "such as context= and config=, are passed on."
            )
        history = self._histories.get(conversation_id, [])
        self._streamed_reasoning.clear()
        state = {"messages": [*history, HumanMessage(turn)]} if isinstance(turn, str) else turn
        config = given.get("config", {})
        if self._agent.checkpointer:
            configurable = {"thread_id": conversation_id, **config.get("configurable", {})}
            config = {**config, "configurable": configurable}
        return {**given, "input": state, "config": config}

    def _shown(self, message: Any) -> str:
        if isinstance(message, AIMessage):
            self._streamed_reasoning[message.id] += _reasoning_in(message)
        return _text(message)

    def _finished(self, conversation_id: str, state: dict[str, Any]) -> str:
        messages, self.is_paused = state.get("messages", []), bool(state.get(_INTERRUPTS))
        returned = {key: state[key] for key in state if self._is_output(key)}
        replies = (each for each in reversed(messages) if isinstance(each, AIMessage))
        self._last_reply = next(replies, self._last_reply)
        last = _last_results(messages) or messages[-1:]
        returned["messages"] = dict(enumerate(map(_details, last), -len(last)))
        self.state = self.states[conversation_id] = returned
        if not self._agent.checkpointer:
            self._histories[conversation_id] = messages
        return self._unspoken(state) or "".join(map(_text, messages[-1:]))

    def _unspoken(self, state: dict[str, Any]) -> str:
        """The answer, if it came as a tool call and so as no text."""
        value = state.get("structured_response")
        return "" if value is None or any(map(_text, state["messages"][-1:])) else str(value)

    def _is_output(self, key: str) -> bool:
        """A stream shows private keys too, and may end after an ephemeral one is cleared."""
        is_ephemeral = isinstance(self._agent.channels.get(key), EphemeralValue)
        return key in self._agent.output_channels and not is_ephemeral


class _ChatWithResults(Chat):
    """Parity does without this: it compares results as state, where an id may vary."""

    def _unspoken(self, state: dict[str, Any]) -> str:
        tools = tools_of(self._agent).items()
        direct = {name for name, tool in tools if getattr(tool, "return_direct", False)}
        results = _last_results([] if self.is_paused else state.get("messages", []))
        texts = (each.text for each in results if each.name in direct)
        return super()._unspoken(state) or "\n".join(texts)


def _last_results(messages: list[Any]) -> list[Any]:
    return [*takewhile(lambda message: isinstance(message, ToolMessage), reversed(messages))][::-1]


def _after(state: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """An interrupt comes in an event of its own, which need not be the last."""
    return state | values if _INTERRUPTS in state or _INTERRUPTS in values else values


def _details(message: Any) -> dict[str, Any]:
    names = _OF_A_RESULT if isinstance(message, ToolMessage) else _DETAILS
    return {name: getattr(message, name, None) for name in names}


def _text(message: Any) -> str:
    return str(message.text) if isinstance(message, AIMessage) else ""


def _reasoning_in(message: AIMessage) -> str:
    return "".join(str(block.get("reasoning") or "") for block in message.content_blocks)
