"""pydantic-ai's capabilities. Each turn gets the last one's messages as `message_history`."""

from pydantic_ai import Agent
from pydantic_ai.capabilities import (
    ModelFallback,
    ProcessHistory,
    RaiseContentFilterError,
    ReinjectSystemPrompt,
    RetryOnModelErrors,
)
from shop import INSTRUCTIONS, order_status

from pytest_advisors.integrations.pydantic_ai import chat_model


def retry_and_fallback(model):
    capabilities = [
        RetryOnModelErrors(),
        ModelFallback(chat_model(model)),
        RaiseContentFilterError(),
    ]
    return Agent(
        chat_model(model),
        instructions=INSTRUCTIONS,
        tools=[order_status],
        capabilities=capabilities,
    )


def recent_messages(model):
    return Agent(
        chat_model(model),
        system_prompt=INSTRUCTIONS,
        tools=[order_status],
        capabilities=[ProcessHistory(lambda messages: messages[-5:]), ReinjectSystemPrompt()],
    )


SUBJECTS = (retry_and_fallback, recent_messages)
