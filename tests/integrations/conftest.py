import psycopg
import pytest
import redis

from tests.integrations import servers


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def redis_server():
    with servers.redis_server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    with psycopg.connect(postgres_server) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres_server


@pytest.fixture
def redis_url(redis_server):
    with redis.Redis.from_url(redis_server) as client:
        client.flushall()
    return redis_server


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["sqlite", "postgres"])
def sql_url(request):
    return request.getfixturevalue(f"{request.param}_url")
