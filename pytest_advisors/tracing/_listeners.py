"""Who is told of runs and of progress. Every pytest run loads this, so it imports little."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_advisors.tracing._trace import Trace

observers: "list[Callable[[Trace], None]]" = []


def _on_terminal(line: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


# The last one shows a long check's progress, on one line; "" clears it.
progress_displays: list[Callable[[str], None]] = [_on_terminal]


@contextmanager
def observing(observer: "Callable[[Trace], None]") -> Iterator[None]:
    """Gives `observer` the trace of every run that starts, on any thread."""
    observers.append(observer)
    try:
        yield
    finally:
        observers.remove(observer)
