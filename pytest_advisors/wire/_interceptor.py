"""Offers each request of this process to the fake APIs that are open."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import httpx
from respx.models import PassThrough

from pytest_advisors.providers._codecs import find_endpoint
from pytest_advisors.providers._http import Answer
from pytest_advisors.wire._compression import readable
from pytest_advisors.wire._dispatch import Dispatcher
from pytest_advisors.wire._guard import is_own_server, let_out
from pytest_advisors.wire._imports import once_imported
from pytest_advisors.wire._provider import Dropped
from pytest_advisors.wire._recognition import is_for_a_provider, is_ours

__tracebackhide__ = True

_LIBRARIES = {
    "httpx": "_httpx",
    "httpx2": "_httpx",
    "aiohttp": "_aiohttp",
    "urllib3": "_urllib3",
    "http.client": "_http_client",
}
# With no response, no header can tell an SDK not to wait. botocore reads no such header.
_NO_BACKOFF = (
    ("openai._base_client", "INITIAL_RETRY_DELAY", 0),
    ("anthropic._base_client", "INITIAL_RETRY_DELAY", 0),
    ("botocore.endpoint", "time", SimpleNamespace(sleep=lambda seconds: None)),
)


class Interceptor:
    """Every open API's routes are asked, and then the model of the one that was opened last.

    A request is httpx's or httpx2's, or None if its URL could not be read.
    """

    def __init__(self) -> None:
        self._open: list[Dispatcher] = []
        self._patches = ExitStack()
        self._lock = threading.Lock()

    @property
    def is_serving(self) -> bool:
        return bool(self._open)

    @contextmanager
    def serving(self, api: Dispatcher) -> Iterator[None]:
        with self._lock:
            if not self._open:
                self._patches.enter_context(once_imported(_LIBRARIES, self._patch))
            self._open = [api, *self._open]
        try:
            yield
        finally:
            with self._lock:
                self._open = [each for each in self._open if each is not api]
                if not self._open:
                    self._patches.close()

    def spare(self, server: tuple[str, int]) -> None:
        for api in self._open:
            api._spare(server)

    def may_take(self, request: Any) -> bool:
        """Judges without the body, so that other traffic's uploads stay unread."""
        apis = self._open
        if request is None or not apis or let_out.get():
            return False
        if is_own_server(apis[0]._spared, request.url.host, request.url.port):
            return False
        return bool(
            find_endpoint(request.method, request.url.path)
            or any(api.router.routes for api in apis)
            or is_for_a_provider(request)
        )

    async def take(
        self, request: Any, timeout: float | None, *, respx_sees_it: bool = False
    ) -> Answer | None:
        """None lets the request carry on. An httpx.TransportError is a failed connection."""
        try:
            answer = await self._answer(request, timeout, respx_sees_it)
            if answer and answer.timed_out:
                raise httpx.ReadTimeout("The scripted delay is too long.")
        except PassThrough:
            return None
        except (Dropped, httpx.TransportError) as error:
            self._stop_backoff()
            if isinstance(error, Dropped):
                raise httpx.RemoteProtocolError(str(error)) from None
            raise
        if answer and answer.status >= 400:
            self._stop_backoff()
        return answer

    async def _answer(
        self, request: Any, timeout: float | None, respx_sees_it: bool
    ) -> Answer | None:
        apis = self._open
        for api in apis:
            if answer := await api._routed(request):
                return answer
        recognised = is_ours if respx_sees_it else is_for_a_provider
        if apis and recognised(readable(request)):
            return await apis[0]._faked(request, timeout)
        return None

    def _patch(self, library: ModuleType) -> None:
        ours = import_module(f"pytest_advisors.wire.libraries.{_LIBRARIES[library.__name__]}")
        for owner, name, value in ours.patches(library, self):
            self._patches.enter_context(patch.object(owner, name, value))

    def _stop_backoff(self) -> None:
        with self._lock:
            for module, name, value in _NO_BACKOFF if self._open else ():
                if getattr(sys.modules.get(module), name, value) != value:
                    self._patches.enter_context(patch.object(sys.modules[module], name, value))


INTERCEPTOR = Interceptor()
