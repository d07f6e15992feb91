"""The fake vector store."""

import heapq
import threading
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Self

from pytest_advisors.fakes._similarity import similarity, terms
from pytest_advisors.retrieval._filter import Filter
from pytest_advisors.retrieval._vector_store import (
    Search,
    VectorStore,
    checked_deletion,
    checked_search,
)
from pytest_advisors.tracing._logs import log
from pytest_advisors.tracing._span import step
from pytest_advisors.values._documents import Document, as_documents
from pytest_advisors.values._errors import did_you_mean
from pytest_advisors.values._vain_comparisons import CheckedList
from pytest_advisors.values._value import frozen_copy
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True


class FakeVectorStore(VectorStore):
    """Ranks by shared words; equal scores keep the order in which they were added.

    Like a real store, it fills `top_k` with unrelated documents unless a threshold stops it.

    It starts out with the `texts_or_documents`.
    """

    def __init__(self, texts_or_documents: Iterable[Document | str] = ()) -> None:
        self.searches: list[Search] = CheckedList()
        """Each search's `query`, `top_k`, `threshold` and `filter`."""
        self._entries: dict[str, tuple[Document, frozenset[str]]] = {}
        self._pinned: dict[str, list[Document]] = {}
        self._shared_pins: set[str] = set()
        self._loaded: set[Path] = set()
        self._lock = threading.Lock()
        self.add(texts_or_documents)

    def __repr__(self) -> str:
        return f"<FakeVectorStore: {len(self._entries)} documents>"

    def __deepcopy__(self, memo: object) -> Self:
        """A framework that copies its retriever must still search the test's store."""
        return self

    @property
    def documents(self) -> list[Document]:
        """The stored documents, in the order in which they were added."""
        with self._lock:
            return [document for document, _ in self._entries.values()]

    def add(self, documents: Iterable[Document | str]) -> None:
        entries = {each.id: (_unshared(each), terms(each.text)) for each in as_documents(documents)}
        with self._lock:
            self._entries |= entries

    def load(self, path: str | PathLike[str]) -> Self:
        """Adds `path`: a folder of .md and .txt files, or a JSON Lines, JSON or YAML file."""
        from pytest_advisors.fakes.files._document_file import read_documents

        documents, held = read_documents(path), {each.id: each for each in self.documents}
        lost = [each.id for each in documents if not _keeps_all_of(each, held.get(each.id, each))]
        if lost and Path(path).resolve() not in self._loaded:
            warn_the_checks_caller(
                f"Loading {path} replaced the document {lost[0]!r}, so no search can find the "
                "earlier one. Give each its own id, or load the folder that holds both."
            )
        self._loaded.add(Path(path).resolve())
        self.add(documents)
        return self

    def pin(self, query: str, documents: Iterable[Document | str]) -> Self:
        """Makes exactly this `query` find these `documents`."""
        self._pinned[query] = as_documents(documents)
        return self

    def delete(
        self, *, ids: Iterable[str] | None = None, filter: Filter | str | None = None
    ) -> int:
        listed, condition = checked_deletion(ids, filter)
        with self._lock:
            known = self._entries.keys() if listed is None else self._entries.keys() & listed
            doomed = [
                i for i in known if not condition or condition.matches(self._entries[i][0].metadata)
            ]
            for each in doomed:
                del self._entries[each]
        return len(doomed)

    def search(
        self, query: str, top_k: int = 4, threshold: float = 0.0, filter: Filter | str | None = None
    ) -> list[Document]:
        search = checked_search(query, top_k, threshold, filter)
        log(self.searches, search)
        with step("search", type(self).__name__, search) as span:
            pinned = self._pinned.get(query)
            found = self._ranked(search, top_k) if pinned is None else pinned
            span.output = hits = list(map(_unshared, found))
        return hits

    def _ranked(self, search: Search, top_k: int) -> list[Document]:
        wanted = terms(search.query)
        with self._lock:
            scored = (
                (similarity(wanted, held), document)
                for document, held in self._entries.values()
                if not search.filter or search.filter.matches(document.metadata)
            )
            best = heapq.nlargest(top_k, scored, key=lambda hit: hit[0])
        return [
            document._with(score=score) for score, document in best if score >= search.threshold
        ]

    def _mark_as_shared(self) -> None:
        self._shared_pins = set(self._pinned)

    def _weaknesses(self) -> list[str]:
        asked = [search.query for search in self.searches]
        return [
            f"fake_vector_store.pin({query!r}) answered no search, so the test never met its "
            f"documents. It takes exactly that query.{did_you_mean(query, asked)}"
            for query in self._pinned
            if query not in self._shared_pins and query not in asked
        ]

    def _checkpoint(self) -> Callable[[], None]:
        entries, pinned, searches = dict(self._entries), dict(self._pinned), list(self.searches)

        def restore() -> None:
            self._entries, self._pinned, self.searches[:] = dict(entries), dict(pinned), searches

        return restore


def _unshared(document: Document) -> Document:
    """A real store keeps no list or dict that its caller can still change."""
    return document._with(metadata=frozen_copy(document.metadata))


def _keeps_all_of(new: Document, old: Document) -> bool:
    return new.text == old.text and old.metadata.items() <= new.metadata.items()
