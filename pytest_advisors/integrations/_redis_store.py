"""The client of a Redis store, and writes that happen once however often they are sent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from inspect import iscoroutinefunction
from typing import Any, Self
from uuid import uuid4

import redis
from redis.exceptions import AskError, ClusterCrossSlotError

from pytest_advisors.values._errors import StoreError
from pytest_advisors.values._storing import fate_of_write

__tracebackhide__ = True

_SENDS = 3
_RECEIPT_LIFE = timedelta(minutes=10)
_NO_CLUSTER = "Redis Cluster is not supported: a write changes several keys in one transaction."


class RedisStore:
    def _open(self, server: str | redis.Redis, prefix: str) -> None:
        kind = f"{type(server).__module__}.{type(server).__name__}"
        if hasattr(server, "get_nodes"):
            raise TypeError(f"{_NO_CLUSTER} Pass the URL of a single server, not {kind}.")
        if iscoroutinefunction(getattr(server, "execute_command", None)):
            raise TypeError(
                f"{type(self).__name__} cannot use the async client {kind}. Pass its URL, or a "
                "redis.Redis. The async modes use it from a thread."
            )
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
    def _reading(self) -> Iterator[Any]:
        """A pipeline. Its commands run as one transaction."""
        try:
            with self._client.pipeline() as pipeline:
                yield pipeline
        except (redis.RedisError, UnicodeEncodeError) as error:
            raise self._failure(error, in_doubt=False) from error

    def _write(self, queue: Callable[[Any], object], *watched: str, deletes: bool = False) -> None:
        """Runs one transaction, exactly once, or raises.

        `queue` gets a pipeline, may read from it, then calls `multi` and queues its commands. It
        starts again if a `watched` key changes. The transaction leaves a receipt, so that after a
        lost reply we can tell whether it ran. Watching the receipt voids a copy that arrives late,
        and keeps the client from sending one of its own accord. One that only `deletes` is safe to
        repeat, and leaves none: a Redis that is full would refuse it.
        """
        receipt, losses, in_doubt = f"{self._prefix}:receipt:{uuid4().hex}", 0, False
        while True:
            try:
                with self._client.pipeline() as pipeline:
                    pipeline.watch(receipt, *watched)
                    if not (losses and pipeline.exists(receipt)):
                        queue(pipeline)
                        if not deletes:
                            pipeline.set(receipt, 1, ex=_RECEIPT_LIFE)
                        in_doubt = True
                        pipeline.execute()
                break
            except redis.WatchError as error:
                # A lost connection is reported so too.
                losses += isinstance(error.__context__, redis.ConnectionError | redis.TimeoutError)
                in_doubt = in_doubt and bool(losses)
                if losses == _SENDS:
                    raise self._failure(error, in_doubt) from error
            except (redis.RedisError, UnicodeEncodeError) as error:
                raise self._failure(error, in_doubt) from error
        with suppress(redis.RedisError), self._client.pipeline() as pipeline:
            pipeline.delete(receipt).execute()

    def _failure(self, error: Exception, in_doubt: bool) -> StoreError:
        if isinstance(error, redis.ResponseError):
            # The client quotes the command, which holds users' text.
            error.args = (str(error).rpartition(" of pipeline caused error: ")[2],)
        return StoreError(
            f"{type(self).__name__} cannot use Redis: {str(error).rstrip('.')}. "
            f"{fate_of_write(in_doubt)} Check that the server is up."
            + (f" {_NO_CLUSTER}" if isinstance(error, AskError | ClusterCrossSlotError) else "")
        )
