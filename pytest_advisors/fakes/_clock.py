"""The fake clock."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Self

from pytest_advisors.values import _clock

__tracebackhide__ = True

_START = datetime(2026, 1, 1, tzinfo=UTC)


class FakeClock:
    """Stands still until it is advanced. Inside `with clock:`, stores and traces read it.

    With `start=None` it runs with the real time, ahead by as much as it was advanced.
    """

    def __init__(self, start: datetime | None = _START) -> None:
        self._start: float | None = None
        self._ahead = 0.0
        self._installed = ExitStack()
        if start is not None:
            self.now = start

    def __repr__(self) -> str:
        return f"<FakeClock at {self.now.isoformat()}>"

    @property
    def now(self) -> datetime:
        """The time, in UTC. Setting it stops the clock there."""
        return datetime.fromtimestamp(self._timestamp(), UTC)

    @now.setter
    def now(self, moment: datetime) -> None:
        if moment.tzinfo is None:
            raise ValueError("Give the time a zone, as in datetime(2026, 1, 31, tzinfo=UTC).")
        self._start, self._ahead = moment.timestamp(), 0.0

    def advance(self, seconds: float | timedelta) -> None:
        """Moves the clock on by `seconds`, a number or a timedelta."""
        step = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        if not step >= 0:
            raise ValueError(f"A clock only advances; got {seconds!r}. To go back, set `now`.")
        self._ahead += step

    def __enter__(self) -> Self:
        self._installed.enter_context(_clock.replaced(self._timestamp, self.advance))
        return self

    def __exit__(self, *error: object) -> None:
        self._installed.close()

    def _timestamp(self) -> float:
        return (time.time() if self._start is None else self._start) + self._ahead

    def _checkpoint(self) -> Callable[[], None]:
        state = self._start, self._ahead

        def restore() -> None:
            self._start, self._ahead = state

        return restore
