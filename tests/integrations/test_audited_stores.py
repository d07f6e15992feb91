"""The reference chain is sound on the real stores."""

import pytest_advisors as pa
from pytest_advisors.integrations.redis import RedisChatMemoryRepository, RedisUsageStore
from pytest_advisors.integrations.sql import SqlChatMemoryRepository, SqlUsageStore


def test_the_chain_is_sound_on_each_store(url):
    is_redis = url.startswith("redis")
    repository = (RedisChatMemoryRepository if is_redis else SqlChatMemoryRepository)(url)
    with repository, (RedisUsageStore if is_redis else SqlUsageStore)(url) as usage:
        memory = pa.MessageWindowChatMemory(6, repository)
        chain = pa.reference_chain(blocked=["password"], memory=memory, usage=usage)
        result = pa.assert_sound(lambda model: pa.ChatClient(model, chain), depth=0)
    assert {"history", "isolation", "overlap"} <= result.held.keys()
