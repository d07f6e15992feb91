"""Reads a compressed request body, within the limit on its size."""

from contextlib import suppress
from typing import Any

import httpx

from pytest_advisors.providers._http import MAX_BODY

# In small slices, so that a body which expands without end is stopped near the limit.
_SLICE = 256


def readable(request: Any) -> Any:
    """The request with its body expanded, if that can be done."""
    with suppress(ValueError):
        if (content := decompressed(request)) is not request.content:
            return type(request)(
                request.method, request.url, headers=request.headers, content=content
            )
    return request


def decompressed(request: Any) -> bytes:
    """Stops once it is past the limit. A ValueError says why it cannot be read."""
    content: bytes = request.content
    if (encoding := request.headers.get("content-encoding", "identity")) == "identity":
        return content
    slices = (content[at : at + _SLICE] for at in range(0, len(content), _SLICE))
    reader = httpx.Response(200, headers={"content-encoding": encoding}, content=slices)
    body = bytearray()
    try:
        for piece in reader.iter_bytes():
            body += piece
            if len(body) > MAX_BODY:
                break
    except httpx.DecodingError as error:
        raise ValueError(f"it is not {encoding}, as its content-encoding says ({error})") from None
    if content and body == content:
        raise ValueError(
            f"its content-encoding is {encoding!r}. The fake reads gzip and deflate, and after "
            'pip install "httpx[brotli,zstd]" br and zstd'
        )
    return bytes(body)
