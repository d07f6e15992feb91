"""LangChain's built-in middleware, and deepagents, each with a checkpointer."""

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    LLMToolSelectorMiddleware,
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
)
from langgraph.checkpoint.memory import InMemorySaver
from shop import INSTRUCTIONS, opening_hours, order_status

from pytest_advisors.integrations.langchain import chat_model


def agent(model, *middleware):
    return create_agent(
        chat_model(model),
        [order_status, opening_hours],
        system_prompt=INSTRUCTIONS,
        middleware=middleware,
        checkpointer=InMemorySaver(),
    )


def summary(model):
    limits = {"trigger": ("messages", 10), "keep": ("messages", 4)}
    return agent(model, SummarizationMiddleware(chat_model(model), **limits))


def pii(model):
    return agent(
        model,
        PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True),
        PIIMiddleware("credit_card", strategy="mask"),
    )


def pii_block(model):
    return agent(model, PIIMiddleware("email", strategy="block"))


def retry_and_fallback(model):
    return agent(model, ModelRetryMiddleware(), ModelFallbackMiddleware(chat_model(model)))


def limits_and_editing(model):
    return agent(
        model,
        ModelCallLimitMiddleware(thread_limit=10, run_limit=5),
        ToolCallLimitMiddleware(run_limit=3),
        ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=50, keep=3)]),
    )


def tool_selector(model):
    return agent(model, LLMToolSelectorMiddleware(max_tools=1))


def deep_agent(model):
    return create_deep_agent(
        chat_model(model), [order_status], system_prompt=INSTRUCTIONS, checkpointer=InMemorySaver()
    )


SUBJECTS = (
    summary,
    pii,
    pii_block,
    retry_and_fallback,
    limits_and_editing,
    tool_selector,
    deep_agent,
)
