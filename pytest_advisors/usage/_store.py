"""Token usage, summed by user, conversation and day."""

import calendar
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from datetime import UTC, date, datetime, tzinfo
from zoneinfo import ZoneInfo

from pytest_advisors.values import _clock
from pytest_advisors.values._messages import Usage

__tracebackhide__ = True

# The format of usage in SQL and Redis.
VERSION = 1
COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens", "requests")
# Older data lacks these, and older workers ignore them, so they need no version of their own.
DETAILS = ("cached_tokens", "reasoning_tokens")


class UsageTotals(Usage, kw_only=False):
    """Tokens spent, and the number of `requests` that spent them."""

    requests: int = 0


class UsageStore(ABC):
    """Write `add` and `total`, and test them against `contracts.UsageStoreContract`.

    Both may be async. Then `record`, `daily` and `monthly` return something to await.
    Days begin at midnight in `timezone`, a tzinfo or a name such as "Asia/Shanghai".
    """

    timezone: tzinfo = UTC

    def __init__(self, *, timezone: tzinfo | str = UTC) -> None:
        self.timezone = ZoneInfo(timezone) if isinstance(timezone, str) else timezone

    @abstractmethod
    def add(self, user_id: str, conversation_id: str, day: date, totals: UsageTotals) -> None:
        """Adds to a user's counts, atomically.

        Args:
            user_id: Who spent the tokens.
            conversation_id: In which conversation, or "" for none.
            day: On which day.
            totals: What to add.
        """

    @abstractmethod
    def total(
        self, user_id: str, first: date, last: date, conversation_id: str | None = None
    ) -> UsageTotals:
        """The sum from `first` to `last`, both included, over one conversation or all.

        It counts what `user_id` spent, in `conversation_id` alone if that is given.
        """

    def record(self, user_id: str, usage: Usage, conversation_id: str | None = None) -> None:
        """Counts one request and its `usage`, now, for `user_id` and `conversation_id`."""
        totals = UsageTotals(requests=1) + usage
        return self.add(user_id, conversation_id or "", self._day(None), totals)

    def daily(
        self, user_id: str, day: date | None = None, *, conversation_id: str | None = None
    ) -> UsageTotals:
        """The totals of `user_id` on a `day`, by default today.

        With a `conversation_id`, only that conversation counts.
        """
        day = self._day(day)
        return self.total(user_id, day, day, conversation_id)

    def monthly(
        self, user_id: str, day: date | None = None, *, conversation_id: str | None = None
    ) -> UsageTotals:
        """The totals of `user_id` in the month that holds `day`, by default this month.

        With a `conversation_id`, only that conversation counts.
        """
        day = self._day(day)
        _, length = calendar.monthrange(day.year, day.month)
        return self.total(user_id, day.replace(day=1), day.replace(day=length), conversation_id)

    def _day(self, when: date | None) -> date:
        when = when or _clock.now()
        if not isinstance(when, date):
            raise TypeError(f"Expected a date, such as date(2026, 1, 31); got {when!r}.")
        if isinstance(when, datetime):
            return (when.astimezone(self.timezone) if when.tzinfo else when).date()
        return when


class InMemoryUsageStore(UsageStore):
    """Usage in this process, safe to share between threads. Days begin in `timezone`."""

    def __init__(self, *, timezone: tzinfo | str = UTC) -> None:
        super().__init__(timezone=timezone)
        self._users: dict[str, dict[tuple[date, str], UsageTotals]] = {}
        self._lock = threading.Lock()

    def add(self, user_id: str, conversation_id: str, day: date, totals: UsageTotals) -> None:
        with self._lock:
            self._users.setdefault(user_id, defaultdict(UsageTotals))[day, conversation_id] += (
                totals
            )

    def total(
        self, user_id: str, first: date, last: date, conversation_id: str | None = None
    ) -> UsageTotals:
        with self._lock:
            counts = list(self._users.get(user_id, {}).items())
        wanted = (
            totals
            for (day, conversation), totals in counts
            if first <= day <= last and conversation_id in (None, conversation)
        )
        return sum(wanted, UsageTotals())
