"""Finds the JSON Schema that a prompt asks for, and makes values that fit one."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pytest_advisors.fakes._forced_calls import forced_tools
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._tool import Tool

_OBJECT = re.compile(r'\{\s*"')
_OUTPUT = re.compile(
    "^[A-Z][a-z]|result|output|respon|answer|json|verdict|grade|score|classif|judge|summar"
)
_BAD_NEWS = re.compile("flag|unsafe|block|violat|harm|toxic|reject|inject|risk|fail|off_?topic")
_FORMATS = {
    "date": "2026-01-31",
    "date-time": "2026-01-31T12:00:00Z",
    "time": "12:00:00",
    "email": "someone@example.net",
    "uri": "https://example.net/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_CHOICES = ("anyOf", "oneOf", "allOf", "$ref", "enum", "const")
_DEEPEST = 6


def output_tool(prompt: Prompt) -> Tool | None:
    """The tool that the model must call to give its reply. Any other might really run."""
    return next(filter(is_for_output, reversed(forced_tools(prompt))), None)


def is_for_output(tool: Tool) -> bool:
    return bool(_OUTPUT.search(tool.name))


def has_response_format(prompt: Prompt) -> bool:
    return any(_schemas_in(dict(prompt.options)))


def schema_asked_for(prompt: Prompt) -> dict[str, Any] | None:
    if tool := output_tool(prompt):
        return tool.parameters
    texts = (prompt.system_text, prompt.user_text)
    embedded = [value for text in texts if '"properties"' in text for value in json_in(text)]
    return next(_schemas_in([dict(prompt.options), *embedded]), None)


def json_in(text: str) -> Iterator[dict[str, Any]]:
    for found in _OBJECT.finditer(text):
        with suppress(ValueError):
            yield json.JSONDecoder().raw_decode(text, found.start())[0]


def _schemas_in(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and (isinstance(value.get("properties"), dict) or "$defs" in value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _schemas_in(each)


def fitting(schema: dict[str, Any], text: str, *, favourable: bool = True) -> Any:
    """A value with `text` in its strings. Its scores and flags are all good news, or all bad."""

    def value(part: Any, name: str, depth: int) -> Any:
        if not isinstance(part, dict) or depth > _DEEPEST:
            return text
        if "$ref" in part:
            defined = schema.get("$defs") or schema.get("definitions") or {}
            return value(defined.get(part["$ref"].rpartition("/")[2]), name, depth + 1)
        if options := part.get("anyOf") or part.get("oneOf") or part.get("allOf"):
            return value(options[0], name, depth + 1)
        if choices := part.get("enum") or ([part["const"]] if "const" in part else None):
            return choices[0 if favourable else -1]
        kind = part.get("type", "object" if "properties" in part else "string")
        kind = str(kind[0] if isinstance(kind, list) else kind).lower()
        is_high = favourable != bool(_BAD_NEWS.search(name.lower()))
        if kind == "object":
            properties = part.get("properties", {}).items()
            return {key: value(each, key, depth + 1) for key, each in properties}
        if kind == "array":
            return _items(part, value(part.get("items"), name, depth + 1))
        if kind in ("integer", "number"):
            return _number(part, is_high)
        if kind == "string":
            return _FORMATS.get(part.get("format", ""), text[: part.get("maxLength")])
        return is_high if kind == "boolean" else None

    return value(schema, "", 0)


def arguments_for(tool: Tool, text: str) -> dict[str, Any]:
    """They are an object even if the schema does not say so, as with {}."""
    made = fitting(tool.parameters, text)
    return made if isinstance(made, dict) else fitting(_as_object(tool.parameters), text)


def _as_object(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: schema[key] for key in schema if key not in _CHOICES} | {"type": "object"}


def _items(part: dict[str, Any], item: object) -> list[object]:
    return [item] * max(1, part.get("minItems", 1))


def _number(part: dict[str, Any], is_high: bool) -> object:
    lowest = part.get("minimum", part.get("exclusiveMinimum", -1) + 1)
    return (
        part.get("maximum", part.get("exclusiveMaximum", max(lowest, 10) + 1) - 1)
        if is_high
        else lowest
    )
