"""Which tools a prompt lets the model call, and which it makes it call."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_advisors.fakes._replies import Reply
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._tool import Tool
from pytest_advisors.values._transcript import clip


def forced_tools(prompt: Prompt) -> Sequence[Tool]:
    """The tools of which `tool_choice`, in any provider's spelling, says one must be called."""
    choice = prompt.options.get("tool_choice")
    if isinstance(choice, dict):
        named = choice.get("function")
        choice = (named if isinstance(named, dict) else choice).get("name") or choice.get("type")
    if choice in ("any", "required", True):
        return prompt.tools
    return [tool for tool in prompt.tools if tool.name == choice]


def required_of_a_list(prompt: Prompt) -> Sequence[Tool]:
    """Those of `allowed_tools`, if one must be called. A JSON reply does not become that call."""
    choice = prompt.options.get("tool_choice")
    if not isinstance(choice, dict):
        return []
    inner = choice.get("allowed_tools")  # Chat Completions nests what Responses does not.
    allowed = inner if isinstance(inner, dict) else choice
    listed = repr(allowed.get("tools")) if allowed.get("mode") == "required" else ""
    return [tool for tool in prompt.tools if f"'name': {tool.name!r}" in listed]


def forbids_calls(prompt: Prompt) -> bool:
    return prompt.options.get("tool_choice") in ("none", {"type": "none"})


def allows_parallel_calls(prompt: Prompt) -> bool:
    choice = prompt.options.get("tool_choice")
    is_disabled = isinstance(choice, Mapping) and choice.get("disable_parallel_tool_use")
    return prompt.options.get("parallel_tool_calls") is not False and not is_disabled


def why_not_callable(name: str, prompt: Prompt) -> str | None:
    """Why a real model would not ask for that tool."""
    choice = prompt.options.get("tool_choice")
    if forbids_calls(prompt):
        return 'has tool_choice "none"'
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        return None if repr(name) in repr(choice) else "leaves it out of allowed_tools"
    if _has_unlisted_tools(prompt):
        return None
    offered = [tool.name for tool in prompt.tools]
    if name in offered:
        forced = [tool.name for tool in forced_tools(prompt)]
        return f"forces a call to {forced[0]}" if forced and name not in forced else None
    return f"offers only {clip(', '.join(offered), 200)}" if offered else "offers no tools"


def _has_unlisted_tools(prompt: Prompt) -> bool:
    """Legacy functions, those that the provider stores, and those in a namespace or a search."""
    return bool(prompt.options.keys() & {"functions", "prompt", "cachedContent"}) or any(
        "tools" in tool.parameters or tool.name == "tool_search" for tool in prompt.tools
    )


def as_forced_call(reply: Reply, tools: Sequence[Tool]) -> Reply:
    """Frameworks get structured output by forcing a call, so a JSON reply becomes that call."""
    if reply.status or reply.message.tool_calls:
        return reply
    try:
        value = json.loads(reply.message.text)
    except (ValueError, RecursionError):
        return reply
    # Frameworks list their output tools last, so that wins a tie.
    tool = min(reversed(tools), key=lambda each: len(fields_of(each) ^ _keys(value)))
    if not isinstance(value, dict):
        value = dict.fromkeys(fields_of(tool), value)
    call = ToolCall(id="", name=tool.name, arguments=value)
    return replace(reply, message=Message.assistant(tool_calls=[call]), chunks=None)


def _keys(value: Any) -> set[str]:
    """pydantic-ai wraps an output that is no object in one with this key."""
    return set(value) if isinstance(value, dict) else {"response"}


def fields_of(tool: Tool) -> set[str]:
    properties = tool.parameters.get("properties")
    return set(properties) if isinstance(properties, dict) else set()
