"""The question as it was asked, for retrieval inside an advisor that has added documents to it."""

from contextlib import suppress
from contextvars import ContextVar
from html import unescape

from pytest_advisors.engine._chain import Chain
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True

# The run's first request, and its question. In the context, it would be in every trace and reply.
_asked: ContextVar[tuple[Request, str] | None] = ContextVar(__name__, default=None)


def is_in(text: str, prompt_text: str) -> bool:
    """Whether the text is still there, escaped or not. What an advisor has masked since is not."""
    return text in prompt_text or text in unescape(prompt_text)


def earlier_question(request: Request, chain: Chain) -> str | None:
    """The question, if retrieval further out has put it into a longer user message."""
    run, question = _asked.get() or (None, "")
    return question if run is chain.original and is_in(question, request.user_text) else None


async def next_with_documents(chain: Chain, request: Request, question: str, text: str) -> Response:
    """Runs the inner layers with `text`, the question and its documents, as the user message."""
    if text == request.user_text:
        return await chain.next(request)
    token = _asked.set((chain.original, question))
    try:
        return await chain.next(request.with_user_text(text))
    finally:
        with suppress(ValueError):  # The collector closes an abandoned run from another context.
            _asked.reset(token)
