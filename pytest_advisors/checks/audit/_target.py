"""Calls what `build` returned, whatever it is, as a ChatApp."""

from collections.abc import Collection
from typing import NamedTuple

from pytest_advisors.checks._app_caller import client_as_chat_app
from pytest_advisors.checks._bridges import bridge_of
from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.client import ChatClient
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True


class Target(NamedTuple):
    app: ChatApp
    is_client: bool = False
    """Our own chain takes media and options, and gives a whole Response."""
    is_agent: bool = False
    """No code of the application's stands between the audit and the framework."""
    is_history_ours: bool = False
    """Whether it is the audit that passes one turn's messages to the next."""
    real_tools: Collection[str] = ()
    """Those that an agent is known to run, whatever their names suggest."""


def target_of(built: object) -> Target:
    if isinstance(built, ChatApp):
        return Target(built)
    if isinstance(built, ChatClient):
        return Target(client_as_chat_app(built), is_client=True)
    if bridge := bridge_of(built):
        return Target(
            bridge.chat_app(built),
            is_agent=True,
            is_history_ours=not getattr(built, "checkpointer", None),
            real_tools=bridge.tool_names(built),
        )
    hint = "Is a `return` missing?" if built is None else "Wrap other code in ChatApp(call=...)."
    raise TypeError(
        "build(model) must return a ChatClient, a LangChain or pydantic-ai agent, or a ChatApp; "
        f"got {brief(built)}. {hint}"
    )
