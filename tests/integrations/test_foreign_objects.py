"""Another library's object, given by mistake, gets advice."""

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import tool
from langgraph.graph import MessagesState, StateGraph

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    FakeTools,
    assert_conversations_isolated,
    assert_stream_parity,
    assert_streams_live,
)
from pytest_advisors.integrations.langchain import chat_model


def weather(city: str) -> str:
    """The weather."""


def graph():
    return create_agent(chat_model(FakeChatModel()))


@pytest.mark.parametrize("build", [graph, pydantic_ai.Agent, lambda: agents.Agent("bot")])
def test_an_agent(build):
    agent = build()
    for misuse in (
        ChatClient,
        lambda agent: ChatClient(FakeChatModel(), agent),
        lambda agent: assert_streams_live(agent, "Hi"),
    ):
        with pytest.raises(TypeError, match=f"This {type(agent).__name__} is from .*ChatApp"):
            misuse(agent)
    with pytest.raises(TypeError, match="That function may return a framework's agent"):
        assert_stream_parity(agent, "Hi")


@pytest.mark.parametrize("make", [tool, pydantic_ai.Tool, agents.function_tool])
def test_a_tool(make):
    foreign, model = make(weather), FakeChatModel()
    for misuse in (
        FakeTools().like,
        lambda one: ChatClient(model, tools=one),
        lambda one: ChatClient(model, tools=[one]),
    ):
        with pytest.raises(TypeError, match="Pass the function that it was made from"):
            misuse(foreign)


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: StateGraph(MessagesState), "Call its .compile()"),
        (lambda: agents.Agent("bot"), "The fake_llm_api fixture answers its calls"),
        (lambda: chat_model(FakeChatModel()), "build an agent on it"),
        (AgentMiddleware, "give it to the agent in traced"),
    ],
)
def test_what_a_check_cannot_run(build, advice):
    with pytest.raises(TypeError, match=advice):
        assert_stream_parity(build, "Hi")
    with pytest.raises(TypeError, match=advice):
        assert_conversations_isolated(build)


def test_isolation_takes_an_agent_that_is_built_on_its_model():
    assert_conversations_isolated(lambda model: create_agent(chat_model(model)))
