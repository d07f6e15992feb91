"""What the checks need to know of LangChain."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from pytest_advisors.checks._bridges import Caller
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.engine._run import MODES
from pytest_advisors.integrations._frameworks.caller import AgentCaller
from pytest_advisors.integrations._frameworks.hooks import running_order
from pytest_advisors.integrations.langchain._assembly import assemblies_of
from pytest_advisors.integrations.langchain._chat_app import Chat, chat_app, tools_of
from pytest_advisors.integrations.langchain._hooks import STAGES, hooks_of, stage_of
from pytest_advisors.integrations.langchain._lint import lint

__all__ = ["as_run", "assemblies_of", "callers", "chat_app", "lint", "name_of", "tool_names"]


__tracebackhide__ = True


def name_of(layer: Any) -> str:
    hooks_of(layer)  # It refuses what is no middleware.
    return str(layer.name)


def as_run(layers: Sequence[Any], ranks: Sequence[int]) -> list[int]:
    return running_order(list(map(_stages, layers)), ranks)


def tool_names(agent: Any) -> set[str]:
    tools = tools_of(agent).items()
    return {name for name, tool in tools if not _is_an_output(getattr(tool, "func", None))}


def _is_an_output(function: object) -> bool:
    """A graph may list its output's model among the tools, and route that call elsewhere."""
    return isinstance(function, type) and issubclass(function, BaseModel)


def callers(loop: OwnLoop) -> dict[str, Caller]:
    ways = ("invoke", "stream", "ainvoke", "astream")
    return {
        way: AgentCaller(Chat, getattr(Chat, mode), mode, loop)
        for way, mode in zip(ways, MODES, strict=True)
    }


def _stages(layer: Any) -> list[int]:
    stages = [STAGES.index(stage_of(hook)) for hook in hooks_of(layer)]
    # The list orders the tools and stream transformers that layers bring, too.
    brings = getattr(layer, "tools", ()) or layer.transformers
    return [*stages, len(STAGES)] if brings or not stages else stages
