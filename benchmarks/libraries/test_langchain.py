"""What the audit found in LangChain and deepagents. Each test passes while the behaviour lasts."""

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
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
