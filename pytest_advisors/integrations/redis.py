"""Conversations and usage in Redis. Needs the `redis` extra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any, Self

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.memory._encoding import decode, encode
from pytest_advisors.memory._repository import Change, RetainingRepository
from pytest_advisors.usage._store import VERSION, UsageStore, UsageTotals
from pytest_advisors.values import _clock
from pytest_advisors.values._errors import StoreError, require_at_least
from pytest_advisors.values._messages import Message
from pytest_advisors.values._storing import require_known_version

with from_extra("redis"):
    import redis

__all__ = ["RedisChatMemoryRepository", "RedisUsageStore"]
__tracebackhide__ = True

_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens", "requests")


class _RedisStore:
    def _open(self, server: str | redis.Redis, prefix: str) -> None:
        self._prefix = prefix
        self._owns_client = isinstance(server, str)
        self._client: Any = server
        if isinstance(server, str):
            self._client = redis.Redis.from_url(
                server, socket_connect_timeout=10, socket_timeout=30
            )

    def close(self) -> None:
        """Closes its connections. A client that was passed in is left open."""
        if self._owns_client:
            self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _pipeline(self) -> Iterator[Any]:
        """Its commands run as one transaction."""
        try:
            with self._client.pipeline() as pipeline:
                yield pipeline
        except (redis.RedisError, UnicodeEncodeError) as error:
            raise StoreError(
                f"{type(self).__name__} cannot use Redis: {str(error).rstrip('.')}. "
                "No partial write was kept. Check that the server is up."
            ) from error


class RedisChatMemoryRepository(RetainingRepository, _RedisStore):
    """Each conversation is a list of JSON messages. `server` is a URL or a client."""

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
        with self._pipeline() as pipeline:
            [stored] = pipeline.lrange(self._key(conversation_id), 0, -1).execute()
        return [decode(each) for each in stored]

    def conversation_ids(self) -> list[str]:
        return self._written_before("+inf")

    def delete(self, conversation_id: str) -> None:
        with self._pipeline() as pipeline:
            self._replace(pipeline, conversation_id, [])

    def _append(self, conversation_id: str, messages: Sequence[Message]) -> None:
        with self._pipeline() as pipeline:
            self._push(pipeline, conversation_id, messages).execute()

    def _update(self, conversation_id: str, change: Change) -> None:
        with self._pipeline() as pipeline:
            while True:
                pipeline.watch(key := self._key(conversation_id))
                messages = change([decode(each) for each in pipeline.lrange(key, 0, -1)])
                if self._replace(pipeline, conversation_id, messages):
                    return

    def _purge(self, cutoff: datetime) -> list[str]:
        purged = []
        for conversation_id in self._written_before(f"({cutoff.timestamp()}"):
            with self._pipeline() as pipeline:
                pipeline.watch(self._key(conversation_id))
                written = pipeline.zscore(self._last_written, conversation_id)
                if (
                    written
                    and written < cutoff.timestamp()
                    and self._replace(pipeline, conversation_id, [])
                ):
                    purged.append(conversation_id)
        return purged

    def _key(self, conversation_id: str) -> str:
        return f"{self._prefix}:conversation:{conversation_id}"

    def _written_before(self, bound: str) -> list[str]:
        with self._pipeline() as pipeline:
            [found] = pipeline.zrangebyscore(self._last_written, "-inf", bound).execute()
        return sorted(each.decode() if isinstance(each, bytes) else each for each in found)

    def _push(self, pipeline: Any, conversation_id: str, messages: Sequence[Message]) -> Any:
        pipeline.rpush(self._key(conversation_id), *map(encode, messages))
        return pipeline.zadd(self._last_written, {conversation_id: _clock.timestamp()})

    def _replace(self, pipeline: Any, conversation_id: str, messages: Sequence[Message]) -> bool:
        """False if another writer changed what the pipeline watches."""
        pipeline.multi()
        pipeline.delete(self._key(conversation_id)).zrem(self._last_written, conversation_id)
        if messages:
            self._push(pipeline, conversation_id, messages)
        try:
            pipeline.execute()
        except redis.WatchError as error:
            # A lost connection is reported so too, and then a second try could store a turn twice.
            if isinstance(error.__context__, redis.ConnectionError | redis.TimeoutError):
                raise
            return False
        return True


class RedisUsageStore(UsageStore, _RedisStore):
    """A hash for each user and day, which expires `expiry_days` after its last write."""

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
        with self._pipeline() as pipeline:
            for name, count in totals.model_dump(include=set(_COUNTS)).items():
                pipeline.hincrby(key, name, count).hincrby(key, f"{name}:{conversation_id}", count)
            pipeline.hsetnx(key, "version", VERSION).expire(key, self._expiry).execute()

    def total(
        self, user_id: str, first: date, last: date, conversation_id: str | None = None
    ) -> UsageTotals:
        fields = [
            name if conversation_id is None else f"{name}:{conversation_id}" for name in _COUNTS
        ]
        with self._pipeline() as pipeline:
            for offset in range((last - first).days + 1):
                pipeline.hmget(self._key(user_id, first + timedelta(offset)), ["version", *fields])
            days = pipeline.execute()
        totals = UsageTotals()
        for version, *counts in days:
            require_known_version("Stored usage", int(version or VERSION), VERSION)
            totals += UsageTotals(**{n: c or 0 for n, c in zip(_COUNTS, counts, strict=True)})
        return totals

    def _key(self, user_id: str, day: date) -> str:
        return f"{self._prefix}:usage:{user_id}:{day.isoformat()}"
