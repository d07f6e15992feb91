import asyncio
from datetime import UTC, date, datetime, timedelta

import anyio
import pytest

from pytest_advisors import (
    ChatClient,
    Chunk,
    FakeChatModel,
    InMemoryUsageStore,
    Media,
    Message,
    ModelError,
    StoreError,
    TokenUsageAdvisor,
    Usage,
    UsageTotals,
    failure,
    reply,
    tool_call,
)
from tests.support import Chunked, advisor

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


def test_token_details_of_all_rounds_count(client, fake_model, store, each_mode):
    usage = Usage(10, 4, cached_tokens=8, reasoning_tokens=3)
    fake_model.script(reply(tool_calls=tool_call("f"), usage=usage), reply("ok", usage=usage))
    each_mode(client, "q")
    assert store.daily("anonymous") == UsageTotals(requests=1) + usage + usage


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
    totals = store.daily("anonymous")
    assert (totals.requests, totals.completion_tokens) == (1, 2 + 1)
    assert totals.prompt_tokens > 10


@pytest.mark.parametrize(
    ("first", "counted"),
    [([], (1002, 2)), ([Chunk(usage=Usage(70, 1))], (70, 2))],
    ids=["estimated", "partly reported"],
)
def test_hanging_up_is_counted_by_estimate(store, first, counted):
    client = ChatClient(Chunked(*first, "abcd", "efgh", "unread"), [TokenUsageAdvisor(store)])
    with client.stream(Message.user("12345678", media=[Media(url="file:///a.png")])) as stream:
        next(stream), next(stream)
    assert store.daily("anonymous") == UsageTotals(*counted, requests=1)


def test_a_reply_that_breaks_off_is_counted_by_estimate(store, each_stream):
    client = ChatClient(FakeChatModel(reply("a b c", fail_after=1)), [TokenUsageAdvisor(store)])
    with pytest.raises(ModelError):
        each_stream(client, "q")
    assert store.daily("anonymous") == UsageTotals(1, 1, requests=1)


@pytest.mark.parametrize("stage", ["model", "advisor"])
def test_a_request_counts_although_the_server_goes_on_cancelling_it(store, stage):
    async def serve():
        async def hang(*arguments):
            scope.cancel()
            await asyncio.Event().wait()

        async def add(*arguments):
            await asyncio.sleep(0)
            InMemoryUsageStore.add(store, *arguments)
            added.set()

        model, added, store.add = Chunked(), asyncio.Event(), add
        model.acall = hang
        inner = [advisor(hang)] if stage == "advisor" else []
        with anyio.CancelScope() as scope:
            await ChatClient(model, [TokenUsageAdvisor(store), *inner]).acall("12345678")
        await asyncio.wait_for(added.wait(), 10)

    asyncio.run(serve())
    assert store.daily("anonymous") == UsageTotals(2 if stage == "model" else 0, requests=1)


def test_a_store_that_is_down_may_be_logged_and_the_request_answered(store, each_mode, caplog):
    def down(*arguments):
        raise StoreError("down")

    store.add, model = down, FakeChatModel(default="ok")
    with pytest.raises(StoreError):
        each_mode(ChatClient(model, [TokenUsageAdvisor(store)]), "q")
    assert (
        each_mode(ChatClient(model, [TokenUsageAdvisor(store, on_error="log")]), "q").text == "ok"
    )
    assert "could not record a run's Usage(" in caplog.text
    with pytest.raises(ValueError, match="on_error must be 'raise' or 'log'"):
        TokenUsageAdvisor(store, on_error="ignore")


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
