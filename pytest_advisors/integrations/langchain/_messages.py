"""LangChain's messages and tools as ours."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from pytest_advisors.providers._json import mapping
from pytest_advisors.providers._protocol import ToolDefinition, unknown_choice
from pytest_advisors.providers.chat._messages import PROVIDER
from pytest_advisors.values._data_urls import media_at
from pytest_advisors.values._messages import Message, Role, Usage
from pytest_advisors.values._parts import Media, Opaque, Part, Reasoning, ToolCall
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._value import FrozenDict

# The provider of an Opaque part that is one of LangChain's content blocks.
OWN_BLOCKS = "langchain"

_CALLS = ("tool_call", "tool_call_chunk", "invalid_tool_call")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("ai", "assistant"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    "tool": "tool",
}


def prompt_of(messages: Iterable[BaseMessage], settings: Mapping[str, Any]) -> Prompt:
    """`settings` are what the model is called with: its tools and its options."""
    options = {
        k: v
        for k, v in settings.items()
        if v is not None and not k.startswith(("tools", "stream", "_"))
    }
    tools = [
        ToolDefinition.model_validate(
            each if isinstance(each, dict) else convert_to_openai_tool(each)
        )
        for each in settings.get("tools") or ()
    ]
    return Prompt(
        messages=tuple(map(_as_sent, messages)),
        tools=tuple(each.tool() for each in tools),
        options=FrozenDict(options),
    )


def message_faults(messages: Iterable[BaseMessage]) -> Iterator[str]:
    """What no provider's model could send. Our own values would hide it."""
    for number, message in enumerate(messages, 1):
        if message.type == "remove":
            yield f"message {number} is a RemoveMessage, which is for a graph's state"
        content = message.content if isinstance(message.content, list) else []
        blocks = [each for each in content if isinstance(each, dict)]
        if any(each.get("type") == "text" and "text" not in each for each in blocks):
            yield f"message {number} has a text block with no 'text'"
        for call in getattr(message, "tool_calls", ()):
            try:
                json.dumps(call["args"])
            except TypeError as error:
                yield f"in message {number}, the arguments for {call['name']} are no JSON ({error})"


def _as_sent(message: BaseMessage) -> Message:
    """With its speaker's name, which Chat Completions takes for all but a tool."""
    ours, name = message_of(message), message.name or message.additional_kwargs.get("name")
    if not name or message.type == "function" or ours.role == "tool":
        return ours
    return ours.model_copy(update={"parts": (*ours.parts, Opaque(PROVIDER, {"name": name}))})


def message_of(message: BaseMessage) -> Message:
    kind = getattr(message, "role", message.type).removesuffix("MessageChunk").lower()
    parts = _parts_of_reply(message) if isinstance(message, AIMessage) else _parts_given(message)
    return Message(
        role=_ROLES.get(kind, "user"),
        parts=tuple(parts),
        tool_call_id=getattr(message, "tool_call_id", None),
        is_error=getattr(message, "status", None) == "error",
    )


def response_of(message: BaseMessage) -> Response:
    counts = getattr(message, "usage_metadata", None)
    usage = counts and Usage(
        prompt_tokens=counts["input_tokens"],
        completion_tokens=counts["output_tokens"],
        cached_tokens=counts.get("input_token_details", {}).get("cache_read") or 0,
        reasoning_tokens=counts.get("output_token_details", {}).get("reasoning") or 0,
    )
    return Response(message=message_of(message), usage=usage or None)


def _parts_given(message: BaseMessage) -> Iterator[Part]:
    """Blocks of text are joined as the providers' fakes join them."""
    separator = ""
    block: Any
    for block in message.content_blocks:
        if block["type"].startswith("text") and "text" in block:
            yield separator + block["text"]
            separator = "\n"
        elif media := _media(block):
            yield media


def _parts_of_reply(message: AIMessage) -> Iterator[Part]:
    """Layers edit `tool_calls` and leave the content, so that only says where each call stands."""
    calls = [
        ToolCall(id=call["id"] or "", name=call["name"], arguments=call["args"])
        for call in message.tool_calls
    ] + [
        ToolCall(id=call["id"] or "", name=call["name"] or "", unparsed=call["args"])
        for call in message.invalid_tool_calls
    ]
    block: Any
    for block in message.content_blocks:
        if block["type"] not in _CALLS:
            yield _part(block)
        elif call := next((each for each in calls if each.id == block.get("id")), None):
            calls.remove(call)
            yield call
    yield from calls


def _part(block: Mapping[str, Any]) -> Part:
    kind = block["type"]
    if kind in ("text", "refusal"):
        return str(block.get(kind, ""))
    if kind == "reasoning":
        return Reasoning(block.get(kind, ""))
    if kind == "non_standard" and (provider := block.get("extras", {}).get("provider")):
        return Opaque(provider, block["value"])
    return _media(block) or Opaque(OWN_BLOCKS, {k: v for k, v in block.items() if k != "index"})


def _media(block: Mapping[str, Any]) -> Media | None:
    address, mime_type = block.get("url") or block.get("file_id"), block.get("mime_type") or ""
    if "base64" in block:
        address = f"data:{mime_type};base64,{block['base64']}"
    if not address:
        return None
    try:
        media = media_at(address)
    except ValueError:
        return Media(url=address)  # Tests often have a placeholder for the bytes.
    return media._with(name=block.get("extras", {}).get("filename") or "")


def choice_faults(messages: Sequence[BaseMessage], prompt: Prompt) -> Iterator[str]:
    """A hosted tool is chosen by its type, and a system message's blocks may define a tool."""
    has_blocks = any(
        each.type == "system" and not isinstance(each.content, str) for each in messages
    )
    if prompt.tools and all("properties" in t.parameters for t in prompt.tools) and not has_blocks:
        choice = prompt.options.get("tool_choice")
        if not isinstance(choice, str):
            choice = mapping(mapping(choice).get("function") or choice).get("name")
        if str(choice).lower() not in ("auto", "none", "any", "required", "validated"):
            yield from (fault.explanation for fault in unknown_choice(choice, prompt))
