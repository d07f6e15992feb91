"""The names that `pytest_advisors` exports. Each is a promise to users."""

from importlib import import_module
from typing import TYPE_CHECKING

from pytest_advisors.advisors._guard import SafeGuardAdvisor
from pytest_advisors.advisors._judge import LlmJudgeAdvisor, Verdict
from pytest_advisors.advisors._logger import SimpleLoggerAdvisor
from pytest_advisors.advisors._message_memory import MessageChatMemoryAdvisor
from pytest_advisors.advisors._paused_run import PausedRun
from pytest_advisors.advisors._prompt_memory import PromptChatMemoryAdvisor
from pytest_advisors.advisors._question_answer import QuestionAnswerAdvisor
from pytest_advisors.advisors._reference import reference_chain
from pytest_advisors.advisors._retrieval_augmentation import RetrievalAugmentationAdvisor
from pytest_advisors.advisors._retry import RetryAdvisor
from pytest_advisors.advisors._token_usage import TokenUsageAdvisor
from pytest_advisors.advisors._tool_calling import ToolCallingAdvisor
from pytest_advisors.advisors._validation import StructuredOutputValidationAdvisor
from pytest_advisors.advisors._vector_memory import VectorStoreChatMemoryAdvisor
from pytest_advisors.advisors._when import When
from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.checks._finding import Finding
from pytest_advisors.checks._lint import lint_chain
from pytest_advisors.checks._live import assert_streams_live
from pytest_advisors.checks._mode_caller import ModeCaller
from pytest_advisors.checks._window import assert_window
from pytest_advisors.checks.isolation._isolation import assert_conversations_isolated
from pytest_advisors.checks.orders._exploration import Exploration, explore_orders
from pytest_advisors.checks.parity._parity import assert_stream_parity
from pytest_advisors.client import ChatClient
from pytest_advisors.engine._advisor import Advisor, CallAdvisor, StreamAdvisor
from pytest_advisors.engine._blocking import BlockingChain
from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._logged_model import LoggedChatModel
from pytest_advisors.engine._model import ChatModel
from pytest_advisors.engine._streams import AsyncStream, Stream
from pytest_advisors.fakes._clock import FakeClock
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._recording import RecordingChatModel
from pytest_advisors.fakes._replies import failure, reply, tool_call
from pytest_advisors.fakes._similarity import FakeEmbedding
from pytest_advisors.fakes._tools import FakeTools
from pytest_advisors.fakes._vector_store import FakeVectorStore
from pytest_advisors.memory._memory import ChatMemory
from pytest_advisors.memory._repository import ChatMemoryRepository, InMemoryChatMemoryRepository
from pytest_advisors.memory._summarizing import SummarizingChatMemory
from pytest_advisors.memory._windows import MessageWindowChatMemory, TokenWindowChatMemory
from pytest_advisors.retrieval._augmenter import ContextualQueryAugmenter
from pytest_advisors.retrieval._filter import Filter
from pytest_advisors.retrieval._logged import LoggedRetriever, LoggedVectorStore
from pytest_advisors.retrieval._query_stages import (
    CompressionQueryTransformer,
    MultiQueryExpander,
    RewriteQueryTransformer,
    TranslationQueryTransformer,
)
from pytest_advisors.retrieval._retriever import (
    DocumentRetriever,
    Query,
    VectorStoreDocumentRetriever,
)
from pytest_advisors.retrieval._vector_store import VectorStore
from pytest_advisors.tools._logged import logged_tool
from pytest_advisors.tracing._span import Span
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.usage._store import InMemoryUsageStore, UsageStore, UsageTotals
from pytest_advisors.values._chunks import Chunk, ToolCallFragment
from pytest_advisors.values._conversation import estimate_tokens
from pytest_advisors.values._documents import Document
from pytest_advisors.values._errors import (
    AdvisorsError,
    AdvisorSkippedWarning,
    EventLoopRequired,
    FilterError,
    InvalidAdvisor,
    InvalidPrompt,
    JudgeError,
    LoadError,
    MissingConversationId,
    ModelError,
    NetworkBlocked,
    OutputError,
    ScriptExhausted,
    StoreError,
    StreamDivergenceWarning,
    TemplateError,
    ToolError,
    ToolLoopLimit,
)
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._parts import Media, Opaque, Reasoning, ToolCall
from pytest_advisors.values._requests import Prompt, Request, Response
from pytest_advisors.values._tool import Tool, ToolContext, tool

if TYPE_CHECKING:
    from pytest_advisors.checks.audit._audit import assert_sound, audit
    from pytest_advisors.checks.audit._report import Audit
    from pytest_advisors.wire._interception import FakeLlmApi
    from pytest_advisors.wire._server import FakeLlmServer
else:
    # The protocols take a while to load, and an application has no use for them.
    def __getattr__(name: str) -> object:
        module = {
            "FakeLlmApi": "wire._interception",
            "FakeLlmServer": "wire._server",
            "Audit": "checks.audit._report",
            "assert_sound": "checks.audit._audit",
            "audit": "checks.audit._audit",
        }.get(name)
        if module is None:
            raise AttributeError(name)
        return getattr(import_module(f"pytest_advisors.{module}"), name)


__all__ = [
    "Advisor",
    "AdvisorSkippedWarning",
    "AdvisorsError",
    "AsyncStream",
    "Audit",
    "BlockingChain",
    "CallAdvisor",
    "Chain",
    "ChatApp",
    "ChatClient",
    "ChatMemory",
    "ChatMemoryRepository",
    "ChatModel",
    "Chunk",
    "CompressionQueryTransformer",
    "ContextualQueryAugmenter",
    "Document",
    "DocumentRetriever",
    "EventLoopRequired",
    "Exploration",
    "FakeChatModel",
    "FakeClock",
    "FakeEmbedding",
    "FakeLlmApi",
    "FakeLlmServer",
    "FakeTools",
    "FakeVectorStore",
    "Filter",
    "FilterError",
    "Finding",
    "InMemoryChatMemoryRepository",
    "InMemoryUsageStore",
    "InvalidAdvisor",
    "InvalidPrompt",
    "JudgeError",
    "LlmJudgeAdvisor",
    "LoadError",
    "LoggedChatModel",
    "LoggedRetriever",
    "LoggedVectorStore",
    "Media",
    "Message",
    "MessageChatMemoryAdvisor",
    "MessageWindowChatMemory",
    "MissingConversationId",
    "ModeCaller",
    "ModelError",
    "MultiQueryExpander",
    "NetworkBlocked",
    "Opaque",
    "OutputError",
    "PausedRun",
    "Prompt",
    "PromptChatMemoryAdvisor",
    "Query",
    "QuestionAnswerAdvisor",
    "Reasoning",
    "RecordingChatModel",
    "Request",
    "Response",
    "RetrievalAugmentationAdvisor",
    "RetryAdvisor",
    "RewriteQueryTransformer",
    "SafeGuardAdvisor",
    "ScriptExhausted",
    "SimpleLoggerAdvisor",
    "Span",
    "StoreError",
    "Stream",
    "StreamAdvisor",
    "StreamDivergenceWarning",
    "StructuredOutputValidationAdvisor",
    "SummarizingChatMemory",
    "TemplateError",
    "TokenUsageAdvisor",
    "TokenWindowChatMemory",
    "Tool",
    "ToolCall",
    "ToolCallFragment",
    "ToolCallingAdvisor",
    "ToolContext",
    "ToolError",
    "ToolLoopLimit",
    "Trace",
    "TranslationQueryTransformer",
    "Usage",
    "UsageStore",
    "UsageTotals",
    "VectorStore",
    "VectorStoreChatMemoryAdvisor",
    "VectorStoreDocumentRetriever",
    "Verdict",
    "When",
    "assert_conversations_isolated",
    "assert_sound",
    "assert_stream_parity",
    "assert_streams_live",
    "assert_window",
    "audit",
    "estimate_tokens",
    "explore_orders",
    "failure",
    "lint_chain",
    "logged_tool",
    "reference_chain",
    "reply",
    "tool",
    "tool_call",
]
