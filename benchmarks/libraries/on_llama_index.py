"""LlamaIndex's chat memory. It needs llama-index-core and llama-index-llms-openai."""

import os
from collections import defaultdict

from llama_index.core import set_global_tokenizer
from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.memory import ChatSummaryMemoryBuffer, Memory
from llama_index.llms.openai import OpenAI
from shop import INSTRUCTIONS, order_status

from pytest_advisors import ChatApp

set_global_tokenizer(str.split)  # The default one may download its tables.


def llm():
    return OpenAI("gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"], api_key="none")


def chat_engine(new_memory):
    shared = llm()
    engines = defaultdict(
        lambda: SimpleChatEngine.from_defaults(
            llm=shared, memory=new_memory(shared), system_prompt=INSTRUCTIONS
        )
    )
    return ChatApp(
        call=lambda text, key: engines[key].chat(text).response,
        stream=lambda text, key: engines[key].stream_chat(text).response_gen,
    )


def memory(model):
    return chat_engine(lambda llm: Memory.from_defaults(token_limit=1000, token_flush_size=100))


def summary_buffer(model):
    return chat_engine(lambda llm: ChatSummaryMemoryBuffer.from_defaults(llm=llm, token_limit=100))


def agent_memory(model):
    agent = FunctionAgent(llm=llm(), tools=[order_status], system_prompt=INSTRUCTIONS)
    memories = defaultdict(lambda: Memory.from_defaults(token_limit=1000, token_flush_size=100))

    async def acall(text, key):
        return str(await agent.run(text, memory=memories[key]))

    async def astream(text, key):
        handler = agent.run(text, memory=memories[key])
        try:
            async for event in handler.stream_events():
                if isinstance(event, AgentStream):
                    yield event.delta
        except GeneratorExit:
            await handler.cancel_run()
            raise
        await handler

    return ChatApp(acall=acall, astream=astream)


SUBJECTS = (memory, summary_buffer, agent_memory)
