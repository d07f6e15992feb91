"""Responses' items, to and from parts.

An opaque block with a `type` is an item. A reasoning item follows its text, and lacks it. A block
with no `type` holds further fields of the text or call before it.
"""

from collections.abc import Collection, Iterator

from pytest_advisors.providers._content import blocks_in, linked_media, opaque, own_block
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import need, objects, picked, without
from pytest_advisors.providers._openai import audio_in, custom_call, custom_input, file_in
from pytest_advisors.providers._signatures import signature_of
from pytest_advisors.values._parts import (
    Opaque,
    Part,
    Reasoning,
    ToolCall,
    arguments_text,
    read_tool_call,
)
from pytest_advisors.values._requests import Response

PROVIDER = "openai-responses"
BETWEEN_SUMMARIES = "\n\n"
SEALED = "encrypted_content"
RESULTS = ("function_call_output", "custom_tool_call_output")


def content_in(item: Json, key: str = "content") -> Iterator[Part]:
    for block in blocks_in(item, key, "input_text"):
        kind = need(block, "type", str)
        if kind in ("input_text", "output_text", "text"):
            yield need(block, "text", str)
            yield from opaque(PROVIDER, picked(block, "annotations"))
        elif kind == "refusal":
            yield need(block, kind, str)
        elif kind == "input_image":
            yield linked_media(block, "image_url", "file_id")
        elif kind == "input_file":
            yield file_in(block)
        elif kind == "input_audio":
            yield audio_in(block)
        else:
            yield Opaque(PROVIDER, block)


def parts_in(item: Json) -> Iterator[Part]:
    """Of any item but a function's or a custom tool's output."""
    kind = item.get("type") or "message"
    if kind == "message":
        yield from content_in(item)
    elif kind == "function_call":
        call_id, name = need(item, "call_id", str), need(item, "name", str)
        yield read_tool_call(call_id, name, need(item, "arguments", str))
        yield from opaque(PROVIDER, picked(item, "namespace"))
    elif kind == "custom_tool_call":
        yield custom_call(need(item, "call_id", str), item)
    elif kind == "reasoning":
        texts = objects(item, "content") or objects(item, "summary")
        yield Reasoning(BETWEEN_SUMMARIES.join(need(each, "text", str) for each in texts))
        yield Opaque(PROVIDER, without(item, "content", "summary", "status"))
    else:
        yield Opaque(PROVIDER, item)


def write_items(
    number: int, response: Response, custom: Collection[str], signs: bool
) -> list[Json]:
    items: list[Json] = []
    for part in response.message.parts:
        last = items[-1] if items else {}
        block, suffix = own_block(PROVIDER, part), f"{number}_{len(items)}"
        if isinstance(part, str):
            is_first = all(item["type"] != "message" for item in items)
            items.append(_message(f"msg_{number if is_first else suffix}", part, response))
        elif isinstance(part, ToolCall):
            items.append(_call(suffix, part, custom))
        elif isinstance(part, Reasoning):
            summary = [{"type": "summary_text", "text": part.text}]
            items.append({"type": "reasoning", "summary": summary})
        elif block.get("type") == "reasoning":
            if waiting := [i for i in items if i["type"] == "reasoning" and "id" not in i]:
                waiting[-1] |= block
            else:
                items.append({"summary": []} | block)
        elif "type" in block:
            items.append(block)
        elif block:
            (last["content"][0] if last.get("type") == "message" else last).update(block)
    for index, item in enumerate(items):
        if item["type"] == "reasoning" and "id" not in item:
            item["id"] = f"rs_{number}_{index}"
            item[SEALED] = signature_of(item["id"]) if signs else None
    return items or [_message(f"msg_{number}", "", response)]


def _message(item_id: str, text: str, response: Response) -> Json:
    content: Json = {"type": "output_text", "text": text, "annotations": []}
    if response.finish_reason == "refusal":
        content = {"type": "refusal", "refusal": text}
    item = {"type": "message", "id": item_id, "role": "assistant", "content": [content]}
    return item | {"status": "completed"}


def _call(suffix: str, call: ToolCall, custom: Collection[str]) -> Json:
    item = {"type": "function_call", "id": f"fc_{suffix}", "arguments": arguments_text(call)}
    if call.name in custom:
        item = {"type": "custom_tool_call", "id": f"ctc_{suffix}", "input": custom_input(call)}
    return item | {"call_id": call.id, "name": call.name, "status": "completed"}
