"""Whom parity blames in a framework's agent, and the agents that need its options."""

from datetime import timedelta
from itertools import cycle
from typing import Annotated, Any
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    before_model,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.channels import EphemeralValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt

from pytest_advisors import (
    FakeChatModel,
    assert_stream_parity,
    explore_orders,
    reply,
    tool_call,
)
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


class Notes(AgentState):
    note: Any
    private: Annotated[Any, PrivateStateAttr]
    passing: Annotated[Any, EphemeralValue]


class Noting(AgentMiddleware):
    """Each function makes one hook's update from the reply."""

    state_schema = Notes

    def __init__(self, sync, otherwise=None):
        self.sync, self.otherwise = sync, otherwise or sync

    def after_model(self, state, runtime):
        return self.sync(state["messages"][-1])

    async def aafter_model(self, state, runtime):
        return self.otherwise(state["messages"][-1])


def changed(**details):
    return lambda reply: {"messages": [reply.model_copy(update=details)]}


@pytest.mark.parametrize(
    ("sync", "otherwise", "place"),
    [
        (lambda _: {"note": 12}, lambda _: None, "['note']"),
        (lambda _: {"note": uuid4()}, lambda _: None, "['note']"),
        (lambda _: {"note": uuid4()}, lambda _: {"note": None}, "['note']"),
        (lambda _: {"note": 0.5}, lambda _: None, "['note']"),
        (lambda _: {"note": 1}, lambda _: {"note": 0}, "['note']"),
        (lambda _: {"note": {"sentiment": 1}}, lambda _: {"note": {"sentiment": 0}}, "['note']"),
        (lambda _: {"note": 0.5}, lambda _: {"note": 0.0}, "['note']"),
        (
            lambda _: {"note": {"time_zone": "A"}},
            lambda _: {"note": {"time_zone": "B"}},
            "['note']",
        ),
        (lambda _: {"note": True}, lambda _: {"note": False}, "['note']"),
        (lambda _: {"note": ["a.md"]}, lambda _: {"note": []}, "['note'][0]"),
        (changed(name="bot"), changed(), "['messages'][-1]['name']"),
        (changed(), changed(usage_metadata=None), "['messages'][-1]['usage_metadata']"),
        (changed(), changed(response_metadata={}), "['messages'][-1]['response_metadata']"),
        (changed(additional_kwargs={"a": 1}), changed(), "['messages'][-1]['additional_kwargs']"),
    ],
)
def test_state_that_an_async_twin_leaves_otherwise_fails(sync, otherwise, place):
    with pytest.raises(AssertionError, match="invoke and ainvoke part at Noting") as failure:
        assert_stream_parity(lambda: agent_of(Noting(sync, otherwise)), "Hi")
    assert f"The agent's state{place}" in str(failure.value)


def test_state_that_a_real_model_leaves_empty_on_a_stream_fails():
    usage = Noting(lambda reply: {"note": "token_usage" in reply.response_metadata})

    def build(model):
        return create_agent(ChatOpenAI(model="gpt-5-mini"), middleware=traced([usage]))

    with pytest.raises(AssertionError, match=r"(?s)invoke and stream part at Noting.*\['note'\]"):
        assert_stream_parity(build, "Hi")


@pytest.mark.parametrize("runs", ["aaabaa", "aab", "aabbbbbb", "--a-", "aa-a"])
def test_state_that_was_alike_in_two_runs_by_chance_is_no_difference(runs):
    notes = cycle(runs)

    def build():
        update = {} if (note := next(notes)) == "-" else {"note": note}
        return agent_of(Noting(lambda _: update))

    assert_stream_parity(build, "Hi")


@pytest.mark.parametrize(
    ("sync", "otherwise"),
    [
        ({"note": {"responseTime": 0.0}}, {"note": {"responseTime": 0.01}}),
        ({"note": {"took_ms": 1}}, {"note": {"took_ms": 2}}),
        ({"note": {"latency": "0.00s"}}, {"note": {"latency": "0.01s"}}),
        ({"note": timedelta(0)}, {"note": timedelta(1)}),
        ({"note": 0.1 + 0.2}, {"note": 0.3}),
        ({"note": {"max_latency_ms": 1}}, {"note": {"max_latency_ms": 2}}),
        ({"note": None}, {}),
    ],
)
def test_times_need_only_be_there_and_none_is_nothing(sync, otherwise):
    assert_stream_parity(lambda: agent_of(Noting(lambda _: sync, lambda _: otherwise)), "Hi")


@pytest.mark.parametrize("key", ["retry_times", "s3_uploads", "cache_ttl_seconds"])
def test_a_count_or_a_setting_is_no_measured_time(key):
    counting = Noting(lambda _: {"note": {key: 1}}, lambda _: {"note": {key: 0}})
    with pytest.raises(AssertionError, match=key):
        assert_stream_parity(lambda: agent_of(counting), "Hi")


def test_a_reply_s_content_may_be_blocks_on_a_stream():
    def content(reply):
        return {"note": reply.text if "token_usage" in reply.response_metadata else [reply.text]}

    def build(model):
        return create_agent(ChatOpenAI(model="gpt-5-mini"), middleware=[Noting(content)])

    assert_stream_parity(build, "Hi")


@pytest.mark.parametrize(
    "update",
    [
        lambda _: {"note": uuid4()},
        lambda _: {"note": {str(uuid4()): object()}},
        lambda _: {"private": "seen"},
        lambda reply: {"note": reply},
    ],
)
def test_ids_private_keys_and_kept_replies_are_no_difference(update):
    def build(model):
        return create_agent(ChatOpenAI(model="gpt-5-mini"), middleware=traced([Noting(update)]))

    assert_stream_parity(build, "Hi", "And?")


def test_an_ephemeral_key_is_no_difference():
    def build():
        return agent_of(
            Noting(lambda _: {"passing": "seen"}), ModelCallLimitMiddleware(run_limit=3)
        )

    assert_stream_parity(build, "Hi")


def test_a_key_that_comes_and_goes_does_not_excuse_its_neighbours():
    cached = cycle([{}, {"cached": True}])

    def build():
        rest = next(cached)
        sync, otherwise = ({"note": {"user": user, **rest}} for user in "ab")
        return agent_of(Noting(lambda _: sync, lambda _: otherwise))

    with pytest.raises(AssertionError, match=r"state\['note'\]\['user'\]"):
        assert_stream_parity(build, "Hi")


def account(name: str) -> str:
    """Shows an account."""
    return f"{name} has the password swordfish"


class MasksIfSync(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        return handler(request).model_copy(update={"content": "***"})

    async def awrap_tool_call(self, request, handler):
        return await handler(request)


@before_model(can_jump_to=["end"])
def ends_after_a_tool(state, runtime):
    return {"jump_to": "end"} if state["messages"][-1].type == "tool" else None


@pytest.mark.parametrize("direct", [True, False])
def test_an_answer_that_is_a_tools_result_is_compared(direct):
    def build(*layers):
        model = chat_model(FakeChatModel(tool_call("account", name="Ada")))
        layers = layers if direct else (*layers, ends_after_a_tool)
        return create_agent(model, [tool(return_direct=direct)(account)], middleware=layers)

    assert_stream_parity(lambda: build(), "My account?")
    with pytest.raises(AssertionError, match=r"(?s)invoke and ainvoke part.*swordfish"):
        assert_stream_parity(lambda: build(MasksIfSync()), "My account?")


def test_such_a_result_may_be_new_each_time():
    @tool(return_direct=True)
    def open_ticket() -> str:
        """Opens a ticket."""
        return f"Ticket {uuid4()}"

    def build():
        return create_agent(chat_model(FakeChatModel(tool_call("open_ticket"))), [open_ticket])

    assert_stream_parity(build, "Help!")
