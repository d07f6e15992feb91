from collections.abc import Iterable, Mapping
from typing import Any

from pytest_advisors.advisors._guard import REFUSAL, SafeGuardAdvisor
from pytest_advisors.advisors._judge import LlmJudgeAdvisor
from pytest_advisors.advisors._logger import SimpleLoggerAdvisor
from pytest_advisors.advisors._message_memory import MessageChatMemoryAdvisor
from pytest_advisors.advisors._question_answer import QuestionAnswerAdvisor
from pytest_advisors.advisors._token_usage import TokenUsageAdvisor
from pytest_advisors.advisors._tool_calling import ToolCallingAdvisor
from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._model import ChatModel
from pytest_advisors.engine._run import Client
from pytest_advisors.memory._memory import ChatMemory
from pytest_advisors.retrieval._vector_store import VectorStore
from pytest_advisors.usage._store import UsageStore
from pytest_advisors.values._tool import Tools

__tracebackhide__ = True


def reference_chain(
    *,
    blocked: Iterable[str] | None = None,
    memory: ChatMemory | None = None,
    store: VectorStore | None = None,
    tools: Tools | None = None,
    judge: ChatModel | Client | None = None,
    usage: UsageStore | None = None,
    logger: bool = True,
    refusal: str = REFUSAL,
    scope: Iterable[str] = (),
    retrieval: Mapping[str, Any] | None = None,
) -> list[Advisor]:
    """The logger and those asked for, in order: usage, guard, memory, retrieval, tools, judge.

    Args:
        blocked: Words that the guard refuses.
        memory: Keeps the conversations.
        store: Holds the documents to search.
        tools: Functions that the model may ask for.
        judge: A model or client that scores each answer.
        usage: Counts the tokens.
        logger: Whether to log each request and response.
        refusal: The guard's answer.
        scope: Context keys, such as a tenant, that are part of a conversation's identity.
        retrieval: Arguments for QuestionAnswerAdvisor, such as `top_k`, `filter` or `template`.
    """
    if retrieval and store is None:
        raise ValueError("retrieval= has settings for a search, so it needs store= too.")
    advisors = [
        SimpleLoggerAdvisor() if logger else None,
        None if usage is None else TokenUsageAdvisor(usage),
        None if blocked is None else SafeGuardAdvisor(blocked, refusal),
        None if memory is None else MessageChatMemoryAdvisor(memory, scope),
        None if store is None else QuestionAnswerAdvisor(store, **(retrieval or {})),
        None if tools is None else ToolCallingAdvisor(tools),
        None if judge is None else LlmJudgeAdvisor(judge),
    ]
    return [advisor for advisor in advisors if advisor]
