from collections.abc import Iterable

from pytest_advisors.advisors._guard import SafeGuardAdvisor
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
) -> list[Advisor]:
    """The logger and those asked for: usage, guard, memory, retrieval, tools, judge."""
    advisors = [
        SimpleLoggerAdvisor() if logger else None,
        None if usage is None else TokenUsageAdvisor(usage),
        None if blocked is None else SafeGuardAdvisor(blocked),
        None if memory is None else MessageChatMemoryAdvisor(memory),
        None if store is None else QuestionAnswerAdvisor(store),
        None if tools is None else ToolCallingAdvisor(tools),
        None if judge is None else LlmJudgeAdvisor(judge),
    ]
    return [advisor for advisor in advisors if advisor]
