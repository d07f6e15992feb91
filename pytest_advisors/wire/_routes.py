"""Answers a request from a user's respx routes."""

from collections.abc import Iterator
from typing import Any

import httpx
import respx
from respx.models import AllMockedAssertionError

from pytest_advisors.providers._http import Answer
from pytest_advisors.values._errors import ModelError

__tracebackhide__ = True


async def routed(router: respx.Router, sent: Any) -> Answer | None:
    """Raises respx's PassThrough, or a route's side effect."""
    request = httpx.Request(
        sent.method,
        str(sent.url),
        headers=sent.headers.raw,
        stream=httpx.ByteStream(sent.content),
        extensions=sent.extensions,
    )
    request.read()
    # Asked about any other request, the router would list it among its calls.
    if not any(not route.pattern or route.pattern.match(request) for route in router.routes):
        return None
    try:
        response = await router.async_handler(request)
    except AllMockedAssertionError:  # A side effect returned None.
        return None
    stream = response.stream
    if isinstance(stream, httpx.SyncByteStream) and not isinstance(stream, httpx.ByteStream):
        return Answer(response.status_code, dict(response.headers), _frames(stream))
    assert isinstance(stream, httpx.AsyncByteStream)
    body = b"".join([piece async for piece in stream])
    return Answer(response.status_code, dict(response.headers), body)


def _frames(stream: httpx.SyncByteStream) -> Iterator[bytes]:
    try:
        yield from stream
    except httpx.TransportError as error:
        raise ModelError(str(error)) from None
