"""What the in-process API and the server share: the user's routes, then the fake provider."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._own_code import is_mistake
from pytest_advisors.providers._http import Answer, RawRequest, raw_request
from pytest_advisors.values._transcript import brief
from pytest_advisors.wire._provider import FakeProvider

if TYPE_CHECKING:
    import respx

__tracebackhide__ = True


class Dispatcher(FakeProvider):
    """Its requests are httpx's or httpx2's, with the body read.

    httpx and respx are imported late, since a program that only lists our names must not load them.
    """

    def __init__(self, model: FakeChatModel) -> None:
        import respx

        super().__init__(model)
        self._router = respx.Router(assert_all_called=False)
        self._spared: set[tuple[str, int]] = set()

    @property
    def router(self) -> respx.Router:
        """Its routes answer first: `router.post(path="/v1/images/generations").respond(...)`."""
        return self._router

    def _spare(self, server: tuple[str, int]) -> None:
        """Leaves a server of ours its own requests."""
        self._spared.add(server)

    async def _routed(self, request: Any) -> Answer | None:
        if not self._router.routes:
            return None
        from pytest_advisors.wire._routes import routed

        try:
            return await routed(self._router, request)
        except BaseException as error:
            if is_mistake(error):  # An SDK would retry, and hide it.
                self._violations.append(route_failure(request, error))
            raise

    async def _faked(self, request: Any, timeout: float | None) -> Answer:
        from pytest_advisors.wire._compression import decompressed

        try:
            content = decompressed(request)
        except ValueError as error:
            why = f"The fake provider cannot read the body of {request.url.path}: {error}."
            return self._violated(redacted(request), 400, why)
        return await self._answer(redacted(request, content), timeout)

    def _checkpoint(self) -> Callable[[], None]:
        restore_provider = super()._checkpoint()
        self._router.snapshot()

        def restore() -> None:
            restore_provider()
            self._router.rollback()
            self._router.snapshot()

        return restore


def redacted(request: Any, content: bytes = b"") -> RawRequest:
    return raw_request(request.method, str(request.url), request.url.path, request.headers, content)


def route_failure(request: Any, error: BaseException) -> str:
    return f"The route for {request.method} {request.url.path} raised {brief(error, 300)}"
