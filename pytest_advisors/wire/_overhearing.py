"""Reads the model calls that SDKs send to real servers, and lets them go on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from respx.models import PassThrough, Route

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.providers._codecs import find_endpoint
from pytest_advisors.providers._http import Answer
from pytest_advisors.values._requests import Prompt
from pytest_advisors.wire._compression import decompressed
from pytest_advisors.wire._dispatch import Dispatcher, redacted
from pytest_advisors.wire._interceptor import INTERCEPTOR


class _Listener(Dispatcher):
    def __init__(self, hear: Callable[[Prompt], None]) -> None:
        super().__init__(FakeChatModel())
        self._hear = hear

    async def _faked(self, request: Any, timeout: float | None) -> Answer:
        endpoint = find_endpoint(request.method, request.url.path)
        if endpoint and endpoint.action == "generate":
            # What the fake cannot read is for the server to judge.
            with suppress(ValueError, TypeError, RecursionError):
                sent = redacted(request, decompressed(request))
                self._hear(endpoint.conversation(sent.json(), sent.headers).prompt({}))
        raise PassThrough(f"{request.url.host} answers.", request=request, origin=Route())


@contextmanager
def overhearing(hear: Callable[[Prompt], None]) -> Iterator[None]:
    """An API that is open already keeps its requests."""
    with nullcontext() if INTERCEPTOR._open else INTERCEPTOR.serving(_Listener(hear)):
        yield
