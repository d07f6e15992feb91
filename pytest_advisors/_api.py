"""The names that `pytest_advisors` exports. Each is a promise to users.

To add one, import it here as `Name as Name`, the form that type checkers take as an export.
The package reads this list without running it, so it holds nothing but imports.
"""

from pytest_advisors.advisors._guard import SafeGuardAdvisor as SafeGuardAdvisor
from pytest_advisors.advisors._judge import LlmJudgeAdvisor as LlmJudgeAdvisor
from pytest_advisors.advisors._judge import Verdict as Verdict
from pytest_advisors.advisors._logger import SimpleLoggerAdvisor as SimpleLoggerAdvisor
from pytest_advisors.advisors._message_memory import (
    MessageChatMemoryAdvisor as MessageChatMemoryAdvisor,
)
from pytest_advisors.advisors._paused_run import PausedRun as PausedRun
from pytest_advisors.advisors._prompt_memory import (
    PromptChatMemoryAdvisor as PromptChatMemoryAdvisor,
)
from pytest_advisors.advisors._question_answer import QuestionAnswerAdvisor as QuestionAnswerAdvisor
from pytest_advisors.advisors._reference import reference_chain as reference_chain
from pytest_advisors.advisors._retrieval_augmentation import (
    RetrievalAugmentationAdvisor as RetrievalAugmentationAdvisor,
)
from pytest_advisors.advisors._retry import RetryAdvisor as RetryAdvisor
from pytest_advisors.advisors._token_usage import TokenUsageAdvisor as TokenUsageAdvisor
from pytest_advisors.advisors._tool_calling import ToolCallingAdvisor as ToolCallingAdvisor
from pytest_advisors.advisors._validation import (
    StructuredOutputValidationAdvisor as StructuredOutputValidationAdvisor,
)
from pytest_advisors.advisors._vector_memory import (
    VectorStoreChatMemoryAdvisor as VectorStoreChatMemoryAdvisor,
)
from pytest_advisors.advisors._when import When as When
from pytest_advisors.checks._chat_app import ChatApp as ChatApp
from pytest_advisors.checks._finding import Finding as Finding
from pytest_advisors.checks._lint import lint_chain as lint_chain
from pytest_advisors.checks._live import assert_streams_live as assert_streams_live
from pytest_advisors.checks._mode_caller import ModeCaller as ModeCaller
from pytest_advisors.checks._window import assert_window as assert_window
from pytest_advisors.checks.audit._audit import assert_sound as assert_sound
from pytest_advisors.checks.audit._audit import audit as audit
from pytest_advisors.checks.audit._report import Audit as Audit
from pytest_advisors.checks.isolation._isolation import (
    assert_conversations_isolated as assert_conversations_isolated,
)
from pytest_advisors.checks.orders._exploration import Exploration as Exploration
from pytest_advisors.checks.orders._exploration import explore_orders as explore_orders
from pytest_advisors.checks.parity._parity import assert_stream_parity as assert_stream_parity
from pytest_advisors.client import ChatClient as ChatClient
from pytest_advisors.engine._advisor import Advisor as Advisor
from pytest_advisors.engine._advisor import CallAdvisor as CallAdvisor
from pytest_advisors.engine._advisor import StreamAdvisor as StreamAdvisor
from pytest_advisors.engine._blocking import BlockingChain as BlockingChain
from pytest_advisors.engine._chain import Chain as Chain
from pytest_advisors.engine._logged_model import LoggedChatModel as LoggedChatModel
from pytest_advisors.engine._model import ChatModel as ChatModel
from pytest_advisors.engine._streams import AsyncStream as AsyncStream
from pytest_advisors.engine._streams import Stream as Stream
from pytest_advisors.fakes._clock import FakeClock as FakeClock
from pytest_advisors.fakes._model import FakeChatModel as FakeChatModel
from pytest_advisors.fakes._recording import RecordingChatModel as RecordingChatModel
from pytest_advisors.fakes._replies import failure as failure
from pytest_advisors.fakes._replies import reply as reply
from pytest_advisors.fakes._replies import tool_call as tool_call
from pytest_advisors.fakes._similarity import FakeEmbedding as FakeEmbedding
from pytest_advisors.fakes._tools import FakeTools as FakeTools
from pytest_advisors.fakes._vector_store import FakeVectorStore as FakeVectorStore
from pytest_advisors.memory._memory import ChatMemory as ChatMemory
from pytest_advisors.memory._repository import ChatMemoryRepository as ChatMemoryRepository
from pytest_advisors.memory._repository import (
    InMemoryChatMemoryRepository as InMemoryChatMemoryRepository,
)
from pytest_advisors.memory._summarizing import SummarizingChatMemory as SummarizingChatMemory
from pytest_advisors.memory._windows import MessageWindowChatMemory as MessageWindowChatMemory
from pytest_advisors.memory._windows import TokenWindowChatMemory as TokenWindowChatMemory
from pytest_advisors.retrieval._augmenter import (
    ContextualQueryAugmenter as ContextualQueryAugmenter,
)
from pytest_advisors.retrieval._filter import Filter as Filter
from pytest_advisors.retrieval._logged import LoggedRetriever as LoggedRetriever
from pytest_advisors.retrieval._logged import LoggedVectorStore as LoggedVectorStore
from pytest_advisors.retrieval._query_stages import (
    CompressionQueryTransformer as CompressionQueryTransformer,
)
from pytest_advisors.retrieval._query_stages import MultiQueryExpander as MultiQueryExpander
from pytest_advisors.retrieval._query_stages import (
    RewriteQueryTransformer as RewriteQueryTransformer,
)
from pytest_advisors.retrieval._query_stages import (
    TranslationQueryTransformer as TranslationQueryTransformer,
)
from pytest_advisors.retrieval._retriever import DocumentRetriever as DocumentRetriever
from pytest_advisors.retrieval._retriever import Query as Query
from pytest_advisors.retrieval._retriever import (
    VectorStoreDocumentRetriever as VectorStoreDocumentRetriever,
)
from pytest_advisors.retrieval._vector_store import VectorStore as VectorStore
from pytest_advisors.tools._logged import logged_tool as logged_tool
from pytest_advisors.tracing._span import Span as Span
from pytest_advisors.tracing._trace import Trace as Trace
from pytest_advisors.usage._store import InMemoryUsageStore as InMemoryUsageStore
from pytest_advisors.usage._store import UsageStore as UsageStore
from pytest_advisors.usage._store import UsageTotals as UsageTotals
from pytest_advisors.values._chunks import Chunk as Chunk
from pytest_advisors.values._chunks import ToolCallFragment as ToolCallFragment
from pytest_advisors.values._conversation import estimate_tokens as estimate_tokens
from pytest_advisors.values._documents import Document as Document
from pytest_advisors.values._errors import AdvisorsError as AdvisorsError
from pytest_advisors.values._errors import AdvisorSkippedWarning as AdvisorSkippedWarning
from pytest_advisors.values._errors import EventLoopRequired as EventLoopRequired
from pytest_advisors.values._errors import FilterError as FilterError
from pytest_advisors.values._errors import InvalidAdvisor as InvalidAdvisor
from pytest_advisors.values._errors import InvalidPrompt as InvalidPrompt
from pytest_advisors.values._errors import JudgeError as JudgeError
from pytest_advisors.values._errors import LoadError as LoadError
from pytest_advisors.values._errors import MissingConversationId as MissingConversationId
from pytest_advisors.values._errors import ModelError as ModelError
from pytest_advisors.values._errors import NetworkBlocked as NetworkBlocked
from pytest_advisors.values._errors import OutputError as OutputError
from pytest_advisors.values._errors import ScriptExhausted as ScriptExhausted
from pytest_advisors.values._errors import StoreError as StoreError
from pytest_advisors.values._errors import StreamDivergenceWarning as StreamDivergenceWarning
from pytest_advisors.values._errors import TemplateError as TemplateError
from pytest_advisors.values._errors import ToolError as ToolError
from pytest_advisors.values._errors import ToolLoopLimit as ToolLoopLimit
from pytest_advisors.values._errors import WeakTestWarning as WeakTestWarning
from pytest_advisors.values._messages import Message as Message
from pytest_advisors.values._messages import Usage as Usage
from pytest_advisors.values._parts import Media as Media
from pytest_advisors.values._parts import Opaque as Opaque
from pytest_advisors.values._parts import Reasoning as Reasoning
from pytest_advisors.values._parts import ToolCall as ToolCall
from pytest_advisors.values._requests import Prompt as Prompt
from pytest_advisors.values._requests import Request as Request
from pytest_advisors.values._requests import Response as Response
from pytest_advisors.values._tool import Tool as Tool
from pytest_advisors.values._tool import ToolContext as ToolContext
from pytest_advisors.values._tool import tool as tool
from pytest_advisors.wire._interception import FakeLlmApi as FakeLlmApi
from pytest_advisors.wire._server import FakeLlmServer as FakeLlmServer
