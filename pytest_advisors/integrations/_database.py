"""Connections, transactions and locks for the SQL stores."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.values._errors import StoreError

__tracebackhide__ = True

Source: TypeAlias = str | os.PathLike[str] | sa.URL | sa.Engine

# The locks below need these levels, whatever the engine's own setting is.
_ISOLATION = {"sqlite": "SERIALIZABLE", "postgresql": "READ COMMITTED"}


class SqlStore:
    """One table. Nothing connects until the first use."""

    def _open(self, source: Source, table: sa.Table, create_schema: bool) -> None:
        self._table = table
        self._schema_due = create_schema
        engine = source if isinstance(source, sa.Engine) else _engine_for(source)
        self._is_sqlite = _dialect_of(engine.url) == "sqlite"
        self._engine = engine.execution_options(isolation_level=_ISOLATION[engine.name])
        self._dispose = None if engine is source else weakref.finalize(self, engine.dispose)

    def close(self) -> None:
        """Closes its connections. An Engine that was passed in is left open."""
        if self._dispose:
            self._dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            if self._schema_due:
                with self._engine.begin() as connection:
                    self._create_schema(connection)
                self._schema_due = False
            with self._engine.begin() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, UnicodeEncodeError) as error:
            # The driver's own words: SQLAlchemy's would add the parameters, which are users' text.
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            place = self._engine.url.set(query={}).render_as_string(hide_password=True)
            raise StoreError(
                f"{type(self).__name__} cannot use table {self._table.name} at {place}: {cause}. "
                "No partial write was kept. Check that the database is up and has this schema."
            ) from getattr(error, "orig", error)

    def _lock(self, connection: sa.Connection, key: str) -> None:
        """Other writers of this key wait until the transaction ends."""
        if self._is_sqlite:
            # Any write takes SQLite's one lock, even a write that matches no row.
            connection.execute(self._table.delete().where(sa.false()))
        else:
            connection.execute(
                sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(key, 0)))
            )

    def _create_schema(self, connection: sa.Connection) -> None:
        # Looking first spares a role that may only read and write rows.
        if sa.inspect(connection).has_table(self._table.name):
            return
        if not self._is_sqlite:
            self._lock(connection, "pytest_advisors.schema")
        for statement in self._schema():
            connection.execute(statement)

    def _schema(self) -> list[sa.Executable]:
        indexes = [CreateIndex(index, if_not_exists=True) for index in self._table.indexes]
        return [CreateTable(self._table, if_not_exists=True), *indexes]


def _dialect_of(url: sa.URL) -> str:
    if (name := url.get_backend_name()) not in _ISOLATION:
        raise ValueError(f"Use a sqlite:// or postgresql:// database; {name} is not supported.")
    return name


def _engine_for(source: str | os.PathLike[str] | sa.URL) -> sa.Engine:
    if isinstance(source, sa.URL) or "://" in str(source):
        url = sa.make_url(source if isinstance(source, sa.URL) else str(source))
    else:
        url = sa.URL.create("sqlite", database=os.fspath(source))
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    options: dict[str, Any]
    if _dialect_of(url) == "postgresql":
        url = url.set(query={"connect_timeout": "10", **url.query})
        options = {"pool_pre_ping": True}
    else:
        options = {"connect_args": {"timeout": 60, "check_same_thread": False}}
        if url.database in (None, "", ":memory:"):
            # Each connection would be a database of its own, so threads take turns with one.
            options |= {"poolclass": sa.QueuePool, "pool_size": 1, "max_overflow": 0}
    with from_extra("postgres"):
        return sa.create_engine(url, **options)
