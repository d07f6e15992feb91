"""What the audit found in LlamaIndex. Each test passes while the behaviour lasts."""

import asyncio

import openai
import pytest
from llama_index.core import set_global_tokenizer
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.memory import ChatSummaryMemoryBuffer, Memory
from llama_index.llms.openai import OpenAI
from shop import order_status

set_global_tokenizer(str.split)  # The default one may download its tables.


@pytest.fixture
def llm(provider):
    return OpenAI("gpt-4o-mini", api_base=provider.url, api_key="none", max_retries=0)


def chat_engine(llm):
    return SimpleChatEngine.from_defaults(llm=llm, memory=Memory.from_defaults()).chat


def function_agent(llm):
    agent, memory = FunctionAgent(llm=llm, tools=[order_status]), Memory.from_defaults()

    async def run(text):
        return await agent.run(text, memory=memory)

    return lambda text: asyncio.run(run(text))


@pytest.mark.parametrize("build", [chat_engine, function_agent])
def test_a_failed_turn_leaves_its_question_in_the_memory(provider, llm, build):
    ask = build(llm)
    provider.fails("Down.")
    provider.says("Hello.")
    with pytest.raises(openai.InternalServerError):
        ask("Cancel my order.")
    ask("Hello?")
    assert provider.last_prompt == [("user", "Cancel my order."), ("user", "Hello?")]


def test_an_empty_summary_replaces_the_older_turns(provider, llm):
    memory = ChatSummaryMemoryBuffer.from_defaults(llm=llm, token_limit=5)
    engine = SimpleChatEngine.from_defaults(llm=llm, memory=memory)
    provider.says("Hello.", "", "Who?")
    engine.chat("I am Ada.")
    engine.chat("Who am I?")
    assert "Ada" in str(provider.prompts[-2])
    assert "Ada" not in str(provider.prompts[-1])
    assert "Ada" not in str(memory.get_all())
