"""Joins hits, and puts them in front of the model."""

from collections.abc import Iterable, Sequence

from pytest_advisors.retrieval._retriever import Query
from pytest_advisors.values._documents import Document
from pytest_advisors.values._templates import Template

DOCUMENTS_TEMPLATE = """\
Answer from the documents below. If they do not hold the answer, say so.

<documents>
{documents}
</documents>"""

QUESTION_TEMPLATE = "{question}\n\n" + DOCUMENTS_TEMPLATE

NO_DOCUMENTS_TEMPLATE = """\
{question}

No documents were found for this question. Say that you cannot answer it."""


def documents_text(documents: Iterable[Document]) -> str:
    return "\n\n".join(document.text for document in documents)


def join_by_score(results: Iterable[Iterable[Document]]) -> list[Document]:
    """Each document once, with its best score, best first."""
    hits = sorted((hit for hits in results for hit in hits), key=lambda hit: -(hit.score or 0))
    best: dict[str, Document] = {}
    for hit in hits:
        best.setdefault(hit.id, hit)
    return list(best.values())


class ContextualQueryAugmenter:
    """Adds the documents to the question. With none, it tells the model to decline.

    Args:
        template: The new user text, with the {question} and the {documents}.
        empty_template: The text when nothing was found. It may use the {question}.
        allow_empty_context: Sends the bare question when nothing was found.
    """

    def __init__(
        self,
        *,
        template: str = QUESTION_TEMPLATE,
        empty_template: str = NO_DOCUMENTS_TEMPLATE,
        allow_empty_context: bool = False,
    ) -> None:
        self._template = Template(template, "question", "documents")
        self._empty_template = Template(empty_template, optional=("question",))
        self._allow_empty_context = allow_empty_context

    def __call__(self, query: Query, documents: Sequence[Document]) -> str:
        """The user text for this `query` and the `documents` that it found."""
        if documents:
            return self._template(question=query.text, documents=documents_text(documents))
        return (
            query.text if self._allow_empty_context else self._empty_template(question=query.text)
        )
