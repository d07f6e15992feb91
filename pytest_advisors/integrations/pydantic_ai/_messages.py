"""pydantic-ai's messages and tools as ours."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic_ai import BinaryContent, ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_core import to_json

from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, read_tool_call
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._tool import Tool
from pytest_advisors.values._value import FrozenDict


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
    ]
    options = dict(settings or {})
    if parameters.thinking is not None:
        options["thinking"] = parameters.thinking
    if parameters.output_mode == "native" and parameters.output_object:
        options["output_schema"] = parameters.output_object.json_schema
    return Prompt(messages=tuple(ours), tools=tuple(tools), options=FrozenDict(options))


def reply_of(response: ModelResponse) -> Message:
    text = "".join(part.content for part in response.parts if part.part_kind == "text")
    calls = [
        read_tool_call(call.tool_call_id, call.tool_name, _as_text(call.args or {}))
        for call in response.tool_calls
    ]
    return Message.assistant(text, calls)


def user_message(content: str | Iterable[Any]) -> Message:
    texts, media = [], []
    for item in [content] if isinstance(content, str) else content:
        if isinstance(item, BinaryContent):
            media.append(Media(mime_type=item.media_type, data=item.data))
        elif address := getattr(item, "url", None) or getattr(item, "file_id", None):
            media.append(Media(url=address))
        elif text := item if isinstance(item, str) else getattr(item, "content", None):
            texts.append(_as_text(text))
    return Message.user("\n".join(texts), media=media)


def _messages_in(message: ModelMessage) -> Iterator[Message]:
    if isinstance(message, ModelResponse):
        yield reply_of(message)
        return
    part: Any
    for part in message.parts:
        if part.part_kind == "system-prompt":
            yield Message.system(part.content)
        elif part.part_kind == "user-prompt":
            yield user_message(part.content)
        elif hasattr(part, "model_response_str"):
            result = Message.tool(part.tool_call_id, part.model_response_str())
            yield result.model_copy(update={"media": user_message(part.files).media})
        elif hasattr(part, "model_response"):
            text, answers_a_call = part.model_response(), getattr(part, "tool_name", None)
            yield Message.tool(part.tool_call_id, text) if answers_a_call else Message.user(text)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
