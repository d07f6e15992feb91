"""LangChain's own model and retriever types, on our fakes."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel, LanguageModelInput, ModelProfile
from langchain_core.language_models.base import LangSmithParams
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnablePassthrough
from langchain_core.utils.function_calling import convert_to_openai_tool

from pytest_advisors.engine._stepping import finish
from pytest_advisors.fakes._forced_calls import forced_tools
from pytest_advisors.fakes._model import FakeChatModel, checked_fake
from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.integrations._frameworks.replies import USUAL_WINDOW, prepared
from pytest_advisors.integrations.langchain._errors import as_their_errors
from pytest_advisors.integrations.langchain._messages import (
    choice_faults,
    message_faults,
    prompt_of,
)
from pytest_advisors.integrations.langchain._output import output_check
from pytest_advisors.integrations.langchain._replies import PROVIDER, pieces, whole
from pytest_advisors.retrieval._filter import Filter, as_filter
from pytest_advisors.retrieval._vector_store import VectorStore, checked_search
from pytest_advisors.values._conversation import estimate_tokens, prompt_tokens

__tracebackhide__ = True

_PROFILE = ModelProfile(
    text_inputs=True,
    image_inputs=True,
    image_url_inputs=True,
    pdf_inputs=True,
    audio_inputs=True,
    video_inputs=True,
    image_tool_message=True,
    pdf_tool_message=True,
    text_outputs=True,
    reasoning_output=True,
    tool_calling=True,
    tool_choice=True,
)


def chat_model(fake: FakeChatModel, *, profile: ModelProfile | None = None) -> BaseChatModel:
    """A LangChain chat model that answers as ChatOpenAI would from the fake's script.

    Args:
        fake: Has the script, which all copies of the model share, and records the prompts.
        profile: Entries for the model's profile, such as `{"structured_output": True}`. Its
            `max_input_tokens` is the `context_window` that the fake has now, or else 128,000.
    """
    window = checked_fake(fake, "chat_model").context_window or USUAL_WINDOW
    profile = _PROFILE | {"max_input_tokens": window} | (profile or {})
    return _ScriptedModel(fake=fake, name=fake.name, cache=False, profile=profile)


def retriever(
    store: VectorStore, top_k: int = 4, threshold: float = 0.0, filter: Filter | str | None = None
) -> BaseRetriever:
    """A LangChain retriever on a FakeVectorStore, or on any other VectorStore.

    Args:
        store: What is searched.
        top_k: The most documents that a search gives, unless it is called with `k=`.
        threshold: The lowest score that counts as a hit.
        filter: Which documents may be found, by metadata, unless it is called with `filter=`.
    """
    return _StoreRetriever(store=store, search=checked_search("", top_k, threshold, filter))


class _ScriptedModel(BaseChatModel):
    fake: FakeChatModel
    check: Callable[[AIMessage], Exception | None] | None = None
    """Gives the error that a reply is to raise."""
    # ChatOpenAI's settings, which an application may change with model_copy or configurable_fields.
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    reasoning_effort: str | None = None

    @property
    def _llm_type(self) -> str:
        return "pytest-advisors"

    def _get_ls_params(self, stop: list[str] | None = None, **settings: Any) -> LangSmithParams:
        return super()._get_ls_params(stop, **settings) | {"ls_provider": PROVIDER}

    def get_num_tokens(self, text: str) -> int:
        return estimate_tokens(text)

    def get_num_tokens_from_messages(
        self, messages: list[BaseMessage], tools: Sequence[Any] | None = None
    ) -> int:
        return prompt_tokens(prompt_of(messages, {"tools": tools}))

    def with_structured_output(
        self, schema: Any, *, include_raw: bool = False, **settings: Any
    ) -> Runnable[LanguageModelInput, Any]:
        check = output_check(settings.get("method"))
        model = self.model_copy(update={"check": None if include_raw else check})
        parsing: Runnable[LanguageModelInput, Any] = BaseChatModel.with_structured_output(
            model, schema, include_raw=include_raw, **settings
        )
        if not include_raw:
            return parsing
        return parsing | RunnablePassthrough.assign(
            parsing_error=lambda result: check(result["raw"]) or result["parsing_error"]
        )

    def bind_tools(
        self, tools: Sequence[Any], **settings: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools], **settings)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        **settings: Any,
    ) -> ChatResult:
        with as_their_errors():
            return _result(finish(self._start(messages, stop, settings)))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        **settings: Any,
    ) -> ChatResult:
        with as_their_errors():
            return _result(await self._start(messages, stop, settings))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        **settings: Any,
    ) -> Iterator[ChatGenerationChunk]:
        with as_their_errors():
            for piece in pieces(finish(self._start(messages, stop, settings))):
                yield ChatGenerationChunk(message=piece)

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        **settings: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        with as_their_errors():
            for piece in pieces(await self._start(messages, stop, settings)):
                yield ChatGenerationChunk(message=piece)

    async def _start(
        self, messages: list[BaseMessage], stop: Any, settings: dict[str, Any]
    ) -> PreparedReply:
        own = {name: getattr(self, name) for name in _SETTINGS}
        prompt = prompt_of(messages, own | settings | {"stop": stop})
        for fault in (*message_faults(messages), *choice_faults(messages, prompt)):
            self.fake._reject(prompt, fault)
        answer = await prepared(self.fake, prompt, forced_tools(prompt))
        arrives = not answer.reply.status and answer.reply.fail_after is None
        if self.check and arrives and (error := self.check(whole(answer.response))):
            raise error
        return answer


_SETTINGS = [name for name in _ScriptedModel.__annotations__ if name not in ("fake", "check")]


def _result(answer: PreparedReply) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=whole(answer.whole()))])


class _StoreRetriever(BaseRetriever):
    store: VectorStore
    search: Any

    def _get_relevant_documents(
        self,
        query: str,
        *,
        run_manager: Any,
        k: int | None = None,
        filter: Filter | str | None = None,
    ) -> list[Document]:
        usual = self.search
        top_k, filter = usual.top_k if k is None else k, usual.filter if filter is None else filter
        hits = self.store.search(query, top_k, usual.threshold, as_filter(filter))
        return [Document(hit.text, id=hit.id, metadata=dict(hit.metadata)) for hit in hits]
