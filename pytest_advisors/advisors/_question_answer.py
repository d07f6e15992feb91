from typing import Literal

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.retrieval._augmenter import (
    DOCUMENTS_TEMPLATE,
    QUESTION_TEMPLATE,
    documents_text,
)
from pytest_advisors.retrieval._question import earlier_question, next_with_documents
from pytest_advisors.retrieval._retriever import (
    FilterSource,
    Query,
    VectorStoreDocumentRetriever,
    retrieve,
)
from pytest_advisors.retrieval._vector_store import VectorStore
from pytest_advisors.values._errors import require_at_least, require_either
from pytest_advisors.values._requests import Request, Response, added_to_system
from pytest_advisors.values._templates import Filled, Template

__tracebackhide__ = True


class QuestionAnswerAdvisor(Advisor):
    """Searches with the question, and `history` earlier user messages, and adds the hits.

    Args:
        store: Where it searches.
        top_k: The most hits to add.
        threshold: The lowest score that counts as a hit.
        filter: Limits the search by metadata. It may be a function of the request.
        into: Which message gets the hits.
        history: How many earlier user messages join the query. It needs memory further out.
        template: Becomes the user message or, with `into="system"`, is added to the system message.
        order: Its place in the chain. Lower is further out.
        name: What traces call it.
    """

    role = "retrieval"
    provides = ("qa_retrieved_documents",)

    def __init__(
        self,
        store: VectorStore,
        top_k: int = 4,
        threshold: float = 0.0,
        filter: FilterSource = None,
        into: Literal["user", "system"] = "user",
        history: int = 0,
        *,
        template: str | None = None,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        require_at_least(0, history=history)
        require_either("user", "system", into=into)
        if into == "user":
            self._template = Template(template or QUESTION_TEMPLATE, "question", "documents")
        else:
            template = template or DOCUMENTS_TEMPLATE
            self._template = Template(template, "documents", optional=("question",))
        self._retriever = VectorStoreDocumentRetriever(store, top_k, threshold, filter)
        self._into = into
        self._history = history

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Adds the documents that it finds to the `request`, and runs the `chain`."""
        earlier = earlier_question(request, chain)
        question = Query(text=request.user_text if earlier is None else earlier, request=request)
        texts = [each.text for each in question.history if each.role == "user"] + [question.text]
        query = question.with_text("\n".join(texts[-self._history - 1 :]))
        hits = await retrieve(chain, self._retriever, query)
        # The user message keeps the documents of retrieval further out.
        is_kept = earlier is not None and self._into == "user"
        shown = Filled(request.user_text) if is_kept else question.text
        text = self._template(question=shown, documents=documents_text(hits))
        request = request.with_context(qa_retrieved_documents=hits)
        if self._into == "system":
            return await chain.next(added_to_system(request, text))
        return await next_with_documents(chain, request, question.text, text)
