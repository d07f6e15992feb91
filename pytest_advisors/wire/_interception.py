"""Answers provider requests in process, at the transports of httpx and httpx2.

Only transports that open sockets are patched. So a user's wrapping transport still runs, a mock
or ASGI transport keeps its requests, and the rest carry on to a user's respx router below.
"""

import sys
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Self
from unittest.mock import patch

from pytest_advisors.engine._stepping import finish
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.providers._http import raw_request
from pytest_advisors.values._errors import ModelError
from pytest_advisors.wire._environment import dummy_credentials
from pytest_advisors.wire._provider import Dropped, FakeProvider

__tracebackhide__ = True


class FakeLlmApi(FakeProvider):
    """The `fake_llm_api` fixture. Inside `with`, the OpenAI and Anthropic SDKs reach `model`."""

    def __init__(self, model: FakeChatModel) -> None:
        # It imports respx, which a program that only lists our names must not.
        from pytest_advisors.wire._recognition import is_ours

        super().__init__(model)
        self._recognises = is_ours
        self._patches = ExitStack()
        self._spared: Collection[tuple[str, int]] = ()

    def __enter__(self) -> Self:
        self._patches.enter_context(dummy_credentials())
        for library in _libraries():
            self._intercept(library, library.HTTPTransport)
            self._intercept_async(library, library.AsyncHTTPTransport)
            self._intercept_aiohttp(library)
        return self

    def __exit__(self, *error: object) -> None:
        self._patches.close()

    def _intercept(self, library: ModuleType, transport_type: Any) -> None:
        carry_on = transport_type.handle_request

        def handle_request(transport: object, request: Any) -> Any:
            if not self._takes(request):
                return carry_on(transport, request)
            return finish(self._respond(library, request, request.read()))

        self._patch(transport_type, "handle_request", handle_request)

    def _intercept_async(self, library: ModuleType, transport_type: Any) -> None:
        carry_on = transport_type.handle_async_request

        async def handle_async_request(transport: object, request: Any) -> Any:
            if not self._takes(request):
                return await carry_on(transport, request)
            return await self._respond(library, request, await request.aread())

        self._patch(transport_type, "handle_async_request", handle_async_request)

    def _intercept_aiohttp(self, library: ModuleType) -> None:
        def if_on_aiohttp(transport_type: type) -> None:
            if "aiohttp" in transport_type.__name__.lower():
                self._intercept_async(library, transport_type)

        for known in library.AsyncBaseTransport.__subclasses__():
            if_on_aiohttp(known)
        # An SDK defines its transport only when such a client is first built.
        self._patch(library.AsyncBaseTransport, "__init_subclass__", classmethod(if_on_aiohttp))

    def _patch(self, owner: object, name: str, value: object) -> None:
        self._patches.enter_context(patch.object(owner, name, value))

    def _takes(self, request: Any) -> bool:
        spared = self._spared and (request.url.host, request.url.port) in self._spared
        return not spared and self._recognises(request)

    async def _respond(self, library: ModuleType, request: Any, content: bytes) -> Any:
        url = request.url
        raw = raw_request(request.method, str(url), url.path, request.headers, content)
        try:
            answer = await self._answer(raw, request.extensions.get("timeout", {}).get("read"))
        except Dropped as error:
            raise self._retried_at_once(library.RemoteProtocolError(str(error))) from None
        if answer.timed_out:
            raise self._retried_at_once(library.ReadTimeout("The scripted delay is too long."))
        frames = iter([answer.body]) if isinstance(answer.body, bytes) else answer.body
        body = _body_type(library)(frames)
        return library.Response(answer.status, headers=answer.headers, stream=body)

    def _retried_at_once(self, error: Exception) -> Exception:
        """With no response, no header can tell an SDK not to wait."""
        for name in ("openai._base_client", "anthropic._base_client"):
            if getattr(sys.modules.get(name), "INITIAL_RETRY_DELAY", 0):
                self._patch(sys.modules[name], "INITIAL_RETRY_DELAY", 0)
        return error


@cache
def _libraries() -> list[ModuleType]:
    return list({import_module(name): None for name in ("httpx", "httpx2") if find_spec(name)})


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
