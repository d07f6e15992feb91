import asyncio

import pytest

import pytest_advisors as pa
from tests.support import lines, turn


def on_a_loop(interface, real, *names):
    """A user's own store, whose methods are async and need a running loop."""

    def method(name):
        async def call(self, *arguments, **options):
            return await asyncio.to_thread(getattr(real, name), *arguments, **options)

        return call

    return type(f"Async{interface.__name__}", (interface,), {n: method(n) for n in names})()


def async_repository():
    real = pa.InMemoryChatMemoryRepository()
    return on_a_loop(pa.ChatMemoryRepository, real, "load", "update", "conversation_ids")


def window():
    return pa.MessageWindowChatMemory(2, async_repository())


def summary():
    model = pa.FakeChatModel(default="s")
    return pa.SummarizingChatMemory(model, 2, async_repository(), summary_template="{summary}")


def own_memory():
    return on_a_loop(pa.ChatMemory, pa.MessageWindowChatMemory(), "add", "get", "clear")


@pytest.mark.parametrize("memory", [window, summary, own_memory, None])
def test_an_async_store_remembers_and_forgets(memory, fake_model):
    if memory:
        advisor = pa.MessageChatMemoryAdvisor(memory())
    else:
        store = on_a_loop(pa.VectorStore, pa.FakeVectorStore(), "add", "search", "delete")
        advisor = pa.VectorStoreChatMemoryAdvisor(store)
    fake_model.default = "ok"
    client = pa.ChatClient(fake_model, [advisor])

    async def recalls(text):
        await client.acall("Again", conversation_id="c")
        return text in str(fake_model.prompts[-1].messages[:-1])

    async def talk():
        await client.acall("My secret", conversation_id="c")
        assert await recalls("My secret")
        with pytest.raises(pa.EventLoopRequired, match=r"Use `await client.aforget\("):
            client.forget("c")
        await client.aforget("c")
        assert not await recalls("Again")

    asyncio.run(talk())


@pytest.mark.parametrize(("build", "first"), [(window, []), (summary, ["system: s"])])
def test_a_memory_on_an_async_repository_is_awaited(build, first):
    async def use(memory):
        for number in range(2):
            await memory.add("c", turn(number))
        assert lines(await memory.get("c")) == first + lines(turn(1))
        await memory.clear("c")
        assert await memory.repository.conversation_ids() == []

    asyncio.run(use(build()))


def test_aforget_takes_plain_stores_too(chat_memory):
    chat_memory.add("t/c", turn(1))
    client = pa.ChatClient(pa.FakeChatModel(), [pa.MessageChatMemoryAdvisor(chat_memory, "tenant")])
    asyncio.run(client.aforget("c", context={"tenant": "t"}))
    assert chat_memory.get("t/c") == []


def test_an_async_usage_store_records_or_says_why_not():
    store = on_a_loop(pa.UsageStore, pa.InMemoryUsageStore(), "add", "total")
    model = pa.FakeChatModel(default=pa.reply("ok", usage=(3, 1)))
    client = pa.ChatClient(model, [pa.TokenUsageAdvisor(store)])
    asyncio.run(client.acall("q"))
    assert asyncio.run(store.daily("anonymous")) == pa.UsageTotals(3, 1, requests=1)
    with pytest.raises(pa.EventLoopRequired, match="TokenUsageAdvisor needs"):
        client.call("q")
