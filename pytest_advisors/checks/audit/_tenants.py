"""The words that show which tenant a turn was made for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any
from uuid import UUID

from pytest_advisors.checks.audit._record import Exchange
from pytest_advisors.checks.audit._texts import own_words
from pytest_advisors.values._requests import system_texts

INSTRUCTIONS, OPTIONS, RESULTS, ANSWER = "instructions", "options", "tool results", "answer"
LATER = "post-tool instructions"
AFTER_A_TOOL = (RESULTS, LATER, ANSWER)
_NAME = re.compile(r"(?:[^\W\d]|\d{5}|\d+[^\W\d])\w*")
"""A shorter number may be a count or part of the time."""


def tenant_names(tenants: Iterable[Mapping[str, Any]]) -> frozenset[str]:
    """The words in which the tenants' arguments differ."""
    words = [frozenset(_NAME.findall(" ".join(_texts_in(dict(each))).lower())) for each in tenants]
    return frozenset.union(*words) - frozenset.intersection(*words)


def _texts_in(value: object, depth: int = 4) -> Iterator[str]:
    """From plain data alone, since `repr` or a lazy object may raise, or load something."""
    if isinstance(value, str | int | UUID):
        yield str(value)
    elif depth and isinstance(value, dict | MappingProxyType | list | tuple):
        for each in value if isinstance(value, list | tuple) else value.values():
            yield from _texts_in(each, depth - 1)
    elif depth:
        with suppress(AttributeError):
            yield from _texts_in(object.__getattribute__(value, "__dict__"), depth)


def usual_words(turns: Sequence[Exchange], names: frozenset[str]) -> set[tuple[str, str]]:
    """Those of a first turn, and what the tools add in the turns after it."""
    later = (each for turn in turns[1:] if turn.rounds for each in placed_words(turn, names))
    return placed_words(turns[0], names) | {each for each in later if each[0] in AFTER_A_TOOL}


def placed_words(turn: Exchange, names: frozenset[str]) -> set[tuple[str, str]]:
    """The application's own words, and the `names`, which may have digits. Each with its place."""
    first = turn.rounds[0]
    results = (text for _, text in turn.rounds[-1].results)
    later = (text for call in turn.rounds[1:] for text in system_texts(call.prompt))
    examples = (m.text for m, markers in first.shown if m.role == "user" and not markers)
    texts = {
        INSTRUCTIONS: first.prompt.system_text,
        LATER: "\n".join(later),
        "other messages": "\n".join([*system_texts(first.prompt)[1:], *examples]),
        "tools' descriptions": "\n".join(tool.description for tool in first.prompt.tools),
        "question": first.prompt.user_text,
        OPTIONS: f"{first.model} {dict(first.prompt.options)}",
        RESULTS: "\n".join(results),
        ANSWER: turn.delivered,
    }
    return {("tools", tool.name) for tool in first.prompt.tools} | {
        (place, word)
        for place, text in texts.items()
        for word in own_words(text) | names.intersection(_NAME.findall(text.lower()))
    }
