"""Requests and answers, apart from any HTTP library."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote_plus

from pydantic_core import from_json

from pytest_advisors.values._searching import is_found, unescaped
from pytest_advisors.values._vain_comparisons import warn_if_vain

Json: TypeAlias = dict[str, Any]

MAX_BODY = 32 * 2**20

_CREDENTIAL = re.compile("auth|cookie|secret|key$|token$", re.IGNORECASE)
_IN_QUERY = re.compile(r"([?&][^=&]*(?:key|token|secret)=)[^&]*", re.IGNORECASE)


@dataclass(frozen=True)
class RawRequest:
    """A request as it was sent, less its credentials. Header names are in lower case."""

    method: str
    url: str
    path: str
    headers: Mapping[str, str] = field(repr=False)
    content: bytes = field(repr=False)

    def json(self) -> Any:
        return from_json(self.content, allow_inf_nan=False)

    def __contains__(self, text: object) -> bool:
        """Whether its address or body holds `text`, as it is or as a URL or JSON escapes it."""
        if isinstance(text, bytes):
            text = text.decode(errors="replace")
        sent = f"{self.url} {self.content.decode(errors='replace')}"
        return is_found(text, sent, unescaped(sent), unquote_plus(self.url))

    def __eq__(self, other: object) -> bool:
        __tracebackhide__ = True
        warn_if_vain(self, other)
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented


def raw_request(
    method: str, url: str, path: str, headers: Mapping[str, str], content: bytes = b""
) -> RawRequest:
    lowered = without_credentials({name.lower(): value for name, value in headers.items()})
    return RawRequest(method, _IN_QUERY.sub(r"\1[redacted]", url), path, lowered, content)


def without_credentials(values: Json) -> Json:
    return {name: "[redacted]" if _is_credential(name) else each for name, each in values.items()}


@lru_cache(maxsize=256)
def _is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


class Answer(NamedTuple):
    """A streamed body that raises ModelError is a connection that drops there."""

    status: int
    headers: dict[str, str]
    body: bytes | Iterator[bytes]
    timed_out: bool = False


def json_answer(body: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Answer:
    sent = {"content-type": "application/json", **(headers or {})}
    return Answer(status, sent, json.dumps(body).encode())
