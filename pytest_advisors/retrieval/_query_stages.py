"""The stages of modular RAG in which a model rewrites or multiplies the query."""

import re

from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._model import ChatModel
from pytest_advisors.engine._run import Client
from pytest_advisors.retrieval._retriever import Query
from pytest_advisors.values._errors import require_at_least
from pytest_advisors.values._templates import Template

__tracebackhide__ = True

COMPRESSION_TEMPLATE = """\
Restate the last question so that it can be understood without the conversation. \
Reply with the question only.

Conversation:
{history}

Last question: {question}"""

REWRITE_TEMPLATE = """\
Turn this question into a short, specific query for a {target}. Reply with the query only.

Question: {question}"""

TRANSLATION_TEMPLATE = """\
Put this question into {language}, or repeat it if it is in {language} already. \
Reply with the question only.

Question: {question}"""

EXPANSION_TEMPLATE = """\
Write {number} search queries that each approach this question from another side. \
Reply with one query on each line, and nothing else.

Question: {question}"""

_LIST_MARKER = re.compile(r"^(?:[-*•]|\d+[.)])\s+")


class ModelStage:
    def __init__(self, model: ChatModel | Client, template: Template, **values: object) -> None:
        self._model = model
        self._template = template
        self._values = values

    async def _ask(self, chain: Chain, query: Query, **values: object) -> str:
        prompt = self._template(question=query.text, **self._values, **values)
        return (await chain.ask(self._model, prompt)).text.strip()


class ModelTransformer(ModelStage):
    async def _transform(self, chain: Chain, query: Query) -> str:
        return await self._ask(chain, query)


class CompressionQueryTransformer(ModelTransformer):
    """Makes a follow-up question stand alone. It needs a memory advisor further out.

    Args:
        model: The model or client that writes the text.
        template: Its prompt, with the {history} and the {question}.
    """

    def __init__(self, model: ChatModel | Client, *, template: str = COMPRESSION_TEMPLATE) -> None:
        super().__init__(model, Template(template, "history", "question"))

    async def _transform(self, chain: Chain, query: Query) -> str:
        history = "\n".join(f"{each.role}: {each.text}" for each in query.history if each.text)
        return await self._ask(chain, query, history=history) if history else query.text


class RewriteQueryTransformer(ModelTransformer):
    """Rewrites a wordy question as a query for `target`.

    Args:
        model: The model or client that writes the text.
        target: What will be searched, in words.
        template: Its prompt, with the {question} and perhaps the {target}.
    """

    def __init__(
        self,
        model: ChatModel | Client,
        *,
        target: str = "vector store",
        template: str = REWRITE_TEMPLATE,
    ) -> None:
        super().__init__(model, Template(template, "question", optional=("target",)), target=target)


class TranslationQueryTransformer(ModelTransformer):
    """Translates the question into the documents' language.

    Args:
        model: The model or client that writes the text.
        language: The documents' language, such as "English".
        template: Its prompt, with the {question} and the {language}.
    """

    def __init__(
        self, model: ChatModel | Client, language: str, *, template: str = TRANSLATION_TEMPLATE
    ) -> None:
        super().__init__(model, Template(template, "question", "language"), language=language)


class MultiQueryExpander(ModelStage):
    """Searches with up to `number` variants of the question too.

    Args:
        model: The model or client that writes the text.
        number: How many variants it is asked for.
        include_original: Whether the question itself is searched for too.
        template: Its prompt, with the {question} and the {number}.
    """

    def __init__(
        self,
        model: ChatModel | Client,
        number: int = 3,
        *,
        include_original: bool = True,
        template: str = EXPANSION_TEMPLATE,
    ) -> None:
        require_at_least(1, number=number)
        super().__init__(model, Template(template, "question", "number"), number=number)
        self._number = number
        self._include_original = include_original

    async def _expand(self, chain: Chain, query: Query) -> list[str]:
        lines = (await self._ask(chain, query)).splitlines()
        variants = [_LIST_MARKER.sub("", line.strip()) for line in lines if line.strip()]
        return ([query.text] if self._include_original else []) + variants[: self._number]
