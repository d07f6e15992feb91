"""Gemini's parts, to and from ours.

An opaque block with only a `thoughtSignature` belongs to the part before it. Any other is a whole
part, such as code that the model ran, or else the `groundingMetadata` of a reply.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic.alias_generators import to_camel

from pytest_advisors.providers._content import (
    inline_media,
    opaque,
    own_block,
    stand_in_id,
)
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, objects, picked, without
from pytest_advisors.values._data_urls import base64_of
from pytest_advisors.values._parts import Media, Opaque, Part, Reasoning, ToolCall

PROVIDER = "gemini"
SIGNATURE = "thoughtSignature"
CITATIONS = ("groundingMetadata", "citationMetadata", "urlContextMetadata")


def camel(fields: Json) -> Json:
    """Google reads each key in either spelling, and its own SDK mixes them."""
    given = without(fields).items()
    return {to_camel(key) if "_" in key else key: value for key, value in given}


def inner(owner: Json, key: str) -> Json:
    return camel(maybe(owner, key, dict))


def listed(owner: Json, key: str) -> list[Json]:
    """Google takes one object for a list of one."""
    given: Any = owner.get(key)
    return list(map(camel, [given] if isinstance(given, dict) else objects(owner, key)))


def parts_in(sent: Iterable[Json], calls_before: int = 0) -> Iterator[Part]:
    for part in sent:
        if "text" in part:
            text = need(part, "text", str)
            yield Reasoning(text) if part.get("thought") else text
        elif call := inner(part, "functionCall"):
            name, arguments = need(call, "name", str), maybe(call, "args", dict)
            call_id = maybe(call, "id", str) or stand_in_id(name, calls_before)
            yield ToolCall(id=call_id, name=name, arguments=arguments)
            calls_before += 1
        elif data := inner(part, "inlineData"):
            title = maybe(data, "displayName", str)
            yield inline_media(need(data, "mimeType", str), need(data, "data", str), title)
        elif file := inner(part, "fileData"):
            mime_type, title = maybe(file, "mimeType", str), maybe(file, "displayName", str)
            yield Media(mime_type=mime_type, url=need(file, "fileUri", str), name=title)
        else:
            yield from opaque(PROVIDER, without(part, SIGNATURE))
        yield from opaque(PROVIDER, picked(part, "videoMetadata"))
        if signature := maybe(part, SIGNATURE, str):
            # The SDK changes the alphabet of base64 on the way back.
            yield Opaque(PROVIDER, {SIGNATURE: signature.replace("-", "+").replace("_", "/")})


def result_parts(result: Json) -> Iterator[Part]:
    yield json.dumps(maybe(result, "response", dict), ensure_ascii=False)
    yield from parts_in(listed(result, "parts"))


def write_parts(parts: Iterable[Part]) -> list[Json]:
    written: list[Json] = []
    for part in parts:
        block = own_block(PROVIDER, part)
        if isinstance(part, str):
            written.append({"text": part})
        elif isinstance(part, Reasoning):
            written.append({"text": part.text, "thought": True})
        elif isinstance(part, ToolCall):
            call = {"name": part.name, "args": dict(part.arguments)}
            place = sum("functionCall" in each for each in written)
            came_with = {} if part.id == stand_in_id(part.name, place) else {"id": part.id}
            written.append({"functionCall": call | came_with})
        elif isinstance(part, Media):
            key, source = "inlineData", {"data": base64_of(part)}
            if part.url:
                key, source = "fileData", {"fileUri": part.url}
            written.append({key: {"mimeType": part.mime_type, **source}})
        elif SIGNATURE in block:
            is_unsigned = written and SIGNATURE not in written[-1]
            written.append((written.pop() if is_unsigned else {"text": ""}) | block)
        elif without(block, *CITATIONS):
            written.append(block)
    return written
