"""Keeps credentials out of a recording."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pytest_advisors.providers._http import without_credentials
from pytest_advisors.values._json_text import map_text

# Long enough to be no ordinary word, and no name of a signing scheme.
_KEY = re.compile(r"[\w.-]{17,}")


def keys_in(request: Any) -> Iterator[str]:
    """What the request's headers and query sign it in with."""
    for sent in (
        dict(request.headers.items()),
        dict(request.url.params) if request.url.query else {},
    ):
        for name, shown in without_credentials(sent).items():
            if shown != sent[name]:
                yield from _KEY.findall(sent[name])


def without_keys(value: Any, keys: Collection[str]) -> Any:
    """An application may put its key in a prompt, and a provider may quote it."""

    def redacted(text: str) -> str:
        for key in sorted(filter(text.__contains__, keys), key=len, reverse=True):
            text = text.replace(key, "[redacted]")
        return text

    return map_text(value, redacted)


def without_named_credentials(value: Any) -> Any:
    """For settings, which may hold the token of an MCP server or a search index at any depth."""
    if isinstance(value, Mapping):
        texts = without_credentials({k: v for k, v in value.items() if isinstance(v, str)})
        return {k: texts.get(k) or without_named_credentials(v) for k, v in value.items()}
    return list(map(without_named_credentials, value)) if isinstance(value, list | tuple) else value
