"""aiohttp, and the httpx transports that litellm and the SDKs build on it, at the connector.

The session gets a connection with no socket, so its own parser, middleware and redirects run.
"""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

import aiohttp
import httpx
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from pytest_advisors.wire._http1 import as_request, response_bytes
from pytest_advisors.wire._interceptor import Interceptor
from pytest_advisors.wire.libraries import Patches

__tracebackhide__ = True


def patches(library: Any, interceptor: Interceptor) -> Patches:
    open_socket = library.BaseConnector.connect

    async def connect(connector: Any, req: Any, traces: Any, timeout: Any) -> Any:
        headers = req.headers.copy()
        if req.compress:  # That happens only as the body is written.
            del headers["content-encoding"]
        head = (req.method, str(req.url), headers.items())
        if interceptor.may_take(as_request(*head)):
            request = as_request(*head, await req.body.as_bytes() if req.body else b"")
            seconds = min(filter(None, (timeout.sock_read, timeout.total)), default=None)
            try:
                answer = await interceptor.take(request, seconds)
            except httpx.TimeoutException as error:
                timed_out = aiohttp.SocketTimeoutError(str(error))
                return _Transport(iter(()), timed_out).connection(connector, req)
            except httpx.TransportError:
                return _Transport(iter(())).connection(connector, req)
            if answer:
                return _Transport(response_bytes(answer, req.method)).connection(connector, req)
        return await open_socket(connector, req, traces, timeout)

    yield library.BaseConnector, "connect", connect


class _Transport(asyncio.Transport):
    """Gives a piece only when one is awaited: aiohttp loses what it holds if a connection drops."""

    def __init__(self, pieces: Iterator[bytes], error: Exception | None = None) -> None:
        super().__init__()
        self._pieces, self._error = pieces, error
        self._loop = asyncio.get_running_loop()
        self._protocol = ResponseHandler(self._loop)
        self._asked = self._closed = False

    def connection(self, connector: Any, req: Any) -> Connection:
        self._protocol.connection_made(self)
        self._protocol.force_close()  # It must not go back to the pool.
        return Connection(connector, req.connection_key, self._protocol, self._loop)

    def write(self, data: object) -> None:
        if not self._asked:
            self._asked = True
            self._loop.call_soon(self._deliver_head)

    def _deliver_head(self) -> None:
        self._deliver()
        if type(self._protocol._payload) is aiohttp.StreamReader:
            self._protocol._payload.__class__ = _PullingReader

    def deliver_while(self, wanted: Callable[[], object]) -> None:
        while wanted() and not self._closed:
            self._deliver()

    def _deliver(self) -> None:
        if self._error:
            self._protocol.set_exception(self._error)
        elif piece := next(self._pieces, None):
            self._protocol.data_received(piece)
        else:
            self.close()

    def close(self) -> None:
        # Later, as a real transport does: the parser itself closes it, in the middle of a piece.
        if not self._closed and not self._loop.is_closed():
            self._loop.call_soon(self._protocol.connection_lost, None)
        self._closed = True

    abort = close

    def is_closing(self) -> bool:
        return self._closed

    def get_write_buffer_size(self) -> int:
        return 0


class _PullingReader(aiohttp.StreamReader):
    __slots__ = ()

    async def _wait(self, func_name: str) -> None:
        if isinstance(transport := self._protocol.transport, _Transport):
            self._loop.call_soon(transport.deliver_while, lambda: self._waiter)
        await super()._wait(func_name)
