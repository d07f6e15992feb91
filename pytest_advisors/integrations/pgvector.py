"""A vector store on PostgreSQL with pgvector. Needs the `postgres` extra."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from pytest_advisors.integrations._escaped_text import escaped, readable, unescaped
from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.retrieval._filter import ORDERINGS, Filter, kind_of
from pytest_advisors.retrieval._vector_store import VectorStore, checked_deletion, checked_search
from pytest_advisors.values._documents import Document, as_documents
from pytest_advisors.values._errors import StoreError, require_at_least
from pytest_advisors.values._storing import stored_json

with from_extra("postgres"):
    import sqlalchemy as sa
    from pgvector.sqlalchemy import Vector
    from sqlalchemy.dialects.postgresql import ARRAY, JSONB, insert

    from pytest_advisors.integrations._connections import Source
    from pytest_advisors.integrations._database import SqlStore

__all__ = ["PgVectorStore"]
__tracebackhide__ = True

# The most that an HNSW index takes.
_MAX_DIMENSIONS = 2000
# By default the index offers 40 candidates and stops. From pgvector 0.8 on, it can go on until
# enough have passed the filter. The settings exist once a vector has loaded the extension.
_WIDEN_SEARCH = sa.text("""
    SELECT set_config(name, CASE name
        WHEN 'hnsw.ef_search' THEN greatest(setting::int, least(:top_k, 1000))::text
        ELSE 'relaxed_order' END, true)
    FROM pg_settings
    WHERE name IN ('hnsw.ef_search', 'hnsw.iterative_scan') AND '[1]'::vector IS NOT NULL
""")


class PgVectorStore(VectorStore, SqlStore):
    """Cosine search on an HNSW index.

    Args:
        database: A postgresql:// URL, or an Engine.
        embed: Turns a list of texts into a list of vectors.
        dimensions: The length of each vector, up to 2,000.
        table: The table's name.
        batch_size: How many texts go to `embed`, and to the database, at a time.
        create_schema: Whether the first use creates the extension, the table and its indexes.
        timeout: The seconds to wait for a search, a deletion or one batch. The default is 30.
    """

    def __init__(
        self,
        database: Source,
        embed: Callable[[list[str]], Iterable[Iterable[float]]],
        dimensions: int,
        *,
        table: str = "vector_store",
        batch_size: int = 500,
        create_schema: bool = False,
        timeout: float | None = None,
    ) -> None:
        require_at_least(1, dimensions=dimensions, batch_size=batch_size)
        if dimensions > _MAX_DIMENSIONS:
            raise ValueError(
                f"An HNSW index takes up to {_MAX_DIMENSIONS} dimensions, not {dimensions}. "
                "Ask the embedding model for fewer."
            )
        self._embed, self._dimensions, self._batch_size = embed, dimensions, batch_size
        self._open(database, _table(table, dimensions), create_schema, timeout)
        if self._is_sqlite:
            raise ValueError("PgVectorStore needs a postgresql:// database.")

    def add(self, documents: Iterable[Document | str]) -> None:
        unique = list({each.id: each for each in as_documents(documents)}.values())
        # All writers lock rows in the order of their ids, so that none can deadlock.
        unique.sort(key=lambda each: escaped(each.id))
        batches = [
            self._rows(unique[start : start + self._batch_size])
            for start in range(0, len(unique), self._batch_size)
        ]
        statement = insert(self._table)
        replaced = {name: statement.excluded[name] for name in ("content", "metadata", "embedding")}
        upsert = statement.on_conflict_do_update(index_elements=["id"], set_=replaced)
        with self._transaction(steps=len(batches) or 1) as connection:
            for rows in batches:
                connection.execute(upsert, rows)

    def delete(
        self, *, ids: Iterable[str] | None = None, filter: Filter | str | None = None
    ) -> int:
        listed, condition = checked_deletion(ids, filter)
        key = self._table.c.id
        doomed = sa.select(key).where(self._where(condition))
        if listed is not None:
            doomed = doomed.where(key == sa.any_(sa.literal(escaped(listed), ARRAY(sa.Text))))
        in_order = doomed.order_by(key.collate("C")).with_for_update().correlate(None)
        statement = self._table.delete().where(key.in_(in_order))
        with self._transaction() as connection:
            return connection.execute(statement).rowcount

    def search(
        self, query: str, top_k: int = 4, threshold: float = 0.0, filter: Filter | str | None = None
    ) -> list[Document]:
        condition = checked_search(query, top_k, threshold, filter).filter
        columns = self._table.c
        distance = columns.embedding.cosine_distance(self._vectors([query])[0])
        statement = sa.select(columns["content"], columns["id"], columns["metadata"], distance)
        statement = statement.where(self._where(condition)).limit(top_k)
        with self._transaction(writes=False) as connection:
            connection.execute(_WIDEN_SEARCH, {"top_k": top_k})
            rows = connection.execute(statement.order_by(distance)).all()
            if len(rows) < top_k:
                # The index gives up after some thousands of candidates that the filter rejects.
                # Ordering by a sum keeps the planner off it, so this search is exact.
                rows = connection.execute(statement.order_by(distance + 0)).all()
        hits = [
            Document(
                text=unescaped(text),
                id=unescaped(key),
                metadata=unescaped(metadata),
                score=max(0.0, round(1 - apart, 6)),
            )
            for text, key, metadata, apart in sorted(rows, key=lambda row: row[-1])
        ]
        return [hit for hit in hits if (hit.score or 0) >= threshold]

    def _schema(self) -> list[sa.Executable]:
        return [sa.text("CREATE EXTENSION IF NOT EXISTS vector"), *super()._schema()]

    def _rows(self, documents: Sequence[Document]) -> list[dict[str, Any]]:
        vectors = self._vectors([each.text for each in documents])
        for each in documents:
            stored_json(each.metadata, f"document {each.id!r}")
        return [
            escaped({"id": each.id, "content": each.text, "metadata": each.metadata})
            | {"embedding": vector}
            for each, vector in zip(documents, vectors, strict=True)
        ]

    def _vectors(self, texts: list[str]) -> list[list[float]]:
        given = list(self._embed(list(map(readable, texts))))
        if len(given) != len(texts) or not all(isinstance(each, Iterable) for each in given):
            raise StoreError("embed must take a list of texts, and return one vector for each.")
        vectors = [list(map(float, each)) for each in given]
        for vector in vectors:
            if len(vector) != self._dimensions or not 0 < math.hypot(*vector) < math.inf:
                raise StoreError(
                    f"embed gave a vector of {len(vector)} dimensions and length "
                    f"{math.hypot(*vector):g}; this store needs {self._dimensions}, not all zero."
                )
        return vectors

    def _where(self, condition: Filter | None) -> sa.ColumnElement[bool]:
        if condition is None:
            return sa.true()
        if isinstance(condition, Filter.And):
            return sa.and_(*map(self._where, condition.operands))
        if isinstance(condition, Filter.Or):
            return sa.or_(*map(self._where, condition.operands))
        if isinstance(condition, Filter.Not):
            return sa.not_(self._where(condition.operand))
        return _compared(self._table.c["metadata"], cast(Any, condition))


def _table(name: str, dimensions: int) -> sa.Table:
    return sa.Table(
        name,
        sa.MetaData(),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("metadata", JSONB, nullable=False),
        sa.Column("embedding", Vector(dimensions), nullable=False),
        # With fastupdate, the planner passes this index over until a vacuum has merged new rows.
        sa.Index(
            f"{name}_metadata",
            "metadata",
            postgresql_using="gin",
            postgresql_with={"fastupdate": "off"},
        ),
        sa.Index(
            f"{name}_embedding",
            "embedding",
            postgresql_using="hnsw",
            postgresql_ops={"embedding": "vector_cosine_ops"},
        ),
    )


def _compared(metadata: Any, comparison: Any) -> sa.ColumnElement[bool]:
    """True or false, never NULL, so that NOT means what it does in Python. All values are bound."""
    key, operator = escaped(comparison.key), comparison.operator
    found = metadata.op("->", return_type=JSONB)(sa.cast(key, sa.Text))
    kind = sa.func.coalesce(sa.func.jsonb_typeof(found), "null")
    if operator.startswith("IS"):
        return _only_if(kind == "null", sa.true()) if operator == "IS NULL" else kind != "null"
    if operator in ORDERINGS:
        value = escaped(comparison.value)
        if isinstance(value, str):
            text = metadata.op("->>", return_type=sa.Text)(sa.cast(key, sa.Text))
            ordered = ORDERINGS[operator](text.collate("C"), value)
        else:
            ordered = ORDERINGS[operator](found, sa.literal(value, JSONB))
        return _only_if(kind == kind_of(value), ordered)
    constants = escaped(comparison.constants)
    listed = sa.or_(sa.false(), *(metadata.contains({key: each}) for each in constants))
    return listed if operator in ("==", "IN") else sa.and_(kind != "null", sa.not_(listed))


def _only_if(first: sa.ColumnElement[bool], then: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """AND, as a CASE. The planner guesses that few rows pass an equality, and reads them all."""
    return sa.case((first, then), else_=sa.false())
