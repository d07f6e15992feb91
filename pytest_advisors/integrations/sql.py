"""Conversations and usage in SQLite or PostgreSQL. Needs the `sql` or `postgres` extra."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from typing import Any

from pytest_advisors.integrations._escaped_text import readable
from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.memory._encoding import decode, encode
from pytest_advisors.memory._repository import Change, RetainingRepository
from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.usage._store import COUNTS, DETAILS, VERSION, UsageStore, UsageTotals
from pytest_advisors.values import _clock
from pytest_advisors.values._errors import StoreError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._storing import require_known_version

with from_extra("sql"):
    import sqlalchemy as sa
    from sqlalchemy.dialects import postgresql, sqlite

    from pytest_advisors.integrations._connections import Source
    from pytest_advisors.integrations._database import SqlStore

__all__ = ["SqlChatMemoryRepository", "SqlUsageStore"]
__tracebackhide__ = True

_DEFAULT = "advisors.db"

_HISTORY = sa.Table(
    "conversation_history",
    sa.MetaData(),
    sa.Column("conversation_id", sa.Text, primary_key=True),
    sa.Column("message_index", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("message_type", sa.Text, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("details", sa.Text, nullable=False),
)
_USAGE = sa.Table(
    "token_usage",
    sa.MetaData(),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("conversation_id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in COUNTS),
    sa.Column("version", sa.Integer, nullable=False),
    *(sa.Column(name, sa.BigInteger, nullable=False, server_default="0") for name in DETAILS),
)
_ADD_COLUMN = "ALTER TABLE token_usage ADD COLUMN {} BIGINT NOT NULL DEFAULT 0"


class SqlChatMemoryRepository(RetainingRepository, SqlStore):
    """Conversations in table conversation_history.

    Args:
        database: A URL, a file or an Engine.
        max_messages: The most that a conversation keeps, in whole turns.
        max_idle_days: How long after its last write `purge` deletes a conversation.
        create_schema: Whether the first use creates the table.
        timeout: The seconds to wait for the database: by default 30 for PostgreSQL, 60 for SQLite.
    """

    def __init__(
        self,
        database: Source = _DEFAULT,
        *,
        max_messages: int | None = None,
        max_idle_days: int | None = None,
        create_schema: bool = True,
        timeout: float | None = None,
    ) -> None:
        super().__init__(max_messages=max_messages, max_idle_days=max_idle_days)
        self._open(database, _HISTORY, create_schema, timeout)

    def load(self, conversation_id: str) -> list[Message]:
        with self._transaction(writes=False) as connection:
            return [message for message, _ in _read(connection, conversation_id)]

    def conversation_ids(self) -> list[str]:
        with self._transaction(writes=False) as connection:
            return sorted(connection.scalars(sa.select(_HISTORY.c.conversation_id).distinct()))

    def delete(self, conversation_id: str) -> None:
        with self._transaction() as connection:
            self._lock(connection, conversation_id)
            connection.execute(_HISTORY.delete().where(_of(conversation_id)))

    def _append(self, conversation_id: str, messages: Sequence[Message]) -> None:
        following = sa.func.coalesce(sa.func.max(_HISTORY.c.message_index) + 1, 0)
        with self._transaction() as connection:
            self._lock(connection, conversation_id)
            start = connection.execute(
                sa.select(following).where(_of(conversation_id))
            ).scalar_one()
            _write(connection, conversation_id, messages, start, {})

    def _update(self, conversation_id: str, change: Change) -> None:
        with self._transaction() as connection:
            self._lock(connection, conversation_id)
            stored = _read(connection, conversation_id)
            messages = change([message for message, _ in stored])
            connection.execute(_HISTORY.delete().where(_of(conversation_id)))
            _write(connection, conversation_id, messages, 0, {id(m): time for m, time in stored})

    def _purge(self, cutoff: datetime) -> list[str]:
        column = _HISTORY.c.conversation_id
        idle = (
            sa.select(column).group_by(column).having(sa.func.max(_HISTORY.c.created_at) < cutoff)
        )
        with self._transaction(writes=False) as connection:
            candidates = connection.scalars(idle).all()
        purged = []
        for conversation_id in candidates:
            with self._transaction() as connection:
                self._lock(connection, conversation_id)
                # Asked again under the lock: a turn may have come in since.
                if connection.scalar(idle.where(_of(conversation_id))) is not None:
                    connection.execute(_HISTORY.delete().where(_of(conversation_id)))
                    purged.append(conversation_id)
        return purged


def _of(conversation_id: str) -> sa.ColumnElement[bool]:
    return _HISTORY.c.conversation_id == conversation_id


def _read(connection: sa.Connection, conversation_id: str) -> list[tuple[Message, datetime]]:
    query = sa.select(*_HISTORY.c["details", "content", "created_at"]).where(_of(conversation_id))
    rows = connection.execute(query.order_by(_HISTORY.c.message_index))
    return [(decode(details, text=content), created) for details, content, created in rows]


def _write(
    connection: sa.Connection,
    conversation_id: str,
    messages: Sequence[Message],
    start: int,
    created: dict[int, datetime],
) -> None:
    rows = [
        {
            "conversation_id": conversation_id,
            "message_index": index,
            "message_type": message.role,
            # A text that this changes is kept exactly in the details.
            "content": (content := readable(message.text)),
            "created_at": created.get(id(message)) or _clock.now(),
            "details": encode(message, with_text=content != message.text),
        }
        for index, message in enumerate(messages, start)
    ]
    if rows:
        connection.execute(_HISTORY.insert(), rows)


class SqlUsageStore(UsageStore, SqlStore):
    """Usage in table token_usage.

    Args:
        database: A URL, a file or an Engine.
        timezone: Where days begin at midnight: a tzinfo, or a name such as "Asia/Shanghai".
        create_schema: Whether the first use creates the table, or adds columns that it lacks.
        timeout: The seconds to wait for the database: by default 30 for PostgreSQL, 60 for SQLite.
    """

    def __init__(
        self,
        database: Source = _DEFAULT,
        *,
        timezone: tzinfo | str = UTC,
        create_schema: bool = True,
        timeout: float | None = None,
    ) -> None:
        super().__init__(timezone=timezone)
        self._open(database, _USAGE, create_schema, timeout)
        self._may_migrate = create_schema
        self._details: tuple[str, ...] | None = None

    def add(self, user_id: str, conversation_id: str, day: date, totals: UsageTotals) -> None:
        counts = {name: getattr(totals, name) for name in self._counts}
        insert: Any = (sqlite if self._is_sqlite else postgresql).insert(_USAGE)
        upsert = insert.on_conflict_do_update(
            index_elements=_USAGE.primary_key,
            set_={name: _USAGE.c[name] + insert.excluded[name] for name in counts},
        )
        row = {"user_id": user_id, "conversation_id": conversation_id, "day": day}
        with self._transaction() as connection:
            connection.execute(upsert, {**row, **counts, "version": VERSION})

    def total(
        self, user_id: str, first: date, last: date, conversation_id: str | None = None
    ) -> UsageTotals:
        names = self._counts
        sums = [sa.func.coalesce(sa.func.sum(_USAGE.c[name]), 0) for name in names]
        query = sa.select(sa.func.max(_USAGE.c.version), *sums).where(
            _USAGE.c.user_id == user_id, _USAGE.c.day.between(first, last)
        )
        if conversation_id is not None:
            query = query.where(_USAGE.c.conversation_id == conversation_id)
        with self._transaction(writes=False) as connection:
            version, *counts = connection.execute(query).one()
        require_known_version("Stored usage", version or VERSION, VERSION)
        return UsageTotals(**dict(zip(names, map(int, counts), strict=True)))

    @property
    def _counts(self) -> tuple[str, ...]:
        """The counts that the table has columns for."""
        if self._details is None:
            self._details = self._migrated()
        return COUNTS + self._details

    def _migrated(self) -> tuple[str, ...]:
        with self._transaction(writes=False) as connection:
            missing = _missing_columns(connection)
        if missing and self._may_migrate:
            with suppress(StoreError):  # This role may not own the table. It can still count.
                self._add_columns()
                missing = []
        if missing:
            LOGGER.warning(
                "SqlUsageStore does not count %s, since table token_usage has no such column. "
                "Run this, then restart: %s;",
                " or ".join(missing),
                "; ".join(map(_ADD_COLUMN.format, missing)),
            )
        return tuple(name for name in DETAILS if name not in missing)

    def _add_columns(self) -> None:
        with self._transaction() as connection:
            self._lock(connection, "pytest_advisors.schema")
            if not self._is_sqlite:
                # While this waits behind a long reader, such as a backup, all writers wait too.
                connection.exec_driver_sql("SET LOCAL lock_timeout = '2s'")
            for name in _missing_columns(connection):
                connection.exec_driver_sql(_ADD_COLUMN.format(name))


def _missing_columns(connection: sa.Connection) -> list[str]:
    with connection.exec_driver_sql("SELECT * FROM token_usage LIMIT 0") as no_rows:
        present = list(no_rows.keys())
    return [name for name in DETAILS if name not in present]
