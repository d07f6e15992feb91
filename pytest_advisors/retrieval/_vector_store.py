"""The interface of the stores that search documents."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from re import Pattern
from typing import NamedTuple

from pytest_advisors.retrieval._filter import Filter, as_filter
from pytest_advisors.values._documents import Document
from pytest_advisors.values._errors import require_at_least, require_fraction
from pytest_advisors.values._searching import is_found
from pytest_advisors.values._transcript import brief
from pytest_advisors.values._vain_comparisons import warn_if_vain
from pytest_advisors.values._value import one_or_many

__tracebackhide__ = True


class Search(NamedTuple):
    """What a store was asked: the `query`, `top_k`, `threshold` and `filter` of `search`."""

    query: str
    top_k: int | None = None
    threshold: float = 0.0
    filter: Filter | None = None

    def __contains__(self, item: object) -> bool:
        is_text = isinstance(item, str | Pattern)
        return (is_text and is_found(item, self.query)) or item in tuple(self)

    def __eq__(self, other: object) -> bool:
        __tracebackhide__ = True
        warn_if_vain(self, other)
        return tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return tuple.__hash__(self)

    def __str__(self) -> str:
        limits = [
            self.top_k is not None and f"top_k={self.top_k}",
            self.threshold and f"threshold={self.threshold}",
            self.filter and f"filter={brief(str(self.filter))}",
        ]
        return ", ".join([brief(self.query), *(limit for limit in limits if limit)])


def checked_search(query: str, top_k: int, threshold: float, filter: Filter | str | None) -> Search:
    require_at_least(0, top_k=top_k)
    require_fraction(threshold=threshold)
    return Search(query, top_k, threshold, as_filter(filter))


def checked_deletion(
    ids: Iterable[str] | None, filter: Filter | str | None
) -> tuple[list[str] | None, Filter | None]:
    condition = as_filter(filter)
    if ids is None and condition is None:
        raise ValueError(
            "delete needs ids= or filter=, so that it cannot empty a store by mistake."
        )
    return None if ids is None else list(one_or_many(ids, str)), condition


class VectorStore(ABC):
    """Test your own against `pytest_advisors.contracts.VectorStoreContract`."""

    @abstractmethod
    def add(self, documents: Iterable[Document]) -> None:
        """Stores the `documents`. One with a known id replaces the old."""

    @abstractmethod
    def delete(
        self, *, ids: Iterable[str] | None = None, filter: Filter | str | None = None
    ) -> int | None:
        """Deletes the documents that meet all that is given. Returns how many, if it can tell.

        Args:
            ids: The documents' ids.
            filter: A condition on their metadata. Give this, `ids`, or both.
        """

    @abstractmethod
    def search(
        self, query: str, top_k: int = 4, threshold: float = 0.0, filter: Filter | str | None = None
    ) -> list[Document]:
        """The best matches that score `threshold` or more, best first, each with its `score`.

        Args:
            query: The text to search for.
            top_k: The most documents to return.
            threshold: The lowest score that counts, from 0 to 1.
            filter: A condition on their metadata, as a Filter or its text.
        """
