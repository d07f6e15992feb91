"""Whom parity blames in a framework's agent, and the agents that need its options."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRetryMiddleware,
    PIIDetectionError,
    PIIMiddleware,
)
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt

from pytest_advisors import FakeChatModel, assert_stream_parity, explore_orders, reply
from pytest_advisors.integrations.langchain import chat_model, traced


def agent_of(*layers, replies=("a b",)):
    return create_agent(chat_model(FakeChatModel(*replies)), middleware=traced(layers))


class BriefIfSync(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return handler(request.override(system_prompt="Be brief."))

    async def awrap_model_call(self, request, handler):
        return await handler(request)


class Repeats(AgentMiddleware):
    def after_model(self, state, runtime):
        last = state["messages"][-1]
        return {"messages": [AIMessage(last.text, id=last.id)]}


def test_state_that_differs_in_every_run_or_as_an_effect_is_not_blamed():
    def build():
        replies = [lambda prompt: f"Told: {prompt.system_text}"]
        return agent_of(PIIMiddleware("email"), Repeats(), BriefIfSync(), replies=replies)

    with pytest.raises(AssertionError, match="part at BriefIfSync"):
        assert_stream_parity(build, "Hi")


def test_a_retry_after_a_broken_stream_is_blamed():
    def build():
        replies = reply("one two three", fail_after=2), "a b"
        return agent_of(ModelRetryMiddleware(initial_delay=0), replies=replies)

    with pytest.raises(AssertionError, match="(?s)at ModelRetryMiddleware.*attempt broke off"):
        assert_stream_parity(build, "Hi")


def test_a_guard_that_raises():
    def build():
        return agent_of(PIIMiddleware("email", strategy="block"))

    assert_stream_parity(build, "a@example.com", "Hi", raises=PIIDetectionError)


def test_an_agent_that_is_async_only():
    def build(fake):
        async def node(state):
            return {"messages": [await chat_model(fake).ainvoke(state["messages"])]}

        return StateGraph(MessagesState).add_node(node).add_edge("__start__", "node").compile()

    assert_stream_parity(build, "Hi", modes=["ainvoke", "astream"])
    with pytest.raises(TypeError, match="to leave a mode out, pass modes="):
        assert_stream_parity(build, "Hi")


def test_a_scenario_that_builds_layers_of_its_own_explores_nothing():
    def build():
        return [BriefIfSync(), PIIMiddleware("email"), ModelRetryMiddleware()]

    def runs(layers):
        create_agent(chat_model(FakeChatModel("ok")), middleware=layers).invoke({"messages": "Hi"})

    assert explore_orders(build, lambda layers: runs(layers))
    with pytest.raises(AssertionError, match="The same chain ran for every order"):
        explore_orders(build, lambda layers: runs(build()))


@pytest.mark.parametrize(("trace", "blamed"), [(traced, "SyncReview"), (list, "a step")])
def test_a_review_that_async_runs_skip_is_found(trace, blamed):
    class Review(AgentMiddleware):
        def after_model(self, state, runtime):
            interrupt("Send this?")

    class SyncReview(Review):
        async def aafter_model(self, state, runtime):
            return None

    def building(layer):
        return lambda model: create_agent(
            chat_model(model), middleware=trace([layer]), checkpointer=InMemorySaver()
        )

    assert_stream_parity(building(Review()), "Hi")
    with pytest.raises(AssertionError, match=f"(?s)ainvoke part at {blamed}.*paused for approval"):
        assert_stream_parity(building(SyncReview()), "Hi")
