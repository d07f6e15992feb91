import json
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime, timedelta

import pytest
import redis

import pytest_advisors as pa
from pytest_advisors.contracts import ChatMemoryRepositoryContract, UsageStoreContract
from pytest_advisors.integrations.redis import RedisChatMemoryRepository, RedisUsageStore
from pytest_advisors.integrations.sql import SqlChatMemoryRepository, SqlUsageStore
from tests.integrations import servers, writer
from tests.integrations.servers import run_sql
from tests.integrations.writer import repository_at, usage_at
from tests.support import lines, turn


class TestRepositories(ChatMemoryRepositoryContract):
    @pytest.fixture
    def repository(self, url):
        with repository_at(url) as repository:
            yield repository


class TestSqliteInMemory(ChatMemoryRepositoryContract):
    @pytest.fixture
    def repository(self):
        return SqlChatMemoryRepository("sqlite://")


class TestUsageStores(UsageStoreContract):
    @pytest.fixture
    def store(self, url):
        with usage_at(url) as store:
            yield store


def start_writer(*arguments, stdin=subprocess.DEVNULL):
    command = [sys.executable, writer.__file__, *map(str, arguments)]
    return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, text=True)


def whole_turns(messages):
    assert [message.role for message in messages] == ["user", "assistant"] * (len(messages) // 2)
    assert [each.text for each in messages[::2]] == [each.text for each in messages[1::2]]
    return [message.text for message in messages[::2]]


def test_a_conversation_from_another_process_continues(url, fake_model, each_mode, fake_clock):
    with start_writer(url, "earlier", 1, 20) as earlier:
        assert earlier.wait() == 0
    with repository_at(url) as repository, usage_at(url) as usage:
        chain = pa.reference_chain(memory=pa.MessageWindowChatMemory(20, repository), usage=usage)
        client = pa.ChatClient(fake_model.script("later"), chain, context={"user_id": "u"})
        each_mode(client, "now", conversation_id="c")
        assert lines(fake_model.prompts[0].messages) == [
            "user: earlier 0",
            "assistant: earlier 0",
            "user: now",
        ]
        assert (len(repository.load("c")), usage.daily("u").requests) == (4, 2)


def test_eight_processes_lose_no_turn_and_no_count(url):
    processes = [start_writer(url, name, 50, stdin=subprocess.PIPE) for name in range(8)]
    assert [process.stdout.readline() for process in processes] == ["writing\n"] * 8
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.wait() == 0
    with repository_at(url) as repository, usage_at(url) as usage:
        texts = whole_turns(repository.load("c"))
        assert usage.daily("u", date(2026, 1, 1)) == pa.UsageTotals(1200, 400, 1600, 400)
    assert len(texts) == 400
    for name in range(8):
        assert [t for t in texts if t.startswith(f"{name} ")] == [f"{name} {n}" for n in range(50)]


@pytest.mark.parametrize("window", [(), (10,)], ids=["appending", "trimming"])
def test_writers_killed_midway_leave_whole_turns(url, window):
    for number, process in enumerate(
        [start_writer(url, name, 10**5, *window) for name in range(3)]
    ):
        with process:
            assert process.stdout.readline() == "writing\n"
            time.sleep(0.013 * number)
            process.kill()
    with repository_at(url) as repository, usage_at(url) as usage:
        assert len(whole_turns(repository.load("c"))) >= 5
        totals = usage.daily("u", date(2026, 1, 1))
        assert totals.total_tokens == 4 * totals.requests > 0


@pytest.mark.parametrize("kind", ["memory", "sqlite", "postgres", "redis"])
def test_retention(request, kind, fake_clock):
    url = None if kind == "memory" else request.getfixturevalue(f"{kind}_url")
    repository = repository_at(url, max_messages=5, max_idle_days=30)
    request.addfinalizer(getattr(repository, "close", lambda: None))
    for key in ("idle", "busy", "busy"):
        repository.append(key, turn(1))
    fake_clock.advance(timedelta(days=30))
    repository.append("busy", turn(2))
    assert repository.purge() == []
    fake_clock.advance(1)
    assert repository.purge() == ["idle"]
    assert (repository.conversation_ids(), repository.load("busy")) == (["busy"], turn(1) + turn(2))


def test_a_turn_that_cannot_be_stored_leaves_nothing(url):
    bad = pa.Message.user("x", metadata={"at": datetime(2026, 1, 1)})
    with repository_at(url) as repository:
        repository.append("c", [pa.Message.user("lone \ud800")])
        for write in (repository.append, lambda key, new: repository.update(key, lambda _: new)):
            with pytest.raises(pa.StoreError, match="datetime.*must be JSON values"):
                write("c", [*turn(1), bad])
        assert repository.load("c") == [pa.Message.user("lone \ud800")]


@pytest.mark.parametrize("server", [servers.postgres_server, servers.redis_server])
def test_a_store_that_goes_down_gives_a_clear_error(server, fake_model):
    with server() as url:
        repository, usage = repository_at(url.replace("test@", "test:hush@")), usage_at(url)
        repository.append("c", turn(1))
    chain = [pa.MessageChatMemoryAdvisor(pa.MessageWindowChatMemory(20, repository))]
    with repository, usage:
        with pytest.raises(
            pa.StoreError, match=r"Repository cannot use.*127\.0\.0\.1.* is up"
        ) as down:
            pa.ChatClient(fake_model, chain).call("hi", conversation_id="c")
        with pytest.raises(pa.StoreError, match="UsageStore cannot use"):
            usage.record("u", pa.Usage(1, 1))
    assert "hush" not in str(down.value)


STORED_MESSAGE = pa.Message(
    role="assistant",
    text="héllo",
    tool_calls=[pa.ToolCall("1", "f", {"a": 1})],
    media=[pa.Media(mime_type="image/png", data=b"\xff")],
    metadata={"k": "v"},
)
STORED_DETAILS = {
    "version": 1,
    "role": "assistant",
    "tool_calls": [{"id": "1", "name": "f", "arguments": {"a": 1}}],
    "media": [{"mime_type": "image/png", "data": "/w=="}],
    "metadata": {"k": "v"},
}


def test_the_sql_format_of_version_1(tmp_path, monkeypatch, fake_clock):
    """Users have this on disk. Later releases must go on reading it."""
    monkeypatch.chdir(tmp_path)
    with SqlChatMemoryRepository() as repository, SqlUsageStore() as usage:
        repository.append("c", [STORED_MESSAGE])
        usage.record("u", pa.Usage(3, 1), "c")
        fake_clock.advance(60)
        repository.update("c", list)
        with closing(sqlite3.connect("advisors.db", isolation_level=None)) as database:
            columns = "conversation_id, message_index, message_type, content, created_at, details"
            [(*row, details)] = database.execute(f"SELECT {columns} FROM conversation_history")
            assert row == ["c", 0, "assistant", "héllo", "2026-01-01 00:00:00.000000"]
            assert json.loads(details) == STORED_DETAILS
            assert list(database.execute("SELECT * FROM token_usage")) == [
                ("u", "2026-01-01", "c", 3, 1, 4, 1, 1, 0, 0)
            ]
            database.execute("UPDATE token_usage SET version = 2")
            with pytest.raises(pa.StoreError, match="version 2.*Upgrade"):
                usage.daily("u")
            for stored, message in (('{"version": 3}', "version 3.*Upgrade"), ("{", "damaged")):
                database.execute("UPDATE conversation_history SET details = ?", [stored])
                with pytest.raises(pa.StoreError, match=message):
                    repository.load("c")
        repository.delete("c")
        assert repository.conversation_ids() == []


def test_the_redis_format_of_version_1(redis_url, fake_clock):
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        with RedisChatMemoryRepository(client) as repository:
            repository.append("c", [STORED_MESSAGE])
            assert repository.conversation_ids() == ["c"]
        RedisUsageStore(client).record("u", pa.Usage(3, 1), "c")
        [stored] = client.lrange("advisors:conversation:c", 0, -1)
        assert json.loads(stored) == STORED_DETAILS | {"text": "héllo"}
        counts = {
            "prompt_tokens": "3",
            "completion_tokens": "1",
            "total_tokens": "4",
            "requests": "1",
        }
        by_conversation = {f"{name}:c": count for name, count in counts.items()}
        key = "advisors:usage:u:2026-01-01"
        assert client.hgetall(key) == {"version": "1", **counts, **by_conversation}
        assert timedelta(days=89) < timedelta(seconds=client.ttl(key)) <= timedelta(days=90)


def test_the_format_of_a_message_with_parts(sqlite_url):
    parts = [pa.Reasoning("Hm"), pa.Opaque("p", {"s": 1}), "Hi", pa.Media(data=b"\xff", name="a")]
    with SqlChatMemoryRepository(sqlite_url) as repository:
        repository.append("c", [pa.Message(role="assistant", parts=parts)])
    [(content, details)] = run_sql(sqlite_url, "SELECT content, details FROM conversation_history")
    assert content == "Hi"
    assert json.loads(details) == {
        "version": 2,
        "role": "assistant",
        "parts": [
            {"text": "Hm"},
            {"provider": "p", "block": {"s": 1}},
            "Hi",
            {"media": {"data": "/w==", "name": "a"}},
        ],
    }


OLD_ROW = "INSERT INTO token_usage (user_id, day, conversation_id, prompt_tokens, \
completion_tokens, total_tokens, requests, version) VALUES ('u', '2026-01-01', '{}', 3, 1, 4, 1, 1)"
DETAILED = pa.Usage(3, 1, cached_tokens=2, reasoning_tokens=1)


@pytest.fixture
def old_usage(sql_url, fake_clock):
    """A table from before token details were counted."""
    run_sql(
        sql_url,
        """CREATE TABLE token_usage (user_id TEXT, day DATE, conversation_id TEXT,
        prompt_tokens BIGINT, completion_tokens BIGINT, total_tokens BIGINT, requests BIGINT,
        version INTEGER, PRIMARY KEY (user_id, day, conversation_id))""",
        OLD_ROW.format("c"),
    )
    return sql_url


def test_workers_that_start_at_once_add_the_new_columns_and_old_ones_go_on(old_usage, caplog):
    def record(_):
        with SqlUsageStore(old_usage) as usage:
            usage.record("u", DETAILED, "c")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record, range(4)))
    run_sql(old_usage, OLD_ROW.format("from an old worker"))
    with SqlUsageStore(old_usage) as usage:
        expected = pa.UsageTotals(18, 6, cached_tokens=8, reasoning_tokens=4, requests=6)
        assert (usage.daily("u"), caplog.text) == (expected, "")


def test_a_store_that_may_not_change_the_table_counts_on_and_gives_the_sql(old_usage, caplog):
    with SqlUsageStore(old_usage, create_schema=False) as usage:
        usage.record("u", DETAILED, "c")
        assert usage.daily("u") == pa.UsageTotals(6, 2, requests=2)
    [warning] = caplog.messages
    run_sql(old_usage, *warning.partition("restart: ")[2].rstrip(";").split(";"))
    with SqlUsageStore(old_usage, create_schema=False) as usage:
        usage.record("u", DETAILED, "c")
        assert usage.daily("u").cached_tokens == 2


@pytest.mark.parametrize("sql_url", ["postgres"], indirect=True)
def test_a_role_that_does_not_own_the_table_counts_on(old_usage, caplog):
    run_sql(
        old_usage,
        "DROP ROLE IF EXISTS app; CREATE ROLE app LOGIN",
        "GRANT USAGE ON SCHEMA public TO app; GRANT ALL ON token_usage TO app",
    )
    with SqlUsageStore(old_usage.replace("test@", "app@")) as usage:
        usage.record("u", DETAILED, "c")
        assert usage.daily("u").requests == 2
    assert "ALTER TABLE token_usage ADD COLUMN cached_tokens" in caplog.text


def test_other_databases_and_missing_tables_are_named(sqlite_url):
    with pytest.raises(ValueError, match="mysql is not supported"):
        SqlUsageStore("mysql://127.0.0.1/db")
    with pytest.raises(pa.StoreError, match="no such table"):
        SqlChatMemoryRepository(sqlite_url, create_schema=False).load("c")
