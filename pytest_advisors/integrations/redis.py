"""Conversations and usage in Redis. Needs the `redis` extra."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.memory._encoding import decode, encode
from pytest_advisors.memory._repository import Change, RetainingRepository
from pytest_advisors.usage._store import COUNTS, DETAILS, VERSION, UsageStore, UsageTotals
from pytest_advisors.values import _clock
from pytest_advisors.values._errors import require_at_least
from pytest_advisors.values._messages import Message
from pytest_advisors.values._storing import require_known_version

with from_extra("redis"):
    import redis

    from pytest_advisors.integrations._redis_store import RedisStore

__all__ = ["RedisChatMemoryRepository", "RedisUsageStore"]
__tracebackhide__ = True


class RedisChatMemoryRepository(RetainingRepository, RedisStore):
    """Each conversation is a list of JSON messages.

    Args:
        server: A URL, or a `redis.Redis` client.
        max_messages: The most that a conversation keeps, in whole turns.
        max_idle_days: How long after its last write `purge` deletes a conversation.
        prefix: The start of every key.
    """

    def __init__(
        self,
        server: str | redis.Redis,
        *,
        max_messages: int | None = None,
        max_idle_days: int | None = None,
        prefix: str = "advisors",
    ) -> None:
        super().__init__(max_messages=max_messages, max_idle_days=max_idle_days)
        self._open(server, prefix)
        self._last_written = f"{prefix}:conversations"

    def load(self, conversation_id: str) -> list[Message]:
        with self._reading() as pipeline:
            [stored] = pipeline.lrange(self._key(conversation_id), 0, -1).execute()
        return [decode(each) for each in stored]

    def conversation_ids(self) -> list[str]:
        return self._written_before("+inf")

    def delete(self, conversation_id: str) -> None:
        self._write(lambda pipeline: self._replace(pipeline, conversation_id, []), deletes=True)

    def _append(self, conversation_id: str, messages: Sequence[Message]) -> None:
        def queue(pipeline: Any) -> None:
            pipeline.multi()
            self._push(pipeline, conversation_id, messages)

        self._write(queue)

    def _update(self, conversation_id: str, change: Change) -> None:
        def queue(pipeline: Any) -> None:
            stored = [decode(each) for each in pipeline.lrange(key, 0, -1)]
            self._replace(pipeline, conversation_id, change(stored))

        self._write(queue, key := self._key(conversation_id))

    def _purge(self, cutoff: datetime) -> list[str]:
        candidates = self._written_before(f"({cutoff.timestamp()}")
        return [each for each in candidates if self._delete_if_idle(each, cutoff)]

    def _delete_if_idle(self, conversation_id: str, cutoff: datetime) -> bool:
        is_idle = False

        def queue(pipeline: Any) -> None:
            nonlocal is_idle
            # Asked again under the watch: a turn may have come in since.
            written = pipeline.zscore(self._last_written, conversation_id)
            if is_idle := written is None or written < cutoff.timestamp():
                self._replace(pipeline, conversation_id, [])
            else:
                pipeline.multi()

        self._write(queue, self._key(conversation_id), deletes=True)
        return is_idle

    def _key(self, conversation_id: str) -> str:
        return f"{self._prefix}:conversation:{conversation_id}"

    def _written_before(self, bound: str) -> list[str]:
        with self._reading() as pipeline:
            [found] = pipeline.zrangebyscore(self._last_written, "-inf", bound).execute()
        return sorted(each.decode() if isinstance(each, bytes) else each for each in found)

    def _push(self, pipeline: Any, conversation_id: str, messages: Sequence[Message]) -> None:
        pipeline.rpush(self._key(conversation_id), *map(encode, messages))
        pipeline.zadd(self._last_written, {conversation_id: _clock.timestamp()})

    def _replace(self, pipeline: Any, conversation_id: str, messages: Sequence[Message]) -> None:
        pipeline.multi()
        pipeline.delete(self._key(conversation_id)).zrem(self._last_written, conversation_id)
        if messages:
            self._push(pipeline, conversation_id, messages)


class RedisUsageStore(UsageStore, RedisStore):
    """A hash of counts for each user and day.

    Args:
        server: A URL, or a `redis.Redis` client.
        timezone: Where days begin at midnight: a tzinfo, or a name such as "Asia/Shanghai".
        expiry_days: How long after its last write a day's counts are deleted.
        prefix: The start of every key.
    """

    def __init__(
        self,
        server: str | redis.Redis,
        *,
        timezone: tzinfo | str = UTC,
        expiry_days: int = 90,
        prefix: str = "advisors",
    ) -> None:
        super().__init__(timezone=timezone)
        require_at_least(1, expiry_days=expiry_days)
        self._open(server, prefix)
        self._expiry = timedelta(days=expiry_days)

    def add(self, user_id: str, conversation_id: str, day: date, totals: UsageTotals) -> None:
        key = self._key(user_id, day)

        def queue(pipeline: Any) -> None:
            pipeline.multi()
            for name in COUNTS + DETAILS:
                if (count := getattr(totals, name)) or name in COUNTS:
                    pipeline.hincrby(key, name, count)
                    pipeline.hincrby(key, f"{name}:{conversation_id}", count)
            pipeline.hsetnx(key, "version", VERSION).expire(key, self._expiry)

        self._write(queue)

    def total(
        self, user_id: str, first: date, last: date, conversation_id: str | None = None
    ) -> UsageTotals:
        names = COUNTS + DETAILS
        fields = names if conversation_id is None else [f"{n}:{conversation_id}" for n in names]
        with self._reading() as pipeline:
            for offset in range((last - first).days + 1):
                pipeline.hmget(self._key(user_id, first + timedelta(offset)), ["version", *fields])
            days = pipeline.execute()
        totals = UsageTotals()
        for version, *counts in days:
            require_known_version("Stored usage", int(version or VERSION), VERSION)
            totals += UsageTotals(**{n: c or 0 for n, c in zip(names, counts, strict=True)})
        return totals

    def _key(self, user_id: str, day: date) -> str:
        return f"{self._prefix}:usage:{user_id}:{day.isoformat()}"
