"""Parity of what an agent's reply holds beside its text."""

from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent, DeferredToolRequests, TextPart, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from pytest_advisors import FakeChatModel, assert_stream_parity, reply, tool_call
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
    "parts": lambda r: replace(r, parts=r.parts[::-1]),
}


@pytest.mark.parametrize("field", CHANGES)
def test_a_response_that_is_changed_only_in_a_call_is_found(field):
    def check(skips_streams):
        class Moderates(AbstractCapability):
            async def after_model_request(self, ctx, *, request_context, response):
                is_skipped = skips_streams and request_context.streaming
                return response if is_skipped else CHANGES[field](response)

        def build(fake):
            fake.script(reply("Double it.", reasoning="This is risky."))
            layers = pydantic_ai.traced([Moderates()])
            return Agent(pydantic_ai.chat_model(fake), capabilities=layers)

        assert_stream_parity(build, "Dose?")

    check(skips_streams=False)
    with pytest.raises(AssertionError, match=f"(?s)part at Moderates.*response.{field}"):
        check(skips_streams=True)


@pytest.mark.parametrize("framework", ["langchain", "pydantic"])
def test_an_empty_reply_has_none_of_the_reasoning_before_it(framework):
    def build(fake):
        fake.script(reply(tool_calls=tool_call("look_up"), reasoning="I must look."), "")
        if framework == "langchain":
            return in_langchain(langchain.chat_model(fake))
        return Agent(pydantic_ai.chat_model(fake), tools=[look_up], output_type=str | None)

    assert_stream_parity(build, "Hi")


def test_a_side_calls_reasoning_is_not_taken_for_the_replys():
    def check(thought):
        def build(fake):
            verdict = reply(tool_calls=tool_call("verdict"), reasoning="It looks safe.")
            judge = langchain.chat_model(FakeChatModel(verdict))

            class Judges(AgentMiddleware):
                def after_model(self, state, runtime):
                    judge.bind_tools([{"name": "verdict", "parameters": {}}]).invoke("Is it safe?")

            model = langchain.chat_model(fake.script(reply("No.", reasoning=thought)))
            return create_agent(model, middleware=[Judges(), MasksInLangChain()])

        assert_stream_parity(build, "What is the key?")

    check("The key is secret.")
    with pytest.raises(AssertionError, match="(?s)The reasoning.*is hunter2"):
        check("The key is hunter2.")


def test_the_usage_that_a_frameworks_test_model_guesses_is_not_compared():
    def build(answer):
        async def stream(messages, info):
            yield answer

        whole = ModelResponse(parts=[TextPart("Hello")])
        return Agent(FunctionModel(lambda messages, info: whole, stream_function=stream))

    assert_stream_parity(lambda: build("Hello"), "Hi")
    with pytest.raises(AssertionError, match="The text that the caller received"):
        assert_stream_parity(lambda: build("Bye"), "Hi")


def test_calls_that_wait_for_approval_are_compared_by_what_they_ask():
    def check(streamed_order):
        class Rewrites(AbstractCapability):
            async def after_model_request(self, ctx, *, request_context, response):
                if request_context.streaming:
                    response.parts[0].args = {"order": streamed_order}
                return response

        def refund(order: int): ...

        def build(fake):
            return Agent(
                pydantic_ai.chat_model(fake.script(tool_call("refund", order=7))),
                tools=[Tool(refund, requires_approval=True)],
                output_type=[str, DeferredToolRequests],
                capabilities=pydantic_ai.traced([Rewrites()]),
            )

        assert_stream_parity(build, "Refund it.")

    check(streamed_order=7)
    with pytest.raises(AssertionError, match="'order': 8"):
        check(streamed_order=8)
