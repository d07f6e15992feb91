"""Whatever client is passed in, and whatever the network does, a write happens whole and once."""

import multiprocessing
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio
import sqlalchemy as sa
from redis.backoff import NoBackoff
from redis.retry import Retry

import pytest_advisors as pa
from pytest_advisors.integrations.redis import RedisChatMemoryRepository, RedisUsageStore
from pytest_advisors.integrations.sql import SqlChatMemoryRepository
from tests.integrations import servers
from tests.integrations.relay import relay_to
from tests.integrations.servers import engine_at, run_sql
from tests.support import turn

BACKENDS = "SELECT pid FROM pg_stat_activity WHERE application_name = 'forked'"


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_worker_neither_uses_nor_closes_its_parents_connection(postgres_url):
    def use():
        repository.load("c")
        assert len(run_sql(postgres_url, BACKENDS)) == 2

    with SqlChatMemoryRepository(f"{postgres_url}?application_name=forked") as repository:
        repository.load("c")
        [parents] = run_sql(postgres_url, BACKENDS)
        for work in (repository.close, use):
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
            assert worker.exitcode == 0
        assert parents in run_sql(postgres_url, BACKENDS)


@pytest.mark.parametrize("where", ["create_engine", "execution_options", "driver"])
def test_an_engine_that_autocommits_still_writes_atomically(sql_url, where):
    autocommit = {"isolation_level": "AUTOCOMMIT"}
    driver = {"isolation_level": None} if "sqlite" in sql_url else {"autocommit": True}
    options = {"create_engine": autocommit, "driver": {"connect_args": driver}}.get(where, {})
    with engine_at(sql_url, **options) as engine:
        given = engine.execution_options(**autocommit) if where == "execution_options" else engine
        repository = SqlChatMemoryRepository(given, max_messages=100)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: repository.append("c", turn(number)), range(8)))
        with pytest.raises(pa.StoreError, match="Nothing was stored"):
            repository.append("c", [pa.Message.user("x", metadata={"a": object()})])
        assert len(repository.load("c")) == 16


def test_a_driver_that_cannot_begin_a_transaction_is_refused(sqlite_url):
    class Autocommits(sqlite3.Connection):
        """Like autocommit=True, which sqlite3 has from Python 3.12 on."""

        in_transaction = False

    with (
        engine_at(sqlite_url, connect_args={"factory": Autocommits}) as engine,
        pytest.raises(pa.StoreError, match="Remove autocommit=True"),
    ):
        SqlChatMemoryRepository(engine).append("c", turn(1))


def test_threads_take_turns_with_an_engines_only_connection():
    options = {"poolclass": sa.StaticPool, "connect_args": {"check_same_thread": False}}
    with engine_at("sqlite://", **options) as engine, ThreadPoolExecutor(4) as pool:
        repository = SqlChatMemoryRepository(engine, max_messages=100)
        list(pool.map(lambda number: repository.append("c", turn(number)), range(30)))
        assert len(repository.load("c")) == 60


@pytest.fixture
def postgres_relay(postgres_url):
    with relay_to(postgres_url) as relay:
        yield relay


def test_a_commit_whose_answer_is_lost_is_not_called_unwritten(postgres_relay):
    with SqlChatMemoryRepository(postgres_relay.url) as repository:
        repository.load("c")
        postgres_relay.lose, postgres_relay.marker = "reply", b"COMMIT\0"
        with pytest.raises(pa.StoreError, match="may have been stored") as lost:
            repository.append("c", turn(1))
        assert "No partial" not in str(lost.value)
        assert repository.load("c") == turn(1)


def test_a_postgresql_that_freezes_times_out_and_the_store_recovers(postgres_relay):
    def freeze(stored):
        postgres_relay.frozen = True
        return []

    with SqlChatMemoryRepository(postgres_relay.url, timeout=1.5) as repository:
        repository.append("c", turn(1))
        with pytest.raises(pa.StoreError, match="no answer within timeout=1.5 s. No partial write"):
            repository.update("c", freeze)
        postgres_relay.frozen = False
        assert repository.load("c") == turn(1)
        postgres_relay.frozen = True
        with pytest.raises(pa.StoreError, match="timeout"):
            repository.load("c")


def test_a_connection_that_died_in_the_pool_is_replaced(postgres_url):
    with SqlChatMemoryRepository(f"{postgres_url}?application_name=forked") as repository:
        repository.append("c", turn(1))
        run_sql(postgres_url, BACKENDS.replace("pid", "pg_terminate_backend(pid, 5000)"))
        assert repository.load("c") == turn(1)


@pytest.fixture
def redis_relay(redis_url):
    with relay_to(redis_url) as relay:
        relay.marker = b"\r\nSET\r\n"
        yield relay


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_a_redis_write_that_is_cut_off_happens_once(redis_relay, lost, fake_clock):
    with redis.Redis.from_url(redis_relay.url, retry=Retry(NoBackoff(), 3)) as client:
        repository, usage = RedisChatMemoryRepository(client), RedisUsageStore(client)
        for write in (
            lambda: repository.append("c", turn(1)),
            lambda: repository.update("c", lambda stored: stored + turn(2)),
            lambda: usage.record("u", pa.Usage(3, 1)),
        ):
            redis_relay.lose, redis_relay.times = lost, 1
            write()
            assert redis_relay.times == 0
        assert repository.load("c") == turn(1) + turn(2)
        assert usage.daily("u") == pa.UsageTotals(3, 1, requests=1)
        assert client.keys("*receipt*") == []


def test_a_redis_write_that_is_always_cut_off_is_not_called_unwritten(redis_relay):
    redis_relay.lose, redis_relay.times = "request", 99
    with (
        RedisChatMemoryRepository(redis_relay.url) as repository,
        pytest.raises(pa.StoreError, match="may have been stored"),
    ):
        repository.append("c", turn(1))


def test_a_full_redis_still_forgets_and_its_error_quotes_no_user(fake_clock):
    with (
        servers.redis_server() as url,
        redis.Redis.from_url(url) as client,
        RedisChatMemoryRepository(url, max_idle_days=1) as repository,
    ):
        for key in "ab":
            repository.append(key, turn(1))
        client.config_set("maxmemory", 1)
        with pytest.raises(pa.StoreError, match="maxmemory") as full:
            repository.append("a", [pa.Message.user("private")])
        assert "private" not in f"{full.value} {full.value.__cause__}"
        repository.delete("a")
        fake_clock.advance(2 * 86400)
        assert (repository.purge(), client.keys()) == (["b"], [])


def test_a_turn_that_arrives_during_a_redis_purge_is_kept(redis_url, fake_clock):
    class Overtaken(RedisChatMemoryRepository):
        def _written_before(self, bound):
            found = super()._written_before(bound)
            self.append("c", turn(2))
            return found

    with Overtaken(redis_url, max_idle_days=1) as repository:
        repository.append("c", turn(1))
        fake_clock.advance(2 * 86400)
        assert (repository.purge(), repository.load("c")) == ([], turn(1) + turn(2))


def test_redis_cluster_is_refused_by_name(tmp_path):
    cluster = ["--cluster-enabled", "yes", "--cluster-port", str(servers.free_port())]
    with servers.redis_server(*cluster, "--dir", tmp_path) as url:
        with redis.Redis.from_url(url) as node:
            node.execute_command("CLUSTER ADDSLOTSRANGE 0 16383")
        with (
            RedisChatMemoryRepository(url) as repository,
            pytest.raises(pa.StoreError, match="Redis Cluster is not supported"),
        ):
            repository.update("c", list)
        with (
            redis.RedisCluster.from_url(url) as client,
            pytest.raises(TypeError, match="Redis Cluster is not supported"),
        ):
            RedisUsageStore(client)


def test_async_drivers_and_other_misuse_are_refused_by_name(idle_url):
    with pytest.raises(TypeError, match="async client redis.asyncio.client.Redis. Pass its URL"):
        RedisUsageStore(redis.asyncio.Redis.from_url(idle_url.replace("http", "redis")))
    for driver in ("sqlite+aiosqlite", "postgresql+asyncpg", "postgresql+psycopg_async"):
        with pytest.raises(ValueError, match=f"async driver .*{driver.partition('+')[2]}. Pass"):
            SqlChatMemoryRepository(f"{driver}://")
    with pytest.raises(TypeError, match="cannot use AsyncEngine. Pass a URL"):
        SqlChatMemoryRepository(type("AsyncEngine", (), {})())
    with pytest.raises(ValueError, match="timeout must be"):
        SqlChatMemoryRepository("sqlite://", timeout=0)
