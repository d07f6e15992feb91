"""A JSON Schema, fitted to what providers can enforce on a reply."""

import re
from collections.abc import Iterator
from typing import Any

__tracebackhide__ = True

Schema = dict[str, Any]

_NOTES = {"default", "discriminator", "examples"}
# What OpenAI's strict mode takes. `oneOf` is sent as `anyOf`.
_STRICT_KEYWORDS = _NOTES | {
    *("$defs", "$ref", "anyOf", "oneOf", "const", "enum", "type", "title", "description"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("pattern", "format", "minLength", "maxLength"),
}
_STRICT_FORMATS = {None, "date-time", "time", "date", "duration", "email", "ipv4", "ipv6", "uuid"}


def is_open(schema: Schema) -> bool:
    """Whether some part takes any keys or any value, as a field of type dict or Any does."""
    return any(
        each.get("additionalProperties")
        or (each.get("type") == "object" and "properties" not in each)
        or not each.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf", "const", "enum"}
        for each in _parts(schema)
    )


def openai_format(schema: Schema) -> Schema:
    """Strict where OpenAI allows that. Otherwise the model is guided by it, and not held to it."""
    strict = not is_open(schema) and all(
        each.keys() <= _STRICT_KEYWORDS and each.get("format") in _STRICT_FORMATS
        for each in _parts(schema)
    )
    name = re.sub(r"[^A-Za-z0-9_-]", "_", schema.get("title") or "output")[:64]
    return {"name": name, "schema": _closed(schema) if strict else schema, "strict": strict}


def _parts(schema: Schema) -> Iterator[Schema]:
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    listed = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    for inner in (*named, *listed, schema.get("items")):
        if isinstance(inner, dict):
            yield from _parts(inner)


def _closed(schema: Schema) -> Schema:
    """With every property required and no other allowed."""
    closed = {key: value for key, value in schema.items() if key not in _NOTES}
    for key in closed.keys() & {"properties", "$defs"}:
        closed[key] = {name: _closed(each) for name, each in closed[key].items()}
    for key in closed.keys() & {"anyOf", "oneOf"}:
        closed["anyOf"] = [_closed(each) for each in closed.pop(key)]
    if "items" in closed:
        closed["items"] = _closed(closed["items"])
    if "properties" in closed:
        closed |= {"required": list(closed["properties"]), "additionalProperties": False}
    if "$ref" in closed and len(closed) > 1:  # A reference may have nothing beside it.
        closed["anyOf"] = [{"$ref": closed.pop("$ref")}]
    return closed
