"""Answers provider requests on a loopback port, for subprocesses and other languages."""

import socket
import socketserver
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from pytest_advisors.engine._stepping import finish
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.providers._codecs import refusal
from pytest_advisors.providers._http import (
    MAX_BODY,
    Answer,
    raw_request,
)
from pytest_advisors.values._errors import ModelError
from pytest_advisors.wire._environment import VARIABLES, dummy_credentials
from pytest_advisors.wire._provider import Dropped, FakeProvider, too_large

__tracebackhide__ = True

_HOST = "127.0.0.1"
# In these the Python and Node SDKs say how many seconds they will wait.
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout")


class FakeLlmServer(FakeProvider):
    """The `fake_llm_server` fixture. Inside `with`, it answers from `model` at `url`."""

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
        return VARIABLES | {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}

    def __enter__(self) -> Self:
        server = self._running.enter_context(_Server(self))
        self._address = (_HOST, server.socket.getsockname()[1])
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._running.callback(server.stop)
        self._running.enter_context(dummy_credentials())
        return self

    def __exit__(self, *error: object) -> None:
        self._running.close()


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
        with suppress(OSError, Dropped, ModelError):  # Each ends this connection and no more.
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        provider, path = self.server.provider, self.path.partition("?")[0]
        request = raw_request(self.command, provider.url + self.path, path, dict(self.headers))
        try:
            request = replace(request, content=self._body())
        except _TooLarge:
            return self._refuse(too_large(request))
        except ValueError:
            return self._refuse(refusal(request, 400, "The body's length is not a number."))
        if self.command in ("GET", "HEAD") and "/v1/" not in path:
            # A readiness probe or a browser is no fault of the program under test.
            return self._send(refusal(request, 404, f"There is nothing at {path}."))
        self._send(finish(provider._answer(request, self._client_timeout())))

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
        # A client reads the answer only once it has sent its whole body.
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(2)
        while self.connection.recv(2**20):
            pass

    def _send(self, answer: Answer) -> None:
        self.send_response(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        if isinstance(answer.body, bytes):
            self.send_header("content-length", str(len(answer.body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else answer.body)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for frame in answer.body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(frame), frame))
        self.wfile.write(b"0\r\n\r\n")
