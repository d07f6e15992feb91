"""The contract of a usage store."""

from datetime import date, timedelta

import pytest

from pytest_advisors.contracts._samples import IDS
from pytest_advisors.contracts._shared import (
    at_once,
    forks,
    in_forked_workers,
    long_ids_taken,
    missing,
)
from pytest_advisors.usage._store import UsageStore, UsageTotals
from pytest_advisors.values._messages import Usage

_DAY = date(2026, 1, 31)


def _totals(times: int) -> UsageTotals:
    return UsageTotals(prompt_tokens=10 * times, completion_tokens=2 * times, requests=times)


class UsageStoreContract:
    """What a `UsageStore` must do. Give your subclass a fixture `store`."""

    @pytest.fixture
    def store(self) -> UsageStore:
        """Yours, and empty."""
        missing("store", UsageStore)

    def test_an_unknown_user_has_spent_nothing(self, store: UsageStore) -> None:
        """The daily and monthly totals are zero."""
        assert store.daily("u") == store.monthly("u") == UsageTotals()

    @pytest.mark.usefixtures("fake_clock")
    def test_record_counts_one_request_today(self, store: UsageStore) -> None:
        """Each `record` adds one request to today, with or without a conversation or tokens."""
        store.record("u", Usage(prompt_tokens=10, completion_tokens=2), "c")
        store.record("u", Usage(prompt_tokens=10, completion_tokens=2))
        assert store.daily("u") == _totals(2)
        assert store.daily("u", conversation_id="c") == _totals(1)
        store.record("cached", Usage())
        assert store.daily("cached") == UsageTotals(requests=1)

    def test_a_total_that_was_read_goes_on_counting(self, store: UsageStore) -> None:
        """A quota reads before each write, so a cache must not keep the old total."""
        for times in range(3):
            for conversation in (None, "c"):
                assert store.daily("u", _DAY, conversation_id=conversation) == _totals(times)
                assert store.monthly("u", _DAY, conversation_id=conversation) == _totals(times)
            store.add("u", "c", _DAY, _totals(1))

    def test_days_add_up_to_months(self, store: UsageStore) -> None:
        """A month has its first and last days, and none of its neighbours'."""
        for day in (date(2025, 12, 31), date(2026, 1, 1), _DAY, _DAY, date(2026, 2, 1)):
            store.add("u", "c", day, _totals(1))
        assert store.daily("u", _DAY) == _totals(2)
        assert store.monthly("u", date(2026, 1, 15)) == _totals(3)

    def test_a_period_has_just_its_own_days(self, store: UsageStore) -> None:
        """It may cross a new year, and has nothing from other years or from the day after."""
        first, last = date(2025, 12, 31), date(2026, 1, 9)
        for day in (date(2025, 1, 9), first, last, date(2026, 1, 10), date(2026, 12, 31)):
            store.add("u", "c", day, _totals(1))
        for conversation in (None, "c"):
            assert store.daily("u", last, conversation_id=conversation) == _totals(1)
            assert store.monthly("u", last, conversation_id=conversation) == _totals(2)
            assert store.total("u", first, last, conversation) == _totals(2)
            assert store.total("u", first, date(2026, 12, 31), conversation) == _totals(4)

    def test_a_total_goes_past_one_page_of_rows(self, store: UsageStore) -> None:
        """A user may have 1,100 conversations in a day, and one on each day of a year."""
        days = [_DAY + timedelta(number) for number in range(365)]
        for number in range(1100):
            store.add("u", f"c{number}", _DAY, _totals(1))
        for day in days:
            store.add("v", "c", day, _totals(1))
        assert store.daily("u", _DAY) == store.monthly("u", _DAY) == _totals(1100)
        for conversation in (None, "c"):
            assert store.total("v", days[0], days[-1], conversation) == _totals(365)

    def test_a_conversation_counts_for_its_own_user(self, store: UsageStore) -> None:
        """Two users may have one conversation id, and two ids do not run together."""
        pairs = [("a", "c"), ("b", "c"), ("a", "b:c"), ("a:b", "c")]
        for number, (user, conversation) in enumerate(pairs, 1):
            store.add(user, conversation, _DAY, _totals(number))
        for number, (user, conversation) in enumerate(pairs, 1):
            assert store.daily(user, _DAY, conversation_id=conversation) == _totals(number)

    def test_the_total_is_kept_as_given(self, store: UsageStore) -> None:
        """Some providers' total is more than the prompt and the completion."""
        totals = UsageTotals(prompt_tokens=10, completion_tokens=2, total_tokens=20, requests=1)
        store.add("u", "c", _DAY, totals)
        assert store.daily("u", _DAY) == totals

    def test_users_and_conversations_stay_apart(self, store: UsageStore) -> None:
        """Ids match exactly, never as patterns."""
        for number, key in enumerate(IDS, 1):
            store.add(key, "c", _DAY, _totals(number))
            store.add("u", key, _DAY, _totals(number))
        for number, key in enumerate(IDS, 1):
            assert store.daily(key, _DAY) == _totals(number)
            assert store.monthly("u", _DAY, conversation_id=key) == _totals(number)

    def test_a_long_id_is_kept_whole_or_refused(self, store: UsageStore) -> None:
        """Ids that are cut short would share a bill."""
        for key in long_ids_taken(lambda key: store.add(key, "c", _DAY, _totals(1))):
            assert store.daily(key, _DAY) == _totals(1)
        for key in long_ids_taken(lambda key: store.add("u", key, _DAY, _totals(1))):
            assert store.daily("u", _DAY, conversation_id=key) == _totals(1)

    def test_cached_and_reasoning_tokens_add_up(self, store: UsageStore) -> None:
        """Both are stored and summed like the other counts."""
        detailed = _totals(1) + Usage(cached_tokens=7, reasoning_tokens=1)
        for conversation, totals in (("c", _totals(1)), ("c", detailed), ("d", detailed)):
            store.add("u", conversation, _DAY, totals)
        assert store.daily("u", _DAY) == _totals(1) + detailed + detailed
        assert store.daily("u", _DAY, conversation_id="d") == detailed

    @forks
    def test_forked_workers_get_their_own_counts(self, store: UsageStore) -> None:
        """Processes that inherit the store do not get each other's results."""

        def work(name: str) -> None:
            store.add(name, "c", _DAY, _totals(ord(name)))
            assert all(store.daily(name, _DAY) == _totals(ord(name)) for _ in range(20))

        store.add("parent", "c", _DAY, _totals(1))
        in_forked_workers(work)
        assert store.daily("parent", _DAY) == _totals(1)

    def test_counts_go_past_32_bits(self, store: UsageStore) -> None:
        """Large counts neither overflow nor get rounded."""
        store.add("u", "c", _DAY, _totals(2**32))
        assert store.daily("u", _DAY) == _totals(2**32)

    def test_writers_at_once_lose_no_count(self, store: UsageStore) -> None:
        """Threads that add to one day at once are all counted."""
        at_once(lambda _: store.add("u", "c", _DAY, _totals(1)), 200)
        assert store.daily("u", _DAY) == _totals(200)
