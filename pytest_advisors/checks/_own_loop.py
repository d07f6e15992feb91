"""An event loop that plain test code can run coroutines on."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, Self, TypeVar

__tracebackhide__ = True

T = TypeVar("T")


class OwnLoop:
    """One event loop for a series of calls: SDK clients keep connections on the loop they met."""

    def __init__(self) -> None:
        # With a factory, the runner leaves the thread's current loop alone.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._beside_any_loop(self._runner.close)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        outcome: list[T] = []

        async def caught() -> Exception | None:
            try:
                outcome.append(await coroutine)
            except Exception as error:
                return error
            return None

        # Raised from here, the error has none of asyncio's frames in its traceback.
        if error := self._beside_any_loop(self._runner.run, caught(), context=copy_context()):
            raise error
        return outcome[0]

    def _beside_any_loop(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        if asyncio._get_running_loop() is None:
            return function(*args, **kwargs)
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function, *args, **kwargs).result()
