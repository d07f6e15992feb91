"""Chat Completions' messages, to and from ours.

An opaque block with a `type` is a piece of content. One with a `call` holds further fields of that
tool call, and any other holds further fields of the message.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

from pytest_advisors.providers._content import (
    blocks_in,
    is_uploaded,
    linked_media,
    message_of,
    mime_type_of,
    opaque,
    own_block,
)
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, objects, one_of, picked, without
from pytest_advisors.providers._openai import audio_in, custom_call, custom_input, file_in
from pytest_advisors.values._data_urls import base64_of, media_at, url_of
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import (
    Media,
    Opaque,
    Part,
    Reasoning,
    ToolCall,
    arguments_text,
    read_tool_call,
    text_of,
)

PROVIDER = "openai"
# OpenAI sends no reasoning here. The compatible servers that do have three places for it.
USUAL_KEY, OTHER_KEY, IN_CONTENT = "reasoning_content", "reasoning", "thinking"
REASONING_IN = "reasoning_in"
"""The opaque field that says which place it came in, if not the usual one."""

_ROLES = {"developer": "system", "function": "tool"}
_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav", "vnd.wave": "wav"}


def read_message(sent: Json) -> Message:
    role = one_of(sent, "role", "user", "assistant", "system", "tool", "developer", "function")
    parts: list[Part] = []
    if thought := maybe(sent, USUAL_KEY, str) or maybe(sent, OTHER_KEY, str):
        parts.append(Reasoning(thought))
    parts += [*content_in(sent), maybe(sent, "refusal", str)]
    calls = objects(sent, "tool_calls")
    parts += map(_read_call, calls)
    # Before there were tool calls, a result named its function and there was no id.
    if function := maybe(sent, "function_call", dict):
        parts.append(_read_call({"id": function.get("name"), "function": function}))
    for call in calls:
        parts += call_fields(call["id"], call)
    if role in ("tool", "function"):
        call_id = need(sent, "tool_call_id" if role == "tool" else "name", str)
        return message_of("tool", parts, tool_call_id=call_id)
    parts += opaque(PROVIDER, picked(sent, "name", "audio", "reasoning_details"))
    return message_of(_ROLES.get(role, role), parts)  # type: ignore[arg-type]


def content_in(sent: Json) -> Iterator[Part]:
    for block in blocks_in(sent):
        kind = need(block, "type", str)
        if kind in ("text", "refusal"):
            yield need(block, kind, str)
        elif kind == IN_CONTENT:
            yield Reasoning(text_of(content_in({"content": block.get(kind)})))
        elif kind in ("image_url", "video_url", "audio_url", "document_url"):
            place = block.get(kind)
            link = place if isinstance(place, dict) else {"url": place}
            yield linked_media(link, "url", name=maybe(block, "document_name", str))
        elif kind == "file":
            yield file_in(maybe(block, "file", dict) or block)
        elif kind == "input_audio":
            yield audio_in(block)
        else:
            yield Opaque(PROVIDER, block)


def call_fields(call_id: str, call: Json) -> Iterator[Opaque]:
    """Gemini's compatible endpoint puts its signatures here."""
    if extra := picked(call, "extra_content"):
        yield Opaque(PROVIDER, {"call": call_id, **extra})


def _read_call(call: Json) -> ToolCall:
    call_id = need(call, "id", str)
    if call.get("type") == "custom":
        return custom_call(call_id, need(call, "custom", dict))
    function = need(call, "function", dict)
    return read_tool_call(call_id, need(function, "name", str), need(function, "arguments", str))


def write_messages(messages: Iterable[Message], custom: Collection[str]) -> Iterator[Json]:
    for are_results, run in groupby(messages, lambda message: message.role == "tool"):
        if not are_results:
            yield from (_write_message(each, custom) for each in run)
            continue
        # A result can only be text, so its attachments follow the results as the user's.
        shown: list[Part] = []
        for result in run:
            yield {"role": "tool", "tool_call_id": result.tool_call_id, "content": result.text}
            if result.media:
                shown += [f"Attached to the result of {result.tool_call_id}:", *result.media]
        if shown:
            yield _write_message(Message(role="user", parts=shown), custom)


def _write_message(message: Message, custom: Collection[str]) -> Json:
    content = [block for part in message.parts for block in _write_content(part)]
    fields = message_fields(message)
    place = fields.pop(REASONING_IN, USUAL_KEY)
    opaques = (part for part in message.parts if isinstance(part, Opaque))
    if message.reasoning and all(part.provider == PROVIDER for part in opaques):
        if place == IN_CONTENT:
            content.insert(0, thinking_block(message.reasoning))
        else:
            fields[place] = message.reasoning
    only_text = not message.media and all(block["type"] == "text" for block in content)
    sent: Json = {"role": message.role, "content": message.text if only_text else content}
    if message.tool_calls:
        sent["content"] = sent["content"] or None
        sent["tool_calls"] = write_calls(message, custom)
    # Citations are for the caller. The API's types have no place for them in a request.
    return sent | without(fields, "annotations")


def thinking_block(thought: str) -> Json:
    return {"type": IN_CONTENT, IN_CONTENT: [{"type": "text", "text": thought}]}


def message_fields(message: Message) -> Json:
    fields: Json = {}
    for part in message.parts:
        block = own_block(PROVIDER, part)
        fields |= {} if "type" in block or "call" in block else block
    return fields


def write_calls(message: Message, custom: Collection[str]) -> list[Json]:
    blocks = [own_block(PROVIDER, part) for part in message.parts]
    extras = {block["call"]: without(block, "call") for block in blocks if "call" in block}
    calls = []
    for call in message.tool_calls:
        kind, given = "function", {"arguments": arguments_text(call)}
        if call.name in custom:
            kind, given = "custom", {"input": custom_input(call)}
        sent = {"id": call.id, "type": kind, kind: {"name": call.name, **given}}
        calls.append(sent | extras.get(call.id, {}))
    return calls


def _write_content(part: Part) -> Iterator[Json]:
    if isinstance(part, str):
        yield {"type": "text", "text": part}
    elif isinstance(part, Media):
        yield _attachment(part)
    elif "type" in (block := own_block(PROVIDER, part)):
        yield block


def _attachment(media: Media) -> Json:
    mime_type = mime_type_of(media)
    kind, _, form = mime_type.partition(";")[0].partition("/")
    if is_uploaded(media):
        return {"type": "file", "file": {"file_id": media.url}}
    if kind in ("image", ""):
        return {"type": "image_url", "image_url": {"url": url_of(media)}}
    if media.url and media.url.startswith("data:"):
        return _attachment(media_at(media.url)._with(name=media.name))
    if media.data is None:
        raise ModelError(
            f"Chat Completions takes only images by URL, and {media.url} is {mime_type}. "
            "Download it, and give Media its data=.",
            400,
        )
    if kind == "text":
        title = f"{media.name}:\n" if media.name else ""
        return {"type": "text", "text": title + media.data.decode(errors="replace")}
    if kind == "audio":
        audio = {"data": base64_of(media), "format": _AUDIO_FORMATS.get(form, form)}
        return {"type": "input_audio", "input_audio": audio}
    name = media.name or f"file.{form}"
    return {"type": "file", "file": {"filename": name, "file_data": url_of(media)}}
