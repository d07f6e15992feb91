"""Logging wrappers for a vector store and a retriever."""

import logging
from collections.abc import Iterable

from pytest_advisors.retrieval._filter import Filter
from pytest_advisors.retrieval._retriever import (
    DocumentRetriever,
    Hits,
    Query,
    RetrieverSource,
    as_retriever,
    name_of,
)
from pytest_advisors.retrieval._vector_store import VectorStore, checked_deletion
from pytest_advisors.tracing._log import Log
from pytest_advisors.values._documents import Document, as_documents

__tracebackhide__ = True

_EXCERPT = 200


def _hits_entry(hits: list[Document]) -> str:
    lines = (f"\n  id={hit.id!r} score={hit.score} {hit.text[:_EXCERPT]!r}" for hit in hits)
    return f"{len(hits)} hits{''.join(lines)}"


class LoggedVectorStore(VectorStore):
    """Logs what a store is given and asked, what it finds, and how long it takes.

    Args:
        store: The store that does the work. If its methods are async, so are these.
        logger: Where the entries go, in place of the package's own logger.
        level: The level of the entries.
    """

    def __init__(
        self, store: VectorStore, *, logger: logging.Logger | None = None, level: int = logging.INFO
    ) -> None:
        self._store = store
        self._name = type(store).__name__
        self._log = Log(logger, level)

    def add(self, documents: Iterable[Document]) -> None:
        added = as_documents(documents)
        return self._log.call(
            f"{self._name}.add",
            lambda: f"{len(added)} documents",
            lambda: self._store.add(added),
            lambda _: f"added {len(added)}",
        )

    def delete(
        self, *, ids: Iterable[str] | None = None, filter: Filter | str | None = None
    ) -> int | None:
        listed, _ = checked_deletion(ids, filter)
        return self._log.call(
            f"{self._name}.delete",
            lambda: f"{'any' if listed is None else len(listed)} ids, filter={filter!r}",
            lambda: self._store.delete(ids=listed, filter=filter),
            lambda deleted: f"deleted {'an unknown number' if deleted is None else deleted}",
        )

    def search(
        self, query: str, top_k: int = 4, threshold: float = 0.0, filter: Filter | str | None = None
    ) -> list[Document]:
        return self._log.call(
            f"{self._name}.search",
            lambda: f"{query!r}, top_k={top_k}, threshold={threshold}, filter={filter!r}",
            lambda: self._store.search(query, top_k, threshold, filter),
            _hits_entry,
        )


class LoggedRetriever(DocumentRetriever):
    """Logs each query, as rewritten, with its hits. It is async if its retriever is.

    Args:
        retriever: A DocumentRetriever, a VectorStore, or a function of the text.
        logger: Where the entries go, in place of the package's own logger.
        level: The level of the entries.
    """

    def __init__(
        self,
        retriever: RetrieverSource,
        *,
        logger: logging.Logger | None = None,
        level: int = logging.INFO,
    ) -> None:
        self._retriever = as_retriever(retriever)
        self._log = Log(logger, level)

    def retrieve(self, query: Query) -> Hits:
        return self._log.call(
            f"Retriever {name_of(self._retriever)}",
            lambda: repr(query.text),
            lambda: self._retriever.retrieve(query),
            _hits_entry,
            as_documents,
        )
