"""Each HTTP library as one function, which adds to `pieces` as they come and returns the status."""

import asyncio
import http.client
import urllib.error
import urllib.request
from typing import NamedTuple

import aiohttp
import httpx
import httpx2
import requests

from tests.wire.conftest import NO_CERTIFICATES


class Client(NamedTuple):
    send: object
    timeout_error: object
    connection_error: object

    def post(self, url, content=b"", headers=None, timeout=60, pieces=None):
        pieces = [] if pieces is None else pieces
        content = content.encode() if isinstance(content, str) else content
        status = self.send(url, content, headers or {}, timeout, pieces)
        return status, b"".join(pieces).decode()


def _httpx(library):
    def send(url, content, headers, timeout, pieces):
        with (
            library.Client(verify=NO_CERTIFICATES, timeout=timeout) as client,
            client.stream("POST", url, content=content, headers=headers) as response,
        ):
            pieces.extend(response.iter_bytes())
        return response.status_code

    return Client(send, library.ReadTimeout, (library.RemoteProtocolError, library.ConnectError))


def _aiohttp(url, content, headers, timeout, pieces):
    async def send():
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout)) as session,
            session.post(url, data=content, headers=headers) as response,
        ):
            async for piece in response.content.iter_any():
                pieces.append(piece)
                await asyncio.sleep(0)
            return response.status

    return asyncio.run(send())


def _requests(url, content, headers, timeout, pieces):
    with requests.post(url, content, headers=headers, timeout=timeout, stream=True) as response:
        pieces.extend(response.iter_content(None))
    return response.status_code


def _urllib(url, content, headers, timeout, pieces):
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(url, content, headers), timeout=timeout
        )
    except urllib.error.HTTPError as error:
        response = error
    except urllib.error.URLError as error:
        raise error.reason from None
    with response:
        pieces.extend(iter(response.read1, b""))
    return response.status


CLIENTS = {
    "httpx": _httpx(httpx),
    "httpx2": _httpx(httpx2),
    "aiohttp": Client(
        _aiohttp,
        aiohttp.SocketTimeoutError,
        (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError),
    ),
    "requests": Client(
        _requests,
        requests.ReadTimeout,
        (requests.ConnectionError, requests.exceptions.ChunkedEncodingError),
    ),
    "urllib": Client(_urllib, TimeoutError, (ConnectionError, http.client.IncompleteRead)),
}
