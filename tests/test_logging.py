import asyncio
import logging
import re

import pytest

from pytest_advisors import (
    ChatClient,
    Document,
    FakeVectorStore,
    LoggedChatModel,
    LoggedRetriever,
    LoggedVectorStore,
    ModelError,
    Query,
    SimpleLoggerAdvisor,
    ToolContext,
    VectorStoreChatMemoryAdvisor,
    failure,
    logged_tool,
    reply,
    tool_call,
)
from tests.support import Writes


@pytest.fixture
def logged(caplog, fake_clock):
    caplog.set_level(logging.INFO, "pytest_advisors")
    return lambda: [each.message for each in caplog.records if each.name == "pytest_advisors"]


def test_the_logger_advisor_may_stand_first_and_last(fake_model, each_mode, logged):
    fake_model.script(reply("two words", usage=None, delay=1.5))
    advisors = [SimpleLoggerAdvisor(), Writes(a=1), SimpleLoggerAdvisor()]
    each_mode(ChatClient(fake_model, advisors), "Hi")
    assert logged() == [
        "SimpleLoggerAdvisor request: context {}\n[user]\n  Hi",
        "SimpleLoggerAdvisor#2 request: context {'a': 1}\n[user]\n  Hi",
        "SimpleLoggerAdvisor#2 response (1500.0 ms): 'two words'",
        "SimpleLoggerAdvisor response (1500.0 ms): 'two words'",
    ]


def test_nothing_is_formatted_while_the_level_is_off(fake_model):
    quiet = SimpleLoggerAdvisor(level=1, format_request=pytest.fail, format_response=pytest.fail)
    assert ChatClient(fake_model.script("ok"), [quiet]).call("Hi").text == "ok"


def test_a_model_logs_each_round(fake_model, fake_tools, each_mode, logged):
    fake_tools.add("f", returns="result")
    fake_model.script(tool_call("f", a=1), failure(429, "Slow down."))
    with pytest.raises(ModelError):
        each_mode(ChatClient(LoggedChatModel(fake_model), tools=fake_tools), "Hi")
    _, answered, second, failed = logged()
    assert """calls 'f' with '{"a": 1}', usage""" in answered
    assert "[tool result call_1]\n  result" in second
    assert failed == "Model FakeChatModel failed (0.0 ms): ModelError('Slow down.')"


def test_a_tool_logs_without_a_chain_and_re_raises(logged):
    def divide(a: int, b: int, context: ToolContext = None) -> float:
        return a / b

    async def later(a: int) -> int:
        return a

    assert logged_tool(divide)(6, b=3, context=ToolContext(key="secret")) == 2
    with pytest.raises(ZeroDivisionError):
        logged_tool(divide)(1, 0)
    assert asyncio.run(logged_tool(later)(a=5)) == 5
    assert logged() == [
        "Tool divide request: 6, b=3",
        "Tool divide response (0.0 ms): 2.0",
        "Tool divide request: 1, 0",
        "Tool divide failed (0.0 ms): ZeroDivisionError('division by zero')",
        "Tool later request: a=5",
        "Tool later response (0.0 ms): 5",
    ]


def test_a_logged_async_tool_runs_in_a_chain(fake_model, each_mode, logged):
    async def double(a: int) -> int:
        return a * 2

    fake_model.script(tool_call("double", a=2), lambda prompt: prompt.messages[-1].text)
    assert each_mode(ChatClient(fake_model, tools=[logged_tool(double)]), "Hi").text == "4"
    assert logged()[-1] == "Tool double response (0.0 ms): 4"


def test_a_store_and_a_retriever_log_counts_and_hits(logged):
    store = LoggedVectorStore(FakeVectorStore())
    store.add([Document("a " * 200, "long"), Document("b", "short")])
    assert store.delete(ids=["short", "unknown"]) == 1
    [hit] = LoggedRetriever(store).retrieve(Query.of("a"))
    hits = f"1 hits\n  id='long' score={hit.score} {'a ' * 100!r}"
    assert [re.sub(r" \(.* ms\)", "", line) for line in logged()] == [
        "FakeVectorStore.add request: 2 documents",
        "FakeVectorStore.add response: added 2",
        "FakeVectorStore.delete request: 2 ids, filter=None",
        "FakeVectorStore.delete response: deleted 1",
        "Retriever VectorStoreDocumentRetriever request: 'a'",
        "FakeVectorStore.search request: 'a', top_k=4, threshold=0.0, filter=None",
        f"FakeVectorStore.search response: {hits}",
        f"Retriever VectorStoreDocumentRetriever response: {hits}",
    ]


class AsyncStore:
    def __init__(self):
        self.inner = FakeVectorStore()

    async def add(self, documents):
        self.inner.add(documents)

    async def delete(self, **conditions):
        return self.inner.delete(**conditions)

    async def search(self, *arguments):
        return self.inner.search(*arguments)


def test_a_logged_async_store_still_stores_recalls_and_forgets(fake_model, logged):
    store = AsyncStore()
    advisor = VectorStoreChatMemoryAdvisor(LoggedVectorStore(store))
    client = ChatClient(fake_model.script("Noted.", "Ada."), [advisor])

    async def talk():
        await client.acall("My name is Ada.", conversation_id="c")
        await client.acall("What is my name?", conversation_id="c")
        await client.aforget("c")

    asyncio.run(talk())
    assert "My name is Ada." in fake_model.prompts[1].system_text
    assert store.inner.documents == []
    assert re.fullmatch(r"AsyncStore.delete response .*: deleted 4", logged()[-1])
