"""What the audit found in pydantic-ai. Each test passes while the behaviour lasts."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.capabilities import ModelFallback, ProcessHistory
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from shop import order_status


def model_on(provider, name="gpt-4o-mini"):
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=provider.url, api_key="none"))


def test_the_last_five_messages_keep_an_answer_without_its_question(provider):
    recent = ProcessHistory(lambda messages: messages[-5:])
    agent = Agent(model_on(provider), tools=[order_status], capabilities=[recent])
    provider.calls("order_status", '{"order": "1"}')
    provider.calls("order_status", '{"order": "2"}')
    provider.says("Both have shipped.", "Bye.")
    first = agent.run_sync("Where are my orders?")
    agent.run_sync("Thanks.", message_history=first.all_messages())
    assert ("assistant", "Both have shipped.") in provider.last_prompt
    assert ("user", "Where are my orders?") not in provider.last_prompt


def test_a_cut_reply_falls_back_unless_it_is_streamed(provider):
    agent = Agent(model_on(provider), capabilities=[ModelFallback(model_on(provider, "gpt-4o"))])

    async def streamed():
        async with agent.run_stream_events("Where is it?") as events:
            async for _ in events:
                pass
        return events.result.output

    provider.says("It has", finish_reason="length")
    provider.says("It has shipped.")
    assert asyncio.run(agent.run("Where is it?")).output == "It has shipped."
    provider.says("It has", finish_reason="length")
    provider.says("It has shipped.")
    assert asyncio.run(streamed()) == "It has"
