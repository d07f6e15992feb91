from collections.abc import Callable, Iterable
from typing import Any

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.retrieval._augmenter import ContextualQueryAugmenter, join_by_score
from pytest_advisors.retrieval._query_stages import ModelTransformer, MultiQueryExpander
from pytest_advisors.retrieval._question import earlier_question, next_with_documents
from pytest_advisors.retrieval._retriever import Query, RetrieverSource, as_retriever, retrieve
from pytest_advisors.values._documents import Document, as_documents
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._templates import Filled
from pytest_advisors.values._value import one_or_many

__tracebackhide__ = True


class RetrievalAugmentationAdvisor(Advisor):
    """Modular RAG. Any stage may be a function, plain or async:

    - transformers, in turn: `(query) -> text`
    - expander: `(query) -> texts`
    - retriever, for each text: `(text) -> documents`; or a DocumentRetriever, or a VectorStore
    - joiner: `(lists of documents) -> documents`
    - post_processors, in turn: `(query, documents) -> documents`
    - augmenter: `(query, documents) -> the new user text`

    The last two get the question as it was asked. Inside other retrieval, the augmenter gets it
    with that advisor's documents, so that they stay, and does not run if there is nothing to add.

    Args:
        retriever: Finds the documents.
        transformers: Rewrite the question before the search.
        expander: Turns it into several searches.
        joiner: Merges their results. The default keeps each document once, best first.
        post_processors: Filter or reorder the documents.
        augmenter: Puts them into the question. The default is a ContextualQueryAugmenter.
        order: Its place in the chain. Lower is further out.
        name: What traces call it.
    """

    role = "retrieval"
    provides = ("rag_document_context",)

    def __init__(
        self,
        retriever: RetrieverSource,
        *,
        transformers: Iterable[ModelTransformer | Callable[[Query], Any]] = (),
        expander: MultiQueryExpander | Callable[[Query], Any] | None = None,
        joiner: Callable[[list[list[Document]]], Any] = join_by_score,
        post_processors: Iterable[Callable[[Query, list[Document]], Any]] = (),
        augmenter: Callable[[Query, list[Document]], Any] | None = None,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        self._retriever = as_retriever(retriever)
        self._transformers = tuple(transformers)
        self._expander = expander
        self._joiner = joiner
        self._post_processors = tuple(post_processors)
        self._augmenter = augmenter or ContextualQueryAugmenter()

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Runs the stages on the `request`, then the `chain` on the result."""
        earlier = earlier_question(request, chain)
        question = Query(text=request.user_text if earlier is None else earlier, request=request)
        queries = await self._expanded(chain, await self._transformed(chain, question))
        results = [await retrieve(chain, self._retriever, query) for query in queries]
        documents = as_documents(await chain.run(self._joiner, results))
        for process in self._post_processors:
            documents = as_documents(await chain.run(process, question, documents))
        text = request.user_text
        if earlier is None:
            text = await chain.run(self._augmenter, question, documents)
        elif documents:  # With none, it would tell the model to decline, despite the others.
            text = await chain.run(self._augmenter, question._with(text=Filled(text)), documents)
        request = request.with_context(rag_document_context=documents)
        return await next_with_documents(chain, request, question.text, text)

    async def _transformed(self, chain: Chain, query: Query) -> Query:
        for stage in self._transformers:
            if isinstance(stage, ModelTransformer):
                text = await stage._transform(chain, query)
            else:
                text = await chain.run(stage, query)
            query = query.with_text(text or query.text)
        return query

    async def _expanded(self, chain: Chain, query: Query) -> list[Query]:
        texts: Iterable[str] = ()
        if isinstance(self._expander, MultiQueryExpander):
            texts = await self._expander._expand(chain, query)
        elif self._expander:
            texts = one_or_many(await chain.run(self._expander, query), str)
        return [query.with_text(text) for text in dict.fromkeys(texts)] or [query]
