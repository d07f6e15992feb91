"""The time that stores and traces read. A test can put another clock in its place."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

timestamp: Callable[[], float] = time.time
advance: Callable[[float], None] | None = None


def now() -> datetime:
    return datetime.fromtimestamp(timestamp(), UTC)


@contextmanager
def replaced(read: Callable[[], float], move: Callable[[float], None]) -> Iterator[None]:
    global timestamp, advance
    previous = timestamp, advance
    timestamp, advance = read, move
    try:
        yield
    finally:
        timestamp, advance = previous
