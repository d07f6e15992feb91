"""Answers provider requests in process."""

from contextlib import ExitStack
from typing import Self

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.wire._dispatch import Dispatcher
from pytest_advisors.wire._environment import dummy_credentials

__tracebackhide__ = True


class FakeLlmApi(Dispatcher):
    """The `fake_llm_api` fixture. Inside `with`, the providers' SDKs reach `model`.

    Blocks may nest, and the innermost one's model answers.
    """

    def __init__(self, model: FakeChatModel) -> None:
        super().__init__(model)
        self._running = ExitStack()

    def __enter__(self) -> Self:
        from pytest_advisors.wire._interceptor import INTERCEPTOR

        with ExitStack() as starting:
            starting.enter_context(dummy_credentials())
            starting.enter_context(INTERCEPTOR.serving(self))
            self._running.push(starting.pop_all())
        return self

    def __exit__(self, *error: object) -> None:
        self._running.close()
