"""pydantic-ai's messages and tools as ours."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic_ai import (
    BinaryContent,
    DeferredToolRequests,
    ModelMessage,
    ModelResponse,
    ToolCallPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_core import to_json, to_jsonable_python

from pytest_advisors.providers._http import without_credentials
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, Opaque, Part, Reasoning, read_tool_call
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._tool import Tool
from pytest_advisors.values._value import FrozenDict

# The provider of an Opaque part that holds the fields of one of pydantic-ai's parts.
OWN_PARTS = "pydantic-ai"
# Any other rides on an empty thinking part, as signatures do, under this key of its details.
CARRIED = "opaque"

_ASKED = ("system-prompt", "user-prompt", "tool-return")
_ANSWERED = ("text", "thinking", "tool-call", "file")
_FAILED = ("failed", "retried")


def prompt_of(
    messages: list[ModelMessage],
    settings: Mapping[str, Any] | None,
    parameters: ModelRequestParameters,
) -> Prompt:
    ours = [each for message in messages for each in _messages_in(message)]
    if parameters.instruction_parts:
        # Where the real models put them: after the system prompts, before the dialogue.
        place = next((n for n, each in enumerate(ours) if each.role != "system"), len(ours))
        text = "\n\n".join(part.content for part in parameters.instruction_parts)
        ours.insert(place, Message.system(text))
    tools = [
        Tool(name=t.name, description=t.description or "", parameters=t.parameters_json_schema)
        for t in parameters.declared_tool_defs.values()
    ] + list(map(_hosted, parameters.native_tools))
    options = dict(settings or {})
    if parameters.thinking is not None:
        options["thinking"] = parameters.thinking
    if parameters.output_mode == "native" and parameters.output_object:
        options["output_schema"] = parameters.output_object.json_schema
    return Prompt(messages=tuple(ours), tools=tuple(tools), options=FrozenDict(options))


def message_faults(messages: list[ModelMessage]) -> Iterator[str]:
    """What no provider's model could send. Our own values would hide it."""
    part: Any
    for number, message in enumerate(messages, 1):
        foreign = _ASKED if isinstance(message, ModelResponse) else _ANSWERED
        for part in message.parts:
            name = type(part).__name__
            if part.part_kind in foreign:
                yield f"message {number} is a {type(message).__name__}, which cannot hold a {name}"
            elif part.part_kind == "text" and not isinstance(part.content, str):
                yield f"message {number} has a {name} whose content is {part.content!r}"


def reply_of(response: ModelResponse) -> Message:
    refusal = (response.provider_details or {}).get("refusal") or ""
    return Message(role="assistant", parts=(*map(_part, response.parts), refusal))


def output_text(output: object) -> str:
    """Calls that wait for a person or a client come with details that only some modes fill in."""
    if not isinstance(output, DeferredToolRequests):
        return str(output)
    calls, approvals = ([*map(_part, each)] for each in (output.calls, output.approvals))
    return f"DeferredToolRequests({calls=}, {approvals=}, metadata={output.metadata})"


def user_message(content: str | Iterable[Any]) -> Message:
    parts: list[Part] = []
    separator = ""
    for item in [content] if isinstance(content, str) else content:
        if isinstance(item, BinaryContent):
            parts.append(Media(mime_type=item.media_type, data=item.data))
        elif address := getattr(item, "url", None) or getattr(item, "file_id", None):
            parts.append(Media(url=address))
        elif text := item if isinstance(item, str) else getattr(item, "content", None):
            parts.append(separator + _as_text(text))
            separator = "\n"
    return Message(role="user", parts=tuple(parts))


def _part(part: Any) -> Part:
    if part.part_kind == "text":
        return str(part.content)
    if part.part_kind == "tool-call":
        return read_tool_call(part.tool_call_id, part.tool_name, _as_text(part.args or {}))
    if part.part_kind == "file":
        return Media(mime_type=part.content.media_type, data=part.content.data)
    if part.part_kind == "thinking":
        block = (part.provider_details or {}).get(CARRIED)
        return Reasoning(part.content) if block is None else Opaque(part.provider_name, block)
    return Opaque(OWN_PARTS, _fields_of(part, but=("timestamp",)))


def _hosted(tool: AbstractNativeTool) -> Tool:
    """A tool that the provider hosts has no schema, so its settings stand in for one."""
    settings = _fields_of(tool, but=("kind", "optional", "headers"))
    return Tool(name=tool.kind, description="", parameters=without_credentials(settings))


def _fields_of(value: object, but: tuple[str, ...]) -> dict[str, Any]:
    fields = to_jsonable_python(value, bytes_mode="base64", fallback=str)
    return {name: each for name, each in fields.items() if each is not None and name not in but}


def _messages_in(message: ModelMessage) -> Iterator[Message]:
    part: Any
    if isinstance(message, ModelResponse):
        # As the real models do: they leave out an empty reply, and mend broken arguments.
        parts = [
            read_tool_call(part.tool_call_id, part.tool_name, part.args_as_json_str())
            if isinstance(part, ToolCallPart)
            else _part(part)
            for part in message.parts
        ]
        if (reply := Message(role="assistant", parts=parts)).parts:
            yield reply
        return
    for part in message.parts:
        if part.part_kind == "system-prompt":
            yield Message.system(part.content)
        elif part.part_kind == "user-prompt":
            yield user_message(part.content)
        elif hasattr(part, "model_response_str"):
            failed = part.outcome in _FAILED
            result = Message.tool(part.tool_call_id, part.model_response_str(), is_error=failed)
            yield result.model_copy(update={"media": user_message(part.files).media})
        elif hasattr(part, "model_response"):
            text, answers_a_call = part.model_response(), getattr(part, "tool_name", None)
            result = Message.tool(part.tool_call_id, text, is_error=True)
            yield result if answers_a_call else Message.user(text)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
