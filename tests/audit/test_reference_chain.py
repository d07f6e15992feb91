"""The reference chain is sound in each of its set-ups, and so are plain agents."""

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai import Agent

import pytest_advisors as pa
from pytest_advisors.integrations import langchain, pydantic_ai


def order_status(order: str) -> str:
    """Looks up an order."""
    return "Shipped."


def documents():
    return pa.FakeVectorStore(["Refunds take five days."])


def window():
    return pa.MessageChatMemoryAdvisor(pa.MessageWindowChatMemory(8))


SET_UPS = {
    "summary and retries": lambda model: [
        pa.MessageChatMemoryAdvisor(pa.SummarizingChatMemory(model, max_messages=8)),
        pa.RetryAdvisor(),
    ],
    "token window and validator": lambda model: [
        pa.MessageChatMemoryAdvisor(pa.TokenWindowChatMemory(400)),
        pa.StructuredOutputValidationAdvisor(pa.Verdict),
    ],
    "prompt memory and rewriting": lambda model: [
        pa.PromptChatMemoryAdvisor(pa.MessageWindowChatMemory(8)),
        pa.RetrievalAugmentationAdvisor(
            pa.VectorStoreDocumentRetriever(documents()),
            transformers=[pa.RewriteQueryTransformer(model)],
        ),
    ],
    "vector memory": lambda model: [pa.VectorStoreChatMemoryAdvisor(pa.FakeVectorStore())],
}


@pytest.mark.parametrize("name", SET_UPS)
def test_a_set_up_is_sound(name):
    tools = [order_status] if "retries" in name else []
    pa.assert_sound(
        lambda model: pa.ChatClient(model, SET_UPS[name](model), system="Be brief.", tools=tools),
        depth=0,
    )


def langchain_agent(model, checkpointer=None):
    chat_model = langchain.chat_model(model)
    return create_agent(
        chat_model, [order_status], system_prompt="Be brief.", checkpointer=checkpointer
    )


@pytest.mark.parametrize(
    "build",
    [
        langchain_agent,
        lambda model: langchain_agent(model, InMemorySaver()),
        lambda model: Agent(pydantic_ai.chat_model(model), tools=[order_status]),
    ],
)
def test_an_agent_is_played_in_its_modes(build):
    turns = [
        {"model": "tool"},
        {"mode": "astream", "model": "tool-preamble"},
        {"conversation": "b"},
        {"mode": "acall"},
    ]
    result = pa.assert_sound(build, call_tools=True, replay=turns)
    assert {"history", "isolation", "tools", "modes-agree"} <= result.held.keys()


def test_what_a_framework_does_itself_is_a_caution_and_no_fault():
    turns = [{}, {"model": "down"}, {}]
    result = pa.assert_sound(lambda model: langchain_agent(model, InMemorySaver()), replay=turns)
    assert "the framework itself: [history] Turn 2 failed, and left its question" in result.notes[1]
