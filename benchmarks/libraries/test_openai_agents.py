"""What the audit found in openai-agents. Each test passes while the behaviour lasts."""

import openai
import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    SessionSettings,
    SQLiteSession,
    function_tool,
)
from shop import order_status


def asker(provider, **settings):
    client = openai.AsyncOpenAI(base_url=provider.url, api_key="none", max_retries=0)
    model = OpenAIChatCompletionsModel("gpt-4o-mini", client)
    agent = Agent(name="Shop", model=model, tools=[function_tool(order_status)])
    session, config = SQLiteSession("1"), RunConfig(tracing_disabled=True, **settings)
    return lambda text: Runner.run_sync(agent, text, session=session, run_config=config)


def test_a_failed_turn_leaves_its_question_in_the_session(provider):
    ask = asker(provider)
    provider.fails("Down.")
    provider.says("Hello.")
    with pytest.raises(openai.InternalServerError):
        ask("Cancel my order.")
    ask("Hello?")
    assert provider.last_prompt == [("user", "Cancel my order."), ("user", "Hello?")]


def test_a_limit_keeps_an_answer_without_its_question(provider):
    ask = asker(provider, session_settings=SessionSettings(limit=6))
    provider.calls("order_status", '{"order": "1"}')
    provider.says("It has shipped.", "Nine.", "Five.", "Bye.")
    for text in ("Where is it?", "When do you open?", "And close?", "Thanks."):
        ask(text)
    assert provider.last_prompt[0] == ("assistant", "It has shipped.")
