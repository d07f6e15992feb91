"""The words that show which tenant a turn was made for."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_advisors.checks.audit._record import Exchange
from pytest_advisors.checks.audit._texts import own_words

INSTRUCTIONS = "instructions"
_NAME = re.compile(r"(?:[^\W\d]|\d{5}|\d+[^\W\d])[\w-]*")
"""A shorter number may be a count or part of the time."""


def tenant_names(tenants: Iterable[Mapping[str, Any]]) -> frozenset[str]:
    """The words in which the tenants' arguments differ."""
    words = [frozenset(_NAME.findall(repr(each).lower())) for each in tenants]
    return frozenset.union(*words) - frozenset.intersection(*words)


def placed_words(turn: Exchange, names: frozenset[str]) -> set[tuple[str, str]]:
    """The application's own words, and the `names`, which may have digits. Each with its place."""
    first = turn.rounds[0]
    results = (each.text for each in turn.rounds[-1].prompt.messages if each.role == "tool")
    texts = {
        INSTRUCTIONS: first.prompt.system_text,
        "question": first.prompt.user_text,
        "options": f"{first.model} {dict(first.prompt.options)}",
        "tools": " ".join(tool.name for tool in first.prompt.tools),
        "tool results": "\n".join(results),
        "answer": turn.delivered,
    }
    return {
        (place, word)
        for place, text in texts.items()
        for word in own_words(text) | names.intersection(_NAME.findall(text.lower()))
    }
