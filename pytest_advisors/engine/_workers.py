"""Where an advisor's blocking code runs, and how it waits for the engine."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

from pytest_advisors.engine._stepping import finish

__tracebackhide__ = True

T = TypeVar("T")
_Job: TypeAlias = tuple[Callable[[], Awaitable[Any]], Context, Future[Any]]
_UNSET = object()


class Inline:
    """In the sync modes, blocking code and the engine just call each other."""

    async def run(self, fn: Callable[..., T], *args: Any) -> T:
        return fn(*args)

    def wait(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return finish(start())

    def close(self) -> None:
        pass


class OnThread:
    """In the async modes, blocking code gets a thread, and sends its waits back to the task.

    The thread is its own: advisors that wait for each other would exhaust a shared pool.
    It is a daemon, so that one whose loop has stopped does not keep the process alive.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        self._inbox: asyncio.Queue[_Job | None] = asyncio.Queue()
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="pytest-advisors", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        for task in iter(self._tasks.get, _stop):
            task()

    async def run(self, fn: Callable[..., T], *args: Any) -> T:
        result: Future[T] = Future()

        def task() -> None:
            try:
                result.set_result(self._context.run(fn, *args))
            except BaseException as error:
                result.set_exception(error)
            self._post(None)

        self._tasks.put(task)
        cancelled: BaseException | None = None
        # A thread cannot be stopped, so after a cancellation its waits fail until it has unwound.
        while True:
            try:
                job = await self._inbox.get()
            except asyncio.CancelledError as error:
                cancelled = error
                continue
            if job is None:
                break
            start, context, answer = job
            try:
                if cancelled:
                    raise cancelled
                with _variables_of(context):
                    outcome = await start()
                answer.set_result(outcome)
            except GeneratorExit:
                raise
            except BaseException as error:
                cancelled = error if isinstance(error, asyncio.CancelledError) else None
                answer.set_exception(error)
        if cancelled:
            raise cancelled
        return result.result()

    def wait(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        answer: Future[T] = Future()
        self._post((start, copy_context(), answer))
        return answer.result()

    def close(self) -> None:
        self._tasks.put(_stop)
        if self._loop.is_running():
            self._thread.join()

    def _post(self, job: _Job | None) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody is left to tell.
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, job)


def _stop() -> None:
    """Marks the end of a thread's tasks."""


@contextmanager
def _variables_of(context: Context) -> Iterator[None]:
    tokens = [name.set(value) for name, value in context.items() if name.get(_UNSET) is not value]
    try:
        yield
    finally:
        with suppress(ValueError):  # The collector closes an abandoned run from another context.
            for token in tokens:
                token.var.reset(token)
