"""Frameworks on their real model classes, each against the same script."""

import asyncio

import agents
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent

from pytest_advisors import tool_call
from tests.support import lines

QUESTION = "Weather in Oslo?"


def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}"


def langchain_on(model):
    def ask(stream):
        agent, given = create_agent(model(), [weather]), {"messages": [("user", QUESTION)]}
        if stream:
            *_, (_, state) = agent.stream(given, stream_mode=["messages", "values"])
        return (state if stream else agent.invoke(given))["messages"][-1].text

    return ask


def pydantic_ai_on(model):
    async def ask(stream):
        async with Agent(model, tools=[weather]) as agent:
            if not stream:
                return (await agent.run(QUESTION)).output
            async with agent.run_stream(QUESTION) as result:
                return await result.get_output()

    return lambda stream: asyncio.run(ask(stream))


def openai_agents(stream):
    async def ask():
        async with agents.models.openai_provider.AsyncOpenAI() as client:
            model = agents.OpenAIResponsesModel("m", client)
            agent = agents.Agent("bot", model=model, tools=[agents.function_tool(weather)])
            if not stream:
                return (await agents.Runner.run(agent, QUESTION)).final_output
            result = agents.Runner.run_streamed(agent, QUESTION)
            async for _ in result.stream_events():
                pass
            return result.final_output

    return asyncio.run(ask())


FRAMEWORKS = {
    "langchain-chat": langchain_on(lambda: ChatOpenAI(model="m")),
    "langchain-responses": langchain_on(lambda: ChatOpenAI(model="m", use_responses_api=True)),
    "langchain-anthropic": langchain_on(lambda: ChatAnthropic(model="m")),
    "pydantic-ai-chat": pydantic_ai_on("openai-chat:m"),
    "pydantic-ai-responses": pydantic_ai_on("openai-responses:m"),
    "pydantic-ai-anthropic": pydantic_ai_on("anthropic:m"),
    "openai-agents": openai_agents,
}


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_tool_round(fake_llm_api, fake_model, idle_url, monkeypatch, framework, stream):
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"):
        monkeypatch.setenv(name, idle_url)
    fake_model.script(tool_call("weather", city="Oslo"), "Take a coat.")
    assert FRAMEWORKS[framework](stream) == "Take a coat."
    prompt = fake_model.prompts[-1]
    assert lines(prompt.messages) == [f"user: {QUESTION}", "assistant: ", "tool: Rain in Oslo"]
    assert [(tool.name, tool.description) for tool in prompt.tools] == [
        ("weather", "Today's weather.")
    ]
    assert bool(fake_llm_api.requests[-1].json().get("stream")) is stream
