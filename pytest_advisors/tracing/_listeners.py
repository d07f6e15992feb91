"""Who is told of runs and of progress. Every pytest run loads this, so it imports little."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from pytest_advisors.checks.audit._report import Audit
    from pytest_advisors.tracing._trace import Trace

T = TypeVar("T")

_SECONDS_BEFORE_PROGRESS = 1

observers: "list[Callable[[Trace], None]]" = []
audit_readers: "list[Callable[[Audit], None]]" = []
# The last one is told the name of each check that uses a model of its own.
own_model_listeners: list[Callable[[str], None]] = []
# The last one says whether what is made now is for just one test.
in_one_test = [False]


def _on_terminal(line: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


# The last one shows a long check's progress, on one line; "" clears it.
progress_displays: list[Callable[[str], None]] = [_on_terminal]


@contextmanager
def registered(registry: list[T], item: T) -> Iterator[None]:
    """Keeps the item in a list that all threads read, until the block ends."""
    registry.append(item)
    try:
        yield
    finally:
        registry.remove(item)


def observing(observer: "Callable[[Trace], None]") -> AbstractContextManager[None]:
    """Gives `observer` the trace of every run that starts, on any thread."""
    return registered(observers, observer)


def note_own_model(check: str) -> None:
    for listener in own_model_listeners[-1:]:
        listener(check)


class Progress:
    """A line that a check shows once it has run for a while, and clears when it ends."""

    def __init__(self) -> None:
        self._next = time.monotonic() + _SECONDS_BEFORE_PROGRESS
        self._is_shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_shown:
            progress_displays[-1]("")

    def show(self, line: str) -> None:
        if time.monotonic() >= self._next:
            self._next, self._is_shown = time.monotonic() + 0.2, True
            progress_displays[-1](line)
