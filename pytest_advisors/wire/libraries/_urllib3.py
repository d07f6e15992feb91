"""urllib3, and so botocore and requests, at the connection pool."""

import http.client
from typing import Any

import httpx

from pytest_advisors.engine._stepping import finish
from pytest_advisors.wire._http1 import as_request, response_bytes
from pytest_advisors.wire._interceptor import Interceptor
from pytest_advisors.wire.libraries import Patches
from pytest_advisors.wire.libraries._http_client import AnsweringSocket, absolute, seconds, whole

__tracebackhide__ = True


def patches(library: Any, interceptor: Interceptor) -> Patches:
    send = library.HTTPConnectionPool.urlopen

    def urlopen(
        pool: Any,
        method: str,
        url: str,
        body: Any = None,
        headers: Any = None,
        *more: Any,
        **options: Any,
    ) -> Any:
        sent = pool.headers if headers is None else headers
        head = (method, absolute(pool.scheme, pool.host, pool.port, url), sent.items())
        if interceptor.may_take(as_request(*head)):
            body = whole(body, "utf-8")
            timeout = options.get("timeout", pool.timeout)
            if isinstance(timeout, library.Timeout):
                (clock := timeout.clone()).start_connect()  # It must run to give what is left.
                timeout = clock.read_timeout
            try:
                answer = finish(interceptor.take(as_request(*head, body or b""), seconds(timeout)))
            except httpx.TimeoutException as error:
                raise library.exceptions.ReadTimeoutError(pool, url, str(error)) from None
            except httpx.TransportError as error:
                cause = http.client.RemoteDisconnected(str(error))
                raise library.exceptions.ProtocolError("Connection aborted.", cause) from None
            if answer:
                socket: Any = AnsweringSocket(response_bytes(answer, method))
                response = http.client.HTTPResponse(socket, method=method)
                response.begin()
                return library.HTTPResponse(
                    response,
                    response.getheaders(),
                    response.status,
                    response.version,
                    reason=response.reason,
                    preload_content=options.get("preload_content", True),
                    decode_content=options.get("decode_content", True),
                    original_response=response,
                    request_method=method,
                    request_url=url,
                )
        return send(pool, method, url, body, headers, *more, **options)

    yield library.HTTPConnectionPool, "urlopen", urlopen
