"""Stops a test that loops or hangs."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import pytest

from pytest_advisors.checks._threads import raise_in

_AGAIN_AFTER = 0.25


class OutOfTime(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """`except Exception` does not catch it, and pytest cleans up after it."""


class TimeLimit:
    """Interrupts the main thread as Ctrl-C does. That leaves alarms to the test and to plugins."""

    def __init__(self, seconds: float) -> None:
        self.expired = False
        self._seconds = seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        """Gives its block the whole limit. After that, it is interrupted until it ends."""
        ended, due = threading.Event(), threading.Event()
        spared = set(threading.enumerate())

        def watch() -> None:
            wait = self._seconds
            while not ended.wait(wait):
                self.expired, wait = True, _AGAIN_AFTER
                # Listed first, so that a thread which the test starts to clean up gets its time.
                started = set(threading.enumerate()) - spared
                due.set()
                _interrupt_main_thread()
                # One that the test started would otherwise loop on, and keep pytest from ending.
                for thread in started:
                    raise_in(thread, OutOfTime)

        def on_interrupt(number: int, frame: FrameType | None) -> None:
            if not due.is_set():
                raise KeyboardInterrupt
            due.clear()
            if not ended.is_set():
                raise OutOfTime("The test ran out of time.")

        usual = signal.signal(signal.SIGINT, on_interrupt)
        spared.add(watcher := threading.Thread(target=watch, name="pytest-advisors", daemon=True))
        watcher.start()
        try:
            yield
        finally:
            try:
                ended.set()
            finally:
                ended.set()  # The interruption may have come just now.
                watcher.join()
                signal.signal(signal.SIGINT, usual)


def _interrupt_main_thread() -> None:
    if hasattr(signal, "pthread_kill"):  # Only this ends a wait for a lock.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        signal.raise_signal(signal.SIGINT)
