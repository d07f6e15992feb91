"""Parity of what an agent's reply holds beside its text."""

from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent, TextPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from pytest_advisors import assert_stream_parity, reply, tool_call
from pytest_advisors.integrations import langchain, pydantic_ai


def masked(text):
    return text.replace("hunter2", "***")


class MasksInLangChain(AgentMiddleware):
    def after_model(self, state, runtime):
        last = state["messages"][-1]
        if "hunter2" in str(last.content):
            blocks = [
                each | {"reasoning": masked(each["reasoning"])} if "reasoning" in each else each
                for each in last.content_blocks
            ]
            return {"messages": [last.model_copy(update={"content": blocks})]}
        return None


class MasksInPydanticAi(AbstractCapability):
    async def after_model_request(self, ctx, *, request_context, response):
        for part in (each for each in response.parts if each.part_kind == "thinking"):
            part.content = masked(part.content)
        return response


def look_up() -> str:
    """Looks it up."""
    return "Found."


def in_langchain(model):
    return create_agent(model, [look_up], middleware=langchain.traced([MasksInLangChain()]))


def in_pydantic_ai(model):
    return Agent(model, tools=[look_up], capabilities=pydantic_ai.traced([MasksInPydanticAi()]))


def openai_at(url):
    return OpenAIProvider(api_key="x", base_url=f"{url}/v1")


AGENTS = {
    "langchain": lambda fake, url: in_langchain(langchain.chat_model(fake)),
    "langchain-responses": lambda fake, url: in_langchain(
        ChatOpenAI(model="any-model", api_key="x", base_url=f"{url}/v1", use_responses_api=True)
    ),
    "langchain-anthropic": lambda fake, url: in_langchain(
        ChatAnthropic(model="any-model", api_key="x", base_url=url, max_tokens=99)
    ),
    "pydantic": lambda fake, url: in_pydantic_ai(pydantic_ai.chat_model(fake)),
    "pydantic-chat": lambda fake, url: in_pydantic_ai(
        OpenAIChatModel("any-model", provider=openai_at(url))
    ),
    "pydantic-responses": lambda fake, url: in_pydantic_ai(
        OpenAIResponsesModel("any-model", provider=openai_at(url))
    ),
    "pydantic-anthropic": lambda fake, url: in_pydantic_ai(
        AnthropicModel("any-model", provider=AnthropicProvider(api_key="x", base_url=url))
    ),
}


@pytest.mark.parametrize("agent", AGENTS)
def test_reasoning_that_is_masked_after_it_was_streamed_is_found(agent, idle_url):
    def check(thought):
        def build(fake):
            asks = reply(tool_calls=tool_call("look_up"), reasoning="I must look.")
            fake.script(asks, reply("I cannot say.", reasoning=thought))
            return AGENTS[agent](fake, idle_url)

        assert_stream_parity(build, "What is the key?")

    check("The key is secret.")
    with pytest.raises(AssertionError, match="(?s)part at MasksIn.*The reasoning.*is hunter2"):
        check("The key is hunter2.")


CHANGES = {
    "metadata.needs_review": lambda r: replace(r, metadata={"needs_review": True}),
    "finish_reason": lambda r: replace(r, finish_reason="content_filter"),
    "usage.input_tokens": lambda r: replace(r, usage=replace(r.usage, input_tokens=500)),
    "usage.output_tokens": lambda r: replace(r, usage=replace(r.usage, output_tokens=500)),
    "parts": lambda r: replace(r, parts=r.parts[1:]),
}


@pytest.mark.parametrize("field", CHANGES)
def test_a_response_that_is_changed_only_in_a_call_is_found(field):
    class Moderates(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            return response if request_context.streaming else CHANGES[field](response)

    def build(fake):
        fake.script(reply("Double it.", reasoning="This is risky."))
        return Agent(pydantic_ai.chat_model(fake), capabilities=pydantic_ai.traced([Moderates()]))

    with pytest.raises(AssertionError, match=f"(?s)part at Moderates.*response.{field}"):
        assert_stream_parity(build, "Dose?")


def test_the_usage_that_a_frameworks_test_model_guesses_is_not_compared():
    def build(answer):
        async def stream(messages, info):
            yield answer

        whole = ModelResponse(parts=[TextPart("Hello")])
        return Agent(FunctionModel(lambda messages, info: whole, stream_function=stream))

    assert_stream_parity(lambda: build("Hello"), "Hi")
    with pytest.raises(AssertionError, match="The text that the caller received"):
        assert_stream_parity(lambda: build("Bye"), "Hi")
