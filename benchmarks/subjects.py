"""One request through pass-through layers, in each library, on that library's own fake model."""

import asyncio
from itertools import repeat

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import GenericFakeChatModel
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.test import TestModel

from pytest_advisors import Advisor, ChatClient, FakeChatModel, reply

agents.set_tracing_disabled(True)


class PassAdvisor(Advisor):
    async def advise(self, request, chain):
        return await chain.next(request)


class PassMiddleware(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return handler(request)

    async def awrap_model_call(self, request, handler):
        return await handler(request)


class LangChainFake(GenericFakeChatModel):
    """The stock fake goes to a thread for each async chunk, which would flatter us."""

    async def _agenerate(self, messages, **settings):
        return self._generate(messages, **settings)

    async def _astream(self, messages, **settings):
        for chunk in self._stream(messages, **settings):
            yield chunk


class PassCapability(AbstractCapability):
    async def wrap_model_request(self, ctx, *, request_context, handler):
        return await handler(request_context)


class PassModel(agents.Model):
    """openai-agents has no middleware, so its layers are models that delegate."""

    def __init__(self, inner):
        self.inner = inner

    async def get_response(self, *args, **kwargs):
        return await self.inner.get_response(*args, **kwargs)

    def stream_response(self, *args, **kwargs):
        return self.inner.stream_response(*args, **kwargs)


def distinct(kind, layers):
    return [type(f"Pass{number}", (kind,), {})() for number in range(layers)]


def ours(layers, chunks=("Hello",)):
    model = FakeChatModel(default=reply(chunks=chunks))
    client = ChatClient(model, distinct(PassAdvisor, layers))

    def call():
        model.prompts.clear()
        return client.call("Hi").text

    async def acall():
        model.prompts.clear()
        return (await client.acall("Hi")).text

    def stream():
        return [chunk.text for chunk in client.stream("Hi")]

    async def astream():
        return [chunk.text async for chunk in client.astream("Hi")]

    return {"call": call, "acall": acall, "stream": stream, "astream": astream}


def langchain(layers, chunks=("Hello",)):
    """Its fake cuts text at each space, and sends the spaces as chunks too."""
    model = LangChainFake(messages=repeat("".join(chunks)))
    agent = create_agent(model, middleware=distinct(PassMiddleware, layers))
    given = {"messages": "Hi"}

    def call():
        return agent.invoke(given)["messages"][-1].text

    async def acall():
        return (await agent.ainvoke(given))["messages"][-1].text

    def stream():
        return [chunk.content for chunk, _ in agent.stream(given, stream_mode="messages")]

    async def astream():
        return [chunk.content async for chunk, _ in agent.astream(given, stream_mode="messages")]

    return {"call": call, "acall": acall, "stream": stream, "astream": astream}


def pydantic(layers):
    model = TestModel(custom_output_text="Hello")
    agent = pydantic_ai.Agent(model, capabilities=distinct(PassCapability, layers))

    async def acall():
        return (await agent.run("Hi")).output

    return {"call": on_its_own_loop(lambda: agent.run_sync("Hi").output), "acall": acall}


def openai_agents(layers):
    def agent():
        model = ScriptedModel([[assistant_message("Hello")]])
        for _ in range(layers):
            model = PassModel(model)
        return agents.Agent("bot", model=model)

    async def acall():
        return (await agents.Runner.run(agent(), "Hi")).final_output

    call = on_its_own_loop(lambda: agents.Runner.run_sync(agent(), "Hi").final_output)
    return {"call": call, "acall": acall}


def on_its_own_loop(function):
    """Both libraries' run_sync uses the thread's current loop."""
    loop = asyncio.new_event_loop()

    def call():
        asyncio.set_event_loop(loop)
        return function()

    return call
