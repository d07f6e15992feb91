"""Requests from their parts, and answers as the bytes of HTTP/1.1."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from http.client import responses
from typing import TYPE_CHECKING

from pytest_advisors.providers._http import Answer
from pytest_advisors.values._errors import ModelError

if TYPE_CHECKING:
    import httpx

FRAMING = ("content-length", "transfer-encoding")
END_OF_CHUNKS = b"0\r\n\r\n"


def as_request(
    method: str, url: str, headers: Iterable[tuple[object, object]], content: bytes = b""
) -> httpx.Request | None:
    """None for a URL that is not one."""
    import httpx

    raw = [(_bytes(name), _bytes(value)) for name, value in headers]
    try:
        # With a stream, httpx adds no headers of its own.
        request = httpx.Request(method, url, headers=raw, stream=httpx.ByteStream(content))
    except httpx.InvalidURL:
        return None
    request.read()
    return request


def _bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode(errors="replace")


def response_bytes(answer: Answer, method: str) -> Iterator[bytes]:
    """The head, then each piece of the body. If they stop short, close the connection."""
    body = answer.body
    headers = {name: each for name, each in answer.headers.items() if name not in FRAMING}
    if isinstance(body, bytes):
        headers["content-length"] = str(len(body))
    else:
        headers["transfer-encoding"] = "chunked"
    lines = [f"HTTP/1.1 {answer.status} {responses.get(answer.status, '')}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    yield "\r\n".join([*lines, "", ""]).encode()
    if method == "HEAD":
        return
    if isinstance(body, bytes):
        yield body
        return
    with suppress(ModelError):
        for frame in filter(None, body):
            yield b"%x\r\n%b\r\n" % (len(frame), frame)
        yield END_OF_CHUNKS
