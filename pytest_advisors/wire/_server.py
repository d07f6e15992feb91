"""Answers provider requests on a loopback port, for subprocesses and other languages."""

import socket
import socketserver
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from pytest_advisors.engine._stepping import finish
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.providers._codecs import find_endpoint, refusal
from pytest_advisors.providers._http import (
    MAX_BODY,
    Answer,
    raw_request,
)
from pytest_advisors.wire._dispatch import Dispatcher, redacted, route_failure
from pytest_advisors.wire._environment import dummy_credentials, variables_for
from pytest_advisors.wire._guard import admit
from pytest_advisors.wire._http1 import END_OF_CHUNKS, as_request, response_bytes
from pytest_advisors.wire._provider import Dropped, too_large

__tracebackhide__ = True

_HOST = "127.0.0.1"
# In these the Python and Node SDKs say how many seconds they will wait.
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout")


class FakeLlmServer(Dispatcher):
    """The `fake_llm_server` fixture. Inside `with`, it answers from `model` at `url`.

    It listens on that `port` of the loopback address. The default takes a free one.
    """

    def __init__(self, model: FakeChatModel, port: int = 0) -> None:
        super().__init__(model)
        self._address = (_HOST, port)
        self._running = ExitStack()

    @property
    def url(self) -> str:
        """Without /v1, which OpenAI's clients want added and Anthropic's do not."""
        return f"http://{_HOST}:{self._address[1]}"

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a subprocess's SDKs here: `env=os.environ | server.env`."""
        return variables_for(self.url)

    def __enter__(self) -> Self:
        from pytest_advisors.wire._interceptor import INTERCEPTOR

        server = self._running.enter_context(_Server(self))
        self._address = (_HOST, server.socket.getsockname()[1])
        admit(self._address)
        INTERCEPTOR.spare(self._address)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._running.callback(server.stop)
        self._running.enter_context(dummy_credentials())
        return self

    def __exit__(self, *error: object) -> None:
        self._running.close()

    async def _served(self, request: Any, timeout: float | None) -> Answer:
        import httpx
        from respx.models import PassThrough

        try:
            if answer := await self._routed(request):
                return answer
        except PassThrough:
            pass
        except httpx.TimeoutException as error:
            return refusal(redacted(request), 408, str(error))
        except (httpx.TransportError, ConnectionError) as error:
            raise Dropped(str(error)) from None
        except Exception as error:
            return self._violated(redacted(request), 400, route_failure(request, error))
        method, path = request.method, request.url.path
        if method in ("GET", "HEAD") and "/v1/" not in path and not find_endpoint(method, path):
            # A readiness probe or a browser is no fault of the program under test.
            return refusal(redacted(request), 404, f"There is nothing at {path}.")
        return await self._faked(request, timeout)


class _Server(socketserver.ThreadingTCPServer):
    """http.server's own looks up the machine's name as it starts, which can take seconds."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, provider: FakeLlmServer) -> None:
        self.provider = provider
        self.connections: set[socket.socket] = set()
        super().__init__(provider._address, _Handler)

    def stop(self) -> None:
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _TooLarge(Exception):
    pass


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError, Dropped):  # Each ends this connection and no more.
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        provider = self.server.provider
        # A client that takes us for its proxy sends the whole URL.
        url = provider.url + self.path if self.path.startswith("/") else self.path
        head = raw_request(self.command, url, self.path.partition("?")[0], dict(self.headers))
        try:
            request = as_request(self.command, url, self.headers.items(), self._body())
        except _TooLarge:
            return self._refuse(too_large(head))
        except ValueError:
            return self._refuse(refusal(head, 400, "The body's length is not a number."))
        if request is None:
            return self._refuse(refusal(head, 400, "The URL is not valid."))
        self._send(finish(provider._served(request, self._client_timeout())))

    do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = do_POST

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            return self._read(int(self.headers.get("content-length", 0)), MAX_BODY)
        # Java's clients send JSON this way, and http.server leaves it to the handler.
        body = bytearray()
        while size := int(self.rfile.readline(1024).partition(b";")[0], 16):
            body += self._read(size, MAX_BODY - len(body))
            self.rfile.readline(2)
        while self.rfile.readline(1024).strip():
            pass
        return bytes(body)

    def _read(self, size: int, room: int) -> bytes:
        if not 0 <= size <= room:
            raise _TooLarge if size > room else ValueError
        return self.rfile.read(size)

    def _client_timeout(self) -> float | None:
        for name in _TIMEOUT_HEADERS:
            with suppress(ValueError):
                return float(self.headers.get(name, ""))
        return None

    def _refuse(self, answer: Answer) -> None:
        self._send(answer._replace(headers=answer.headers | {"connection": "close"}))
        self.close_connection = True
        # A client reads the answer only once it has sent its whole body.
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(2)
        while self.connection.recv(2**20):
            pass

    def _send(self, answer: Answer) -> None:
        piece = b""
        for piece in response_bytes(answer, self.command):
            self.wfile.write(piece)
        if not isinstance(answer.body, bytes) and piece != END_OF_CHUNKS:
            self.close_connection = True
