"""LangChain's messages and tools as ours."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from pytest_advisors.providers._protocol import ToolDefinition
from pytest_advisors.values._data_urls import media_at
from pytest_advisors.values._messages import Message, Role, Usage
from pytest_advisors.values._parts import Media, ToolCall
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._value import FrozenDict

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
        messages=tuple(map(message_of, messages)),
        tools=tuple(each.tool() for each in tools),
        options=FrozenDict(options),
    )


def message_of(message: BaseMessage) -> Message:
    kind = getattr(message, "role", message.type).removesuffix("MessageChunk").lower()
    calls = []
    if isinstance(message, AIMessage):
        calls = [
            ToolCall(id=call["id"] or "", name=call["name"], arguments=call["args"])
            for call in message.tool_calls
        ] + [
            ToolCall(id=call["id"] or "", name=call["name"] or "", unparsed=call["args"])
            for call in message.invalid_tool_calls
        ]
    blocks: list[Any] = [] if isinstance(message.content, str) else message.content_blocks
    # A streamed reply may be in several blocks. Others are joined as the providers' fakes do.
    texts = [
        block["text"] for block in blocks if block["type"].startswith("text") and "text" in block
    ]
    return Message(
        role=_ROLES.get(kind, "user"),
        text="\n".join(texts)
        if texts and not isinstance(message, AIMessage)
        else str(message.text),
        tool_calls=tuple(calls),
        tool_call_id=getattr(message, "tool_call_id", None),
        media=tuple(filter(None, map(_media, blocks))),
    )


def response_of(message: BaseMessage) -> Response:
    counts = getattr(message, "usage_metadata", None)
    usage = counts and Usage(
        prompt_tokens=counts["input_tokens"], completion_tokens=counts["output_tokens"]
    )
    return Response(message=message_of(message), usage=usage or None)


def _media(block: Mapping[str, Any]) -> Media | None:
    address = block.get("url") or block.get("file_id")
    if "base64" in block:
        address = f"data:{block.get('mime_type', '')};base64,{block['base64']}"
    try:
        return media_at(address) if address else None
    except ValueError:
        return Media(url=address)  # Tests often have a placeholder for the bytes.
