"""What the audit found in pydantic-ai. Each test passes while the behaviour lasts."""

from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from shop import order_status


def test_the_last_five_messages_keep_an_answer_without_its_question(provider):
    model = OpenAIChatModel(
        "gpt-4o-mini", provider=OpenAIProvider(base_url=provider.url, api_key="none")
    )
    recent = ProcessHistory(lambda messages: messages[-5:])
    agent = Agent(model, tools=[order_status], capabilities=[recent])
    provider.calls("order_status", '{"order": "1"}')
    provider.calls("order_status", '{"order": "2"}')
    provider.says("Both have shipped.", "Bye.")
    first = agent.run_sync("Where are my orders?")
    agent.run_sync("Thanks.", message_history=first.all_messages())
    assert ("assistant", "Both have shipped.") in provider.last_prompt
    assert ("user", "Where are my orders?") not in provider.last_prompt
