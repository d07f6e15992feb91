"""Requests and answers, apart from any HTTP library."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import from_json

Json: TypeAlias = dict[str, Any]

MAX_BODY = 32 * 2**20

_CREDENTIAL = re.compile("auth|cookie|secret|key$|token$", re.IGNORECASE)
_IN_QUERY = re.compile(r"([?&][^=&]*(?:key|token|secret)=)[^&]*", re.IGNORECASE)
_ANTHROPIC_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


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


def json_answer(body: Json) -> Answer:
    return Answer(200, {"content-type": "application/json"}, json.dumps(body).encode())


def event_answer(frames: Iterator[bytes]) -> Answer:
    return Answer(200, {"content-type": "text/event-stream", "cache-control": "no-cache"}, frames)


def frame(data: Json) -> bytes:
    """A server-sent event, named if its data has a type."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def error_answer(request: RawRequest, status: int, message: str, code: str | None = None) -> Answer:
    """The error as the provider that the request was meant for would word it."""
    if "anthropic-version" in request.headers or "/messages" in request.path:
        usual = "api_error" if status >= 500 else "invalid_request_error"
        error: Json = {"type": _ANTHROPIC_ERRORS.get(status, usual), "message": message}
        answer = json_answer({"type": "error", "error": error, "request_id": "req_fake"})
        answer.headers["request-id"] = "req_fake"
    else:
        usual = "server_error" if status >= 500 else "invalid_request_error"
        error = {
            "message": message,
            "type": "rate_limit_error" if status == 429 else usual,
            "param": None,
            "code": code or _OPENAI_CODES.get(status),
        }
        answer = json_answer({"error": error})
        answer.headers["x-request-id"] = "req_fake"
    # The SDKs read zero as "back off as usual".
    answer.headers["retry-after-ms"] = "1"
    return answer._replace(status=status)
