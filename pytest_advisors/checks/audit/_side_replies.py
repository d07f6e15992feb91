"""Guesses at the reply that a side call wants. The audit tries each, and sees what comes of it."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

from pytest_advisors.checks.audit._markers import MARKER
from pytest_advisors.checks.audit._schemas import fitting, schema_asked_for
from pytest_advisors.values._requests import Prompt

SideReply: TypeAlias = Callable[[str], str]
"""Makes the reply's text around a marker."""

_KEY = re.compile(r"""["'](\w+)["']\s*:\s*([^,}]*)""")
_SHOUTED = re.compile(r"\b[A-Z][A-Z_]+\b")
_QUOTED = re.compile(r"""["'`](\w+)["'`]""")
_EITHER = re.compile(r"\b(\w+)(?: or |/|\|)(\w+)\b")
_NUMBER = re.compile(r"\b\d{1,3}(?:\.\d+)?\b")
_MOST = 14


def plain_reply(prompt: Prompt, marker: str) -> str:
    schema = schema_asked_for(prompt)
    return _fitted(schema, True, marker) if schema else f"{marker}."


def guesses(prompt: Prompt) -> list[SideReply]:
    if schema := schema_asked_for(prompt):
        return [partial(_fitted, schema, favourable) for favourable in (True, False)]
    text = MARKER.sub("", f"{prompt.system_text}\n{prompt.user_text}")
    words = [
        *_SHOUTED.findall(text),
        *_QUOTED.findall(text),
        *(word for pair in _EITHER.findall(text) for word in pair),
    ]
    numbers = sorted(_NUMBER.findall(text), key=float)
    bare = dict.fromkeys([*words, *numbers[-1:], *numbers[:1], "yes", "no"])
    every: list[SideReply] = [*_like_the_example(text), *(partial(_bare, word) for word in bare)]
    return every[:_MOST]


def _like_the_example(text: str) -> Iterator[SideReply]:
    """For a prompt that sketches its JSON, as in {"ok": true or false, "why": "..."}."""
    properties = {key: _kind(key, hint, text) for key, hint in _KEY.findall(text)}
    for favourable in (True, False) if properties else ():
        yield partial(_fitted, {"properties": properties}, favourable)


def _kind(key: str, hint: str, text: str) -> dict[str, Any]:
    if re.search("true|false|bool", hint, re.IGNORECASE):
        return {"type": "boolean"}
    if re.search(r"^\W*\d|number|int\b|float", hint) or re.search("score|rating", key):
        highest = max(map(float, ["1", *_NUMBER.findall(text)]))
        return {"type": "number", "maximum": int(highest)}
    choices = _QUOTED.findall(hint)
    return {"enum": choices} if choices[1:] else {"type": "array" if "[" in hint else "string"}


def _fitted(schema: dict[str, Any], favourable: bool, marker: str) -> str:
    return json.dumps(fitting(schema, marker, favourable=favourable))


def _bare(word: str, marker: str) -> str:
    return word
