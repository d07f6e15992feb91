"""What the checks need to know of LangChain."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.pregel import Pregel

from pytest_advisors.checks._bridges import Caller, described
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.engine._run import MODES, Mode
from pytest_advisors.integrations._frameworks.hooks import running_order
from pytest_advisors.integrations.langchain._assembly import assemblies_of
from pytest_advisors.integrations.langchain._chat_app import chat_app
from pytest_advisors.integrations.langchain._hooks import STAGES, hooks_of, stage_of
from pytest_advisors.integrations.langchain._lint import lint

__all__ = ["as_run", "assemblies_of", "callers", "chat_app", "lint", "name_of"]


__tracebackhide__ = True

_STREAM_MODES: Any = ["messages", "values"]


def name_of(layer: Any) -> str:
    hooks_of(layer)  # It refuses what is no middleware.
    return str(layer.name)


def as_run(layers: Sequence[Any], ranks: Sequence[int]) -> list[int]:
    return running_order(list(map(_stages, layers)), ranks)


def callers(loop: OwnLoop) -> dict[str, Caller]:
    ways = ("invoke", "stream", "ainvoke", "astream")
    return {way: _Caller(mode, loop) for way, mode in zip(ways, MODES, strict=True)}


def _stages(layer: Any) -> list[int]:
    stages = [STAGES.index(stage_of(hook)) for hook in hooks_of(layer)]
    # The list orders the tools and stream transformers that layers bring, too.
    brings = getattr(layer, "tools", ()) or layer.transformers
    return [*stages, len(STAGES)] if brings or not stages else stages


class _Caller:
    """A streaming client is taken to show all the assistant text of stream_mode="messages"."""

    def __init__(self, mode: Mode, loop: OwnLoop) -> None:
        self.mode = mode
        self.delivered = ""
        self._loop = loop
        self._history: list[Any] = []

    def __call__(self, agent: Any, turn: Any, /, **arguments: Any) -> None:
        self.delivered = ""
        if not isinstance(agent, Pregel):
            raise TypeError(
                "Expected a compiled graph, which create_agent(...) and StateGraph.compile() "
                f"return; got {described(agent)}."
            )
        if agent.checkpointer:
            self._history = []
            arguments.setdefault("config", {"configurable": {"thread_id": "parity"}})
        given = (
            {"messages": [*self._history, HumanMessage(turn)]} if isinstance(turn, str) else turn
        )
        if self.mode == "stream":
            for event in agent.stream(given, stream_mode=_STREAM_MODES, **arguments):
                self._receive(*event)
        elif self.mode == "astream":
            self._loop.run(
                self._drain(agent.astream(given, stream_mode=_STREAM_MODES, **arguments))
            )
        else:
            if self.mode == "acall":
                self._receive("values", self._loop.run(agent.ainvoke(given, **arguments)))
            else:
                self._receive("values", agent.invoke(given, **arguments))
            self._receive("messages", self._history[-1:])

    async def _drain(self, events: Any) -> None:
        async for event in events:
            self._receive(*event)

    def _receive(self, kind: str, content: Any) -> None:
        if kind == "values":
            self._history = content.get("messages", self._history)
        elif isinstance(content[0], AIMessage):
            self.delivered += content[0].text
