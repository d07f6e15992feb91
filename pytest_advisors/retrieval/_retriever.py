"""Queries, and the retrievers that answer them."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

from pytest_advisors.engine._chain import Chain
from pytest_advisors.retrieval._filter import Filter, all_of, as_filter
from pytest_advisors.retrieval._question import is_in
from pytest_advisors.retrieval._vector_store import Search, VectorStore, checked_search
from pytest_advisors.tracing._span import step
from pytest_advisors.values._call_arguments import build_request
from pytest_advisors.values._documents import Document, as_documents
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import RECALLED_HISTORY, Request, last_user_index
from pytest_advisors.values._value import Value

__tracebackhide__ = True

# Marks the messages that VectorStoreChatMemoryAdvisor stores. Its value is their format version.
MEMORY_KEY = "advisors_memory"
FILTER_KEYS = ("qa_filter_expression", "vector_store_filter_expression")

FilterSource: TypeAlias = Filter | str | Callable[[Request], Filter | str | None] | None


class Query(Value):
    """The `text` to search with, and the `request` that it came from."""

    text: str
    request: Request

    @classmethod
    def of(cls, text: str) -> Self:
        """A query for this `text`, outside any chain."""
        return cls(text=text, request=build_request(text))

    @property
    def history(self) -> tuple[Message, ...]:
        """The user and assistant messages before the question, wherever memory has put them."""
        messages = self.request.prompt.messages
        recalled, system = self.context.get(RECALLED_HISTORY, ()), self.request.system_text
        shown = [each for each in recalled if is_in(each.text, system)]
        earlier = (*shown, *messages[: last_user_index(messages)])
        return tuple(each for each in earlier if each.role in ("user", "assistant"))

    @property
    def context(self) -> Mapping[str, Any]:
        """The request's context."""
        return self.request.context

    def with_text(self, text: str) -> Self:
        """A copy that searches with this `text`."""
        return type(self)(text=text, request=self.request)


Hits: TypeAlias = Iterable[Document | str] | Awaitable[Iterable[Document | str]]


class DocumentRetriever(ABC):
    """Finds documents for a query."""

    @abstractmethod
    def retrieve(self, query: Query) -> Hits:
        """Returns the documents for the `query`. It may be plain or async."""


RetrieverSource: TypeAlias = DocumentRetriever | VectorStore | Callable[[str], Hits]


class VectorStoreDocumentRetriever(DocumentRetriever):
    """Searches a store, with its own filter and those in the context ANDed together.

    Args:
        store: The store to search.
        top_k: The most documents to return.
        threshold: The lowest score that counts, from 0 to 1.
        filter: A Filter, its text, or a function of the request that gives one.
    """

    def __init__(
        self,
        store: VectorStore,
        top_k: int = 4,
        threshold: float = 0.0,
        filter: FilterSource = None,
    ) -> None:
        if not hasattr(store, "search"):
            raise TypeError(
                f"Expected a VectorStore, such as FakeVectorStore(texts); got {store!r}."
            )
        self._store = store
        self._search = checked_search("", top_k, threshold, None)
        self._filter = filter if callable(filter) else as_filter(filter)

    def retrieve(self, query: Query) -> list[Document]:
        own = self._filter(query.request) if callable(self._filter) else self._filter
        condition = all_of(own, *map(query.context.get, FILTER_KEYS))
        search = self._search._replace(query=query.text, filter=condition)
        hits = traced_search(self._store, search)
        # Few stores also hold chat memory, so only those pay for the filter that leaves it out.
        if any(MEMORY_KEY in hit.metadata for hit in hits):
            no_memory = all_of(condition, Filter.Comparison(MEMORY_KEY, "IS NULL"))
            hits = traced_search(self._store, search._replace(filter=no_memory))
        return hits


class FunctionRetriever(DocumentRetriever):
    def __init__(self, function: Callable[[str], Hits]) -> None:
        self.function = function

    def retrieve(self, query: Query) -> Hits:
        return self.function(query.text)


def as_retriever(source: RetrieverSource) -> DocumentRetriever:
    if isinstance(source, DocumentRetriever):
        return source
    if callable(source):
        return FunctionRetriever(source)
    return VectorStoreDocumentRetriever(source)


def name_of(retriever: DocumentRetriever) -> str:
    named = retriever.function if isinstance(retriever, FunctionRetriever) else retriever
    return getattr(named, "__name__", type(named).__name__)


def traced_search(store: VectorStore, search: Search) -> list[Document]:
    with step("search", type(store).__name__, search) as span:
        found = store.search(*search)  # type: ignore[arg-type]
        if inspect.iscoroutine(found):
            found.close()
            raise TypeError(
                f"{span.name}.search is async, and retrieval takes a store with plain methods. "
                "Give RetrievalAugmentationAdvisor an async function that searches it."
            )
        span.output = hits = list(found)
    return hits


async def retrieve(chain: Chain, retriever: DocumentRetriever, query: Query) -> list[Document]:
    """The hits, in the trace, and never anybody's chat memory."""
    if isinstance(retriever, VectorStoreDocumentRetriever):
        hits = await chain.run(retriever.retrieve, query)
    else:
        with step("search", name_of(retriever), Search(query.text)) as span:
            found: Any = await chain.run(retriever.retrieve, query)
            span.output = hits = as_documents(found)
    return [hit for hit in hits if MEMORY_KEY not in hit.metadata]
