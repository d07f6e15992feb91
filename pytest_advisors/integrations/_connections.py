"""Connections to a database: never shared with a forked process, and never waited on for ever."""

import os
import socket
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from math import ceil
from typing import Any, TypeAlias

import sqlalchemy as sa

from pytest_advisors.integrations._extras import from_extra

__tracebackhide__ = True

Source: TypeAlias = str | os.PathLike[str] | sa.URL | sa.Engine

# The stores' locks need these levels, whatever the engine's own setting is.
_ISOLATION = {"sqlite": "SERIALIZABLE", "postgresql": "READ COMMITTED"}
# Writers queue for SQLite's one lock, so it gets longer.
_TIMEOUT = {"sqlite": 60, "postgresql": 30}
_CONNECT_TIMEOUT = 10
_USE_PLAIN = (
    "Pass a URL such as postgresql://host/db or sqlite:///chat.db, a file, or an Engine on a "
    "blocking driver. The async modes use it from a thread."
)
# A StaticPool gives all threads one connection, where their transactions would mingle.
_one_at_a_time = threading.RLock()


class Connections:
    def __init__(self, source: Source, timeout: float | None) -> None:
        if not isinstance(source, str | os.PathLike | sa.URL | sa.Engine):
            raise TypeError(f"A SQL store cannot use {type(source).__name__}. {_USE_PLAIN}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a number of seconds above 0; got {timeout!r}.")
        self.url = _checked(source.url if isinstance(source, sa.Engine) else _url_of(source))
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._timeout = timeout or _TIMEOUT[self.url.get_backend_name()]
        self._engine = source if isinstance(source, sa.Engine) else _engine(self.url, self._timeout)
        self._owns_engine = self._engine is not source
        self._process = os.getpid()

    def close(self) -> None:
        if self._owns_engine:
            self._engine.dispose(close=self._process == os.getpid())

    def close_with(self, owner: object) -> None:
        weakref.finalize(owner, self.close)

    @contextmanager
    def transaction(self, steps: int = 1) -> Iterator[sa.Connection]:
        """Commits at its end. Each of its `steps` adds one timeout to the time that it may take."""
        if self._process != os.getpid() and not _is_in_memory(self.url):
            self._engine.dispose(close=False)  # The parent still uses those connections.
            self._process = os.getpid()
        is_shared = isinstance(self._engine.pool, sa.StaticPool)
        with (
            _one_at_a_time if is_shared else nullcontext(),
            self._engine.connect() as connection,
            self._limited(connection.connection.dbapi_connection, steps),
        ):
            # On the connection, since an engine's own options would be applied after ours.
            connection.execution_options(isolation_level=_ISOLATION[self._engine.name])
            with connection.begin():
                yield connection

    def _limited(self, driver: Any, steps: int) -> AbstractContextManager[None]:
        can_hang_up = hasattr(driver, "fileno")
        return _hanging_up(driver, self._timeout * steps) if can_hang_up else nullcontext()


@contextmanager
def _hanging_up(driver: Any, seconds: float) -> Iterator[None]:
    """A frozen server enforces no timeout, and its host still answers TCP. So we end the wait."""
    expired = threading.Event()

    def hang_up() -> None:
        expired.set()
        with suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=socket.dup(driver.fileno())) as line:
        timer = threading.Timer(seconds, hang_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        except sa.exc.DBAPIError as error:
            if expired.is_set():
                raise sa.exc.SQLAlchemyError(
                    f"no answer within timeout={seconds:g} s"
                ) from error.orig
            raise
        finally:
            timer.cancel()
            timer.join()


def _url_of(source: str | os.PathLike[str] | sa.URL) -> sa.URL:
    if isinstance(source, sa.URL) or "://" in str(source):
        url = sa.make_url(source if isinstance(source, sa.URL) else str(source))
    else:
        url = sa.URL.create("sqlite", database=os.fspath(source))
    is_bare = url.drivername in ("postgres", "postgresql")
    return url.set(drivername="postgresql+psycopg") if is_bare else url


def _checked(url: sa.URL) -> sa.URL:
    if (name := url.get_backend_name()) not in _ISOLATION:
        raise ValueError(f"Use a sqlite:// or postgresql:// database; {name} is not supported.")
    if url.get_dialect().is_async:
        raise ValueError(f"A SQL store cannot use the async driver {url.drivername}. {_USE_PLAIN}")
    return url


def _is_in_memory(url: sa.URL) -> bool:
    return url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:")


def _engine(url: sa.URL, timeout: float) -> sa.Engine:
    if url.get_backend_name() == "sqlite":
        options: dict[str, Any] = {"connect_args": {"timeout": timeout, "check_same_thread": False}}
        if _is_in_memory(url):
            # Each connection would be a database of its own, so threads take turns with one.
            options |= {"poolclass": sa.QueuePool, "pool_size": 1, "max_overflow": 0}
        return sa.create_engine(url, **options)
    to_connect = min(timeout, _CONNECT_TIMEOUT)
    with from_extra("postgres"):
        engine = sa.create_engine(
            url.set(query={"connect_timeout": str(ceil(to_connect)), **url.query})
        )
    sa.event.listen(engine, "checkout", partial(_ping, engine.dialect, to_connect))
    return engine


def _ping(dialect: sa.Dialect, seconds: float, driver: Any, *records: object) -> None:
    """Has the pool replace a dead connection. Its own `pool_pre_ping` would wait for ever."""
    try:
        with _hanging_up(driver, seconds):
            dialect.do_ping(driver)
    except dialect.loaded_dbapi.Error as error:
        raise sa.exc.InvalidatePoolError from error
