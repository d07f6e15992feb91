"""Converse's content blocks, to and from parts.

An opaque block with only a `signature` belongs to the reasoning before it. Any other is whole.
"""

import json
import mimetypes
from collections.abc import Iterable, Iterator

from pytest_advisors.providers._content import inline_media, opaque, own_block
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, objects, picked, without
from pytest_advisors.providers._signatures import signature_of
from pytest_advisors.values._parts import Media, Opaque, Part, Reasoning, ToolCall

PROVIDER = "bedrock"
HOSTED = "server_tool_use"

_ATTACHMENTS = ("image", "document", "video", "audio")
# The same on every machine, unlike the module's own table.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".md": "text/markdown",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def parts_in(blocks: Iterable[Json]) -> Iterator[Part]:
    for block in blocks:
        if len(without(block)) != 1:
            raise ValueError(f"a block has one key, such as 'text'; this has {sorted(block)}")
        [kind] = without(block)
        fields = {} if kind in ("text", "json") else need(block, kind, dict)
        if kind == "text":
            yield need(block, kind, str)
        elif kind == "json":
            yield json.dumps(block[kind], ensure_ascii=False)
        elif kind == "toolUse" and fields.get("type") != HOSTED:
            call_id, name = need(fields, "toolUseId", str), need(fields, "name", str)
            yield ToolCall(id=call_id, name=name, arguments=need(fields, "input", dict))
        elif thought := maybe(fields, "reasoningText", dict):
            yield Reasoning(need(thought, "text", str))
            yield from opaque(PROVIDER, picked(thought, "signature"))
        elif kind in _ATTACHMENTS:
            yield from _attached(kind, fields)
        elif guarded := kind == "guardContent" and maybe(fields, "text", dict):
            yield need(guarded, "text", str)
        elif kind in ("citationsContent", "searchResult"):
            yield from parts_in(objects(fields, "content"))
            yield Opaque(PROVIDER, {kind: without(fields, "content")})
        elif kind != "cachePoint":
            yield Opaque(PROVIDER, block)


def _attached(kind: str, fields: Json) -> Iterator[Part]:
    form, title = maybe(fields, "format", str), maybe(fields, "name", str)
    usual = _TYPES.get(f".{form}", f"application/{form}")
    mime_type, source = (
        usual if kind == "document" else f"{kind}/{form}",
        need(fields, "source", dict),
    )
    if "bytes" in source:
        yield inline_media(mime_type, need(source, "bytes", str), title)
    elif "text" in source:
        yield Media(mime_type="text/plain", data=need(source, "text", str).encode(), name=title)
    elif "content" in source:
        yield from parts_in(objects(source, "content"))
        yield from opaque(PROVIDER, picked(fields, "name"))
    else:
        place = need(need(source, "s3Location", dict), "uri", str)
        yield Media(mime_type=mime_type, url=place, name=title)
    yield from opaque(PROVIDER, picked(fields, "context"))


def write_blocks(parts: Iterable[Part], signs: bool) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        block, last = own_block(PROVIDER, part), blocks[-1] if blocks else {}
        if isinstance(part, str):
            blocks.append({"text": part})
        elif isinstance(part, Reasoning):
            blocks.append(_thought(part.text, signature_of(part.text) if signs else None))
        elif isinstance(part, ToolCall):
            use = {"toolUseId": part.id, "name": part.name, "input": dict(part.arguments)}
            blocks.append({"toolUse": use})
        elif "signature" in block:
            text = thought_in(blocks.pop())["text"] if thought_in(last) else ""
            blocks.append(_thought(text, block["signature"]))
        elif "citationsContent" in block:
            cited = [blocks.pop()] if "text" in last else []
            blocks.append({"citationsContent": block["citationsContent"] | {"content": cited}})
        elif block:
            blocks.append(block)
    return blocks


def thought_in(block: Json) -> Json:
    return maybe(maybe(block, "reasoningContent", dict), "reasoningText", dict)


def _thought(text: str, signature: str | None) -> Json:
    return {"reasoningContent": {"reasoningText": without({"text": text, "signature": signature})}}
