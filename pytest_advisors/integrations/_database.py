"""Transactions, locks and schemas for the SQL stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable

from pytest_advisors.integrations._connections import Connections, Source
from pytest_advisors.values._errors import StoreError
from pytest_advisors.values._storing import fate_of_write

__tracebackhide__ = True


class SqlStore:
    """One table. Nothing connects until the first use."""

    def _open(
        self, source: Source, table: sa.Table, create_schema: bool, timeout: float | None
    ) -> None:
        self._table = table
        self._schema_due = create_schema
        self._connections = Connections(source, timeout)
        self._connections.close_with(self)
        self._is_sqlite = self._connections.is_sqlite

    def close(self) -> None:
        """Closes its connections. An Engine that was passed in is left open."""
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self, *, writes: bool = True, steps: int = 1) -> Iterator[sa.Connection]:
        in_doubt = False
        try:
            if self._schema_due:
                with self._connections.transaction() as connection:
                    self._create_schema(connection)
                self._schema_due = False
            with self._connections.transaction(steps) as connection:
                yield connection
                in_doubt = writes  # The commit may arrive, and its answer be lost.
        except (sa.exc.SQLAlchemyError, UnicodeEncodeError) as error:
            # The driver's own words: SQLAlchemy's would add the parameters, which are users' text.
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            place = self._connections.url.set(query={}).render_as_string(hide_password=True)
            raise StoreError(
                f"{type(self).__name__} cannot use table {self._table.name} at {place}: {cause}. "
                f"{fate_of_write(in_doubt)} Check that the database is up and has this schema."
            ) from getattr(error, "orig", error)

    def _lock(self, connection: sa.Connection, key: str) -> None:
        """Other writers of this key wait until the transaction ends."""
        if not self._is_sqlite:
            lock = sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(key, 0))
            connection.execute(sa.select(lock))
            return
        # Any write takes SQLite's one lock, even a write that matches no row.
        connection.execute(self._table.delete().where(sa.false()))
        driver: Any = connection.connection.dbapi_connection
        if not driver.in_transaction:
            raise StoreError(
                f"{type(self).__name__} needs transactions, and this Engine's connections have "
                "none. Remove autocommit=True from its connect_args. Nothing was stored."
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
