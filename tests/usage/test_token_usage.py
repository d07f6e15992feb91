from datetime import UTC, date, datetime, timedelta

import pytest

from pytest_advisors import (
    ChatClient,
    InMemoryUsageStore,
    ModelError,
    StoreError,
    TokenUsageAdvisor,
    Usage,
    UsageTotals,
    failure,
    reply,
    tool_call,
)

ASKS_FOR_A_TOOL = reply(tool_calls=tool_call("f"), usage=(10, 2))


@pytest.fixture
def store():
    return InMemoryUsageStore()


@pytest.fixture
def client(fake_model, fake_tools, store):
    fake_tools.add("f")
    return ChatClient(fake_model, [TokenUsageAdvisor(store)], tools=fake_tools)


def test_all_rounds_count_by_user_and_conversation(client, fake_model, store, each_mode):
    fake_model.script(ASKS_FOR_A_TOOL).default = reply("ok", usage=(20, 5))
    each_mode(client, "q", context={"user_id": 7}, conversation_id="c")
    each_mode(client, "q", context={"user_id": 7})
    each_mode(client, "q")
    assert store.daily("7") == UsageTotals(50, 12, requests=2)
    assert store.daily("7", conversation_id="c") == UsageTotals(30, 7, requests=1)
    assert store.monthly("anonymous") == UsageTotals(20, 5, requests=1)


def test_tokens_spent_before_a_failure_count(client, fake_model, store, each_mode):
    fake_model.script(failure(), ASKS_FOR_A_TOOL, failure())
    for _ in range(2):
        with pytest.raises(ModelError):
            each_mode(client, "q")
    assert store.daily("anonymous") == UsageTotals(10, 2, requests=1)


def test_tokens_spent_before_an_early_close_count(client, fake_model, store):
    fake_model.script(ASKS_FOR_A_TOOL, "one two")
    with client.stream("q") as stream:
        next(stream)
    assert store.daily("anonymous").total_tokens == 12


def test_a_store_that_is_down_does_not_hide_the_runs_error(client, fake_model, store, caplog):
    def down(*arguments):
        raise StoreError("down")

    store.add = down
    fake_model.script(ASKS_FOR_A_TOOL, failure())
    with pytest.raises(ModelError):
        client.call("q")
    assert "could not record" in caplog.text


def test_a_reply_without_usage_warns(client, fake_model, store, each_mode, caplog):
    fake_model.script(reply("ok", usage=None))
    each_mode(client, "q")
    assert store.daily("anonymous") == UsageTotals(requests=1)
    assert "a reply without usage" in caplog.text


def test_days_begin_at_midnight_in_the_stores_zone(fake_clock):
    store = InMemoryUsageStore(timezone="Asia/Shanghai")
    fake_clock.now = datetime(2026, 1, 31, 15, 59, tzinfo=UTC)
    store.record("u", Usage(1, 0))
    fake_clock.advance(timedelta(minutes=1))
    store.record("u", Usage(2, 0))
    assert store.monthly("u", date(2026, 1, 1)).total_tokens == 1
    assert store.daily("u", fake_clock.now).total_tokens == store.monthly("u").total_tokens == 2
    with pytest.raises(TypeError, match="Expected a date"):
        store.daily("u", "2026-01-31")
