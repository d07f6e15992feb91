"""Reads what SDKs send to real servers, and lets it go on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from respx.models import PassThrough, Route

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.providers._codecs import find_endpoint
from pytest_advisors.providers._http import Answer
from pytest_advisors.wire._compression import readable
from pytest_advisors.wire._dispatch import Dispatcher
from pytest_advisors.wire._interceptor import INTERCEPTOR


class _Listener(Dispatcher):
    def __init__(self, hear: Callable[[str, str], None]) -> None:
        super().__init__(FakeChatModel())
        self._hear = hear

    async def _faked(self, request: Any, timeout: float | None) -> Answer:
        endpoint = find_endpoint(request.method, request.url.path)
        if not (endpoint and endpoint.action == "embed"):
            self._hear(request.url.path, readable(request).content.decode(errors="replace"))
        raise PassThrough("The server answers.", request=request, origin=Route())


@contextmanager
def overhearing(hear: Callable[[str, str], None]) -> Iterator[None]:
    """`hear` gets each request's path and body, unless an API that is open takes them."""
    with nullcontext() if INTERCEPTOR.is_serving else INTERCEPTOR.serving(_Listener(hear)):
        yield
