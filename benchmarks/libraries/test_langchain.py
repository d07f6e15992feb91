"""What the audit found in LangChain and deepagents. Each test passes while the behaviour lasts."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
    wrap_model_call,
)
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from shop import order_status

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def llm(provider):
    return ChatOpenAI(
        model="gpt-4o-mini",
        base_url=provider.url,
        api_key="none",
        max_retries=0,
        use_responses_api=False,
    )


def agent_with(llm, *middleware):
    return create_agent(llm, [order_status], middleware=middleware, checkpointer=InMemorySaver())


def call(agent, text):
    return agent.invoke({"messages": [("user", text)]}, THREAD)["messages"][-1].text


def stream(agent, text):
    events = agent.stream({"messages": [("user", text)]}, THREAD, stream_mode="messages")
    return "".join(message.text for message, _ in events if isinstance(message, AIMessage))


@pytest.mark.parametrize("create", [create_agent, create_deep_agent])
@pytest.mark.parametrize(("ask", "expected"), [(call, []), (stream, ["12"])])
def test_a_cut_tool_call_runs_only_when_streamed(provider, llm, create, ask, expected):
    cancelled = []

    def cancel(order: str) -> str:
        """Cancels an order."""
        cancelled.append(order)
        return "Cancelled."

    provider.calls("cancel", '{"order": "12', finish_reason="length")
    provider.says("Done.")
    ask(create(llm, [cancel]), "Cancel order 1234.")
    assert cancelled == expected


def test_an_empty_summary_replaces_the_older_turns(provider, llm):
    summary = SummarizationMiddleware(llm, trigger=("messages", 5), keep=("messages", 3))
    agent = agent_with(llm, summary)
    provider.says("Hello.", "Nine.", "", "Who?")
    for text in ("I am Ada.", "When do you open?", "Who am I?"):
        call(agent, text)
    assert "Ada" in str(provider.prompts[-2])
    assert "Ada" not in str(provider.prompts[-1])
    assert "Ada" not in str(agent.get_state(THREAD).values)


def test_the_error_after_the_last_retry_stays_in_the_history(provider, llm):
    agent = agent_with(llm, ModelRetryMiddleware(max_retries=0))
    provider.fails("Shard 7 is down.")
    provider.says("Hello.")
    call(agent, "Hi.")
    call(agent, "Hello?")
    role, text = provider.last_prompt[1]
    assert role == "assistant"
    assert "Shard 7 is down." in text


@pytest.mark.parametrize(
    "middleware", [lambda llm: ModelRetryMiddleware(initial_delay=0), ModelFallbackMiddleware]
)
def test_a_stream_holds_the_broken_attempt_and_the_next(provider, llm, middleware):
    provider.breaks_off("It has not")
    provider.says("It has shipped.")
    assert stream(agent_with(llm, middleware(llm)), "Where is it?") == "It has notIt has shipped."


def test_a_blocked_question_blocks_the_next_too(provider, llm):
    agent = agent_with(llm, PIIMiddleware("email", strategy="block"))
    for text in ("I am ada@example.com.", "When do you open?"):
        with pytest.raises(PIIDetectionError):
            call(agent, text)
    assert provider.prompts == []


def test_a_failed_turn_leaves_its_question_in_the_thread(provider, llm):
    agent = agent_with(llm)
    provider.fails("Down.")
    provider.says("Hello.")
    with pytest.raises(openai.InternalServerError):
        call(agent, "Cancel my order.")
    call(agent, "Hello?")
    assert provider.last_prompt == [("user", "Cancel my order."), ("user", "Hello?")]


def test_one_of_two_overlapping_turns_is_lost(provider, llm):
    waiting = ["Second."]

    @wrap_model_call
    def meanwhile(request, handler):
        if waiting:
            with ThreadPoolExecutor(1) as thread:
                assert thread.submit(call, agent, waiting.pop()).result() == "To the second."
        return handler(request)

    agent = agent_with(llm, meanwhile)
    provider.says("To the second.", "To the first.", "To the third.")
    call(agent, "First.")
    call(agent, "Third.")
    assert [text for _, text in provider.last_prompt] == ["First.", "To the first.", "Third."]


def test_a_turn_may_take_over_a_hundred_rounds(provider, llm):
    for _ in range(101):
        provider.calls("order_status", '{"order": "1"}')
    provider.says("Done.")
    assert call(create_agent(llm, [order_status]), "Where is it?") == "Done."
