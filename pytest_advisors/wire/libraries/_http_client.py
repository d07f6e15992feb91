"""The standard library's http.client, and so urllib.request."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from pytest_advisors.engine._stepping import finish
from pytest_advisors.wire._http1 import as_request, response_bytes
from pytest_advisors.wire._interceptor import Interceptor
from pytest_advisors.wire.libraries import Patches

__tracebackhide__ = True


def patches(library: Any, interceptor: Interceptor) -> Patches:
    send = library.HTTPConnection.request

    def request(
        connection: Any,
        method: str,
        url: str,
        body: Any = None,
        headers: Mapping[str, str] = {},
        **options: Any,
    ) -> None:
        scheme = "https" if connection.default_port == 443 else "http"
        host = connection._tunnel_host or connection.host
        port = connection._tunnel_port or connection.port
        head = (method, absolute(scheme, host, port, url), headers.items())
        if interceptor.may_take(as_request(*head)):
            body = whole(body, "latin-1")
            try:
                answer = finish(
                    interceptor.take(as_request(*head, body or b""), seconds(connection.timeout))
                )
            except httpx.TimeoutException as error:
                raise TimeoutError(str(error)) from None
            except httpx.TransportError as error:
                raise library.RemoteDisconnected(str(error)) from None
            if answer:
                connection.close()
                answer = answer._replace(headers=answer.headers | {"connection": "close"})
                connection.sock = AnsweringSocket(response_bytes(answer, method))
        send(connection, method, url, body, headers, **options)

    yield library.HTTPConnection, "request", request


def absolute(scheme: str, host: str, port: int | None, target: str) -> str:
    """A proxy is given the whole URL already."""
    if not target.startswith("/"):
        return target
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}:{port}{target}" if port else f"{scheme}://{host}{target}"


def whole(body: Any, encoding: str) -> bytes | None:
    """A body is bytes, text, a file or an iterable."""
    if body is None:
        return None
    body = body.read() if hasattr(body, "read") else body
    pieces = [body] if isinstance(body, str | bytes | bytearray | memoryview) else body
    return b"".join(each.encode(encoding) if isinstance(each, str) else each for each in pieces)


def seconds(timeout: object) -> float | None:
    """The default timeout is a sentinel."""
    return timeout if isinstance(timeout, int | float) else None


class AnsweringSocket:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Pieces(self._pieces))

    def sendall(self, data: object) -> None:
        pass

    def settimeout(self, seconds: object) -> None:
        pass

    def close(self) -> None:
        pass


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._piece.readinto(buffer)):
            self._piece = io.BytesIO(next(self._pieces, b""))
        return size or self._piece.readinto(buffer)
