"""LangChain's own model and retriever types, on our fakes."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import default_tool_parser, tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

from pytest_advisors.engine._stepping import finish
from pytest_advisors.fakes._forced_calls import forced_tools
from pytest_advisors.fakes._model import FakeChatModel, checked_fake
from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.integrations.langchain._messages import prompt_of
from pytest_advisors.retrieval._filter import Filter
from pytest_advisors.retrieval._vector_store import VectorStore, checked_search
from pytest_advisors.values._chunks import Chunk, whole_chunk

__tracebackhide__ = True


def chat_model(fake: FakeChatModel) -> BaseChatModel:
    """A LangChain chat model that answers from the fake's script, as do all its copies."""
    return _ScriptedModel(fake=checked_fake(fake, "chat_model"), name=fake.name, cache=False)


def retriever(
    store: VectorStore, top_k: int = 4, threshold: float = 0.0, filter: Filter | str | None = None
) -> BaseRetriever:
    """A LangChain retriever on a FakeVectorStore, or on any other VectorStore."""
    return _StoreRetriever(store=store, search=checked_search("", top_k, threshold, filter))


class _ScriptedModel(BaseChatModel):
    fake: FakeChatModel

    @property
    def _llm_type(self) -> str:
        return "pytest-advisors"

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
        return _result(finish(self._start(messages, stop, settings)))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        **settings: Any,
    ) -> ChatResult:
        return _result(await self._start(messages, stop, settings))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        **settings: Any,
    ) -> Iterator[ChatGenerationChunk]:
        yield from map(_generation, finish(self._start(messages, stop, settings)).chunks())

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: Any = None,
        run_manager: Any = None,
        **settings: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in (await self._start(messages, stop, settings)).chunks():
            yield _generation(chunk)

    async def _start(
        self, messages: list[BaseMessage], stop: Any, settings: dict[str, Any]
    ) -> PreparedReply:
        prompt = prompt_of(messages, settings | {"stop": stop})
        return await self.fake._astart(prompt, forced_tools(prompt))


def _result(performance: PreparedReply) -> ChatResult:
    response = performance.whole()
    chunk = whole_chunk(response)
    calls, invalid = default_tool_parser(
        [
            {"id": c.id, "function": {"name": c.name, "arguments": c.arguments}}
            for c in chunk.tool_calls
        ]
    )
    message = AIMessage(chunk.text, tool_calls=calls, invalid_tool_calls=invalid, **_ending(chunk))
    return ChatResult(generations=[ChatGeneration(message=message)])


def _generation(chunk: Chunk) -> ChatGenerationChunk:
    pieces = [
        tool_call_chunk(index=each.index, id=each.id, name=each.name, args=each.arguments)
        for each in chunk.tool_calls
    ]
    message = AIMessageChunk(
        content=chunk.text,
        tool_call_chunks=pieces,
        chunk_position="last" if chunk.finish_reason else None,
        **_ending(chunk),
    )
    return ChatGenerationChunk(message=message)


def _ending(chunk: Chunk) -> dict[str, Any]:
    if not chunk.finish_reason:
        return {}
    usage = chunk.usage and {
        "input_tokens": chunk.usage.prompt_tokens,
        "output_tokens": chunk.usage.completion_tokens,
        "total_tokens": chunk.usage.total_tokens,
    }
    about = {"finish_reason": chunk.finish_reason, "model_name": "pytest-advisors"}
    return {"usage_metadata": usage, "response_metadata": about}


class _StoreRetriever(BaseRetriever):
    store: VectorStore
    search: Any

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, k: int | None = None
    ) -> list[Document]:
        top_k = self.search.top_k if k is None else k
        hits = self.store.search(*self.search._replace(query=query, top_k=top_k))
        return [Document(hit.text, id=hit.id, metadata=dict(hit.metadata)) for hit in hits]
