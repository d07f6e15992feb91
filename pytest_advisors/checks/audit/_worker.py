"""A thread that the audit can give up on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from pytest_advisors.checks._threads import raise_in

T = TypeVar("T")


class Worker:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="audit", daemon=True)
        self._thread.start()

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        result: Future[T] = Future()

        def job() -> None:
            try:
                result.set_result(function(*args))
            except BaseException as error:
                result.set_exception(error)

        self._jobs.put(partial(copy_context().run, job))
        return result

    def close(self) -> None:
        self._jobs.put(None)

    def abandon(self) -> None:
        """Makes the thread exit when it next runs Python code, and not go on after the audit."""
        raise_in(self._thread, SystemExit)
        self._jobs.put(lambda: None)  # An idle thread must run something to notice.
        self.close()

    def _work(self) -> None:
        with suppress(SystemExit):
            for job in iter(self._jobs.get, None):
                job()
