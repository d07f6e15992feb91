"""httpx and httpx2, at the transports that open sockets.

So a user's wrapping transport still runs, a mock or ASGI transport keeps its requests, and the
rest carry on to a user's respx router below.
"""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

import httpx

from pytest_advisors.engine._stepping import finish
from pytest_advisors.values._errors import ModelError
from pytest_advisors.wire._interceptor import Interceptor
from pytest_advisors.wire.libraries import Patches

__tracebackhide__ = True


def patches(library: Any, interceptor: Interceptor) -> Patches:
    send = library.HTTPTransport.handle_request
    send_async = library.AsyncHTTPTransport.handle_async_request

    def handle_request(transport: object, request: Any) -> Any:
        if interceptor.may_take(request):
            request.read()
            if response := finish(respond(request)):
                return response
        return send(transport, request)

    async def handle_async_request(transport: object, request: Any) -> Any:
        if interceptor.may_take(request):
            await request.aread()
            if response := await respond(request):
                return response
        return await send_async(transport, request)

    async def respond(request: Any) -> Any:
        timeout = request.extensions.get("timeout", {}).get("read")
        try:
            answer = await interceptor.take(request, timeout, respx_sees_it=library is httpx)
        except httpx.TransportError as error:
            raise getattr(library, type(error).__name__, library.TransportError)(
                str(error)
            ) from None
        if answer is None:
            return None
        frames = iter([answer.body]) if isinstance(answer.body, bytes) else answer.body
        body = _body_type(library)(frames)
        return library.Response(answer.status, headers=answer.headers, stream=body)

    yield library.HTTPTransport, "handle_request", handle_request
    yield library.AsyncHTTPTransport, "handle_async_request", handle_async_request


@cache
def _body_type(library: Any) -> type:
    class Body(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, frames: Iterator[bytes]) -> None:
            self._frames = frames

        def __iter__(self) -> Iterator[bytes]:
            try:
                yield from self._frames
            except ModelError as error:
                raise library.RemoteProtocolError(str(error)) from None

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for frame in self:
                yield frame

    return Body
