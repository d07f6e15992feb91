"""Anthropic's content blocks, to and from parts.

An opaque block with a `type` is a whole block. One without holds further fields of the part before
it: a `signature`, a call's `caller`, or `citations` with the `length` of the text that they cover.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

from pytest_advisors.providers._content import (
    blocks_in,
    inline_media,
    is_uploaded,
    linked_media,
    mime_type_of,
    opaque,
    own_block,
)
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, picked, without
from pytest_advisors.providers.anthropic._hosted import without_unpaired
from pytest_advisors.values._data_urls import base64_of, media_at
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, Opaque, Part, Reasoning, ToolCall

PROVIDER = "anthropic"

_NO_THOUGHT: Json = {"type": "thinking", "thinking": ""}


def parts_in(blocks: Iterable[Json]) -> Iterator[Part]:
    for block in blocks:
        kind = need(block, "type", str)
        if kind == "text":
            yield need(block, "text", str)
        elif kind == "thinking":
            yield Reasoning(need(block, "thinking", str))
        elif kind == "tool_use":
            call_id, name = need(block, "id", str), need(block, "name", str)
            yield ToolCall(id=call_id, name=name, arguments=need(block, "input", dict))
        elif kind in ("image", "document"):
            yield from _attached(block, need(block, "source", dict))
        elif kind == "search_result":
            yield from parts_in(blocks_in(block))
            yield from opaque(PROVIDER, picked(block, "title", "source"))
        else:
            yield Opaque(PROVIDER, {k: v for k, v in block.items() if k != "cache_control"})
        yield from further_fields(block)


def further_fields(block: Json) -> Iterator[Opaque]:
    if block["type"] == "thinking":
        yield from opaque(PROVIDER, picked(block, "signature"))
    elif block["type"] == "text" and block.get("citations"):
        yield Opaque(PROVIDER, {"citations": block["citations"], "length": len(block["text"])})
    elif block["type"] == "tool_use" and block.get("caller") != {"type": "direct"}:
        yield from opaque(PROVIDER, picked(block, "caller"))


def _attached(block: Json, source: Json) -> Iterator[Part]:
    kind, title = need(source, "type", str), maybe(block, "title", str)
    if kind == "content":
        yield from parts_in(blocks_in(source))
        yield from opaque(PROVIDER, picked(block, "title"))
    elif kind == "text":
        data = need(source, "data", str).encode()
        yield Media(mime_type=need(source, "media_type", str), data=data, name=title)
    elif kind == "base64":
        yield inline_media(need(source, "media_type", str), need(source, "data", str), title)
    else:
        yield linked_media(source, "url", "file_id", name=title)
    yield from opaque(PROVIDER, picked(block, "context"))


def write_blocks(parts: Iterable[Part]) -> list[Json]:
    """A thinking block has no signature unless the parts give one."""
    blocks: list[Json] = []
    for part in parts:
        block, last = own_block(PROVIDER, part), blocks[-1] if blocks else {}
        if isinstance(part, str):
            blocks.append({"type": "text", "text": part})
        elif isinstance(part, Reasoning):
            blocks.append({"type": "thinking", "thinking": part.text})
        elif isinstance(part, ToolCall):
            use = {"type": "tool_use", "id": part.id, "name": part.name}
            blocks.append(use | {"input": dict(part.arguments)})
        elif isinstance(part, Media):
            blocks.append(_attachment(part))
        elif "type" in block:
            blocks.append(block)
        elif "signature" in block:
            is_unsigned = last.get("type") == "thinking" and "signature" not in last
            blocks.append((blocks.pop() if is_unsigned else _NO_THOUGHT) | block)
        elif "citations" in block and last.get("type") == "text":
            blocks[-1:] = _cited(last["text"], block)
        elif last.get("type") == ("tool_use" if "caller" in block else "document"):
            last |= picked(block, "caller", "context")
    return blocks


def _cited(text: str, fields: Json) -> list[Json]:
    """Neighbouring texts are one part, so the cited one is cut off again."""
    start = max(0, len(text) - fields.get("length", len(text)))
    cited = {"type": "text", "text": text[start:], **without(fields, "length")}
    return [{"type": "text", "text": text[:start]}, cited] if start else [cited]


def _attachment(media: Media) -> Json:
    if media.url and media.url.startswith("data:"):
        media = media_at(media.url)._with(name=media.name)
    mime_type = mime_type_of(media).partition(";")[0].replace("image/jpg", "image/jpeg")
    is_image = mime_type.partition("/")[0] in ("image", "")
    is_text = mime_type.startswith("text/") or mime_type.endswith(("json", "xml", "yaml"))
    if is_uploaded(media):
        source: Json = {"type": "file", "file_id": media.url}
    elif is_image or mime_type == "application/pdf":
        inline = {"type": "base64", "media_type": mime_type, "data": base64_of(media)}
        source = {"type": "url", "url": media.url} if media.url else inline
    elif is_text and media.data is not None:
        text = media.data.decode(errors="replace")
        source = {"type": "text", "media_type": "text/plain", "data": text}
    else:
        raise ModelError(
            f"Anthropic takes no {mime_type} attachment{' by URL' if is_text else ''}. It takes "
            "images and PDFs, as data or by URL, and text files as data.",
            400,
        )
    title = {"title": media.name} if media.name and not is_image else {}
    return {"type": "image" if is_image else "document", "source": source, **title}


def write_turns(messages: Iterable[Message]) -> list[Json]:
    """The `messages` of a request, from those that are not instructions."""
    turns: list[Json] = []
    role = ""
    for role, run in groupby(messages, lambda message: message.role):
        if role == "tool":
            turns.append({"role": "user", "content": list(map(_result, run))})
        else:
            turns += [{"role": role, "content": each} for each in map(sendable, run) if each]
    if role == "user" and not (turns and turns[-1]["role"] == "user"):
        raise ModelError(
            "The question is blank, and Anthropic rejects blank text. Without it, the model would "
            "carry on its last answer. Check the user's input before the call.",
            400,
        )
    return without_unpaired(turns)


def sendable(message: Message) -> list[Json]:
    """The API rejects blank text and unsigned thinking, which another model may have left."""
    return [
        block
        for block in write_blocks(message.parts)
        if (block["type"] != "thinking" or "signature" in block)
        and (block["type"] != "text" or block["text"].strip())
    ]


def _result(message: Message) -> Json:
    content = message.text if message.parts in ((), (message.text,)) else sendable(message)
    result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": content}
    return result | ({"is_error": True} if message.is_error else {})
