"""Under a mutant, an agent behaves as one that was built with that layer dropped or moved."""

import asyncio
import copy

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, hook_config
from langchain_core.messages import AIMessage, HumanMessage
from pydantic_ai import Agent, TextPart, UserPromptPart
from pydantic_ai.capabilities import AbstractCapability

from pytest_advisors import FakeChatModel
from pytest_advisors.checks.mutation._mutant import Mutant
from pytest_advisors.engine._run import transforming
from pytest_advisors.integrations import langchain, pydantic_ai

MUTANTS = [
    (Mutant("A", "drop"), "BC"),
    (Mutant("C", "drop"), "AB"),
    (Mutant("A", "swap", ["B"]), "BAC"),
    (Mutant("B", "swap", ["C"]), "ACB"),
]


class Middleware(AgentMiddleware):
    def __init__(self, letter):
        self.letter = letter

    @property
    def name(self):
        return self.letter

    def before_model(self, state, runtime):
        return {"messages": [HumanMessage(f"before {self.letter}")]}

    async def abefore_model(self, state, runtime):
        return self.before_model(state, runtime)

    def wrap_model_call(self, request, handler):
        return handler(self._marked(request))

    async def awrap_model_call(self, request, handler):
        return await handler(self._marked(request))

    def _marked(self, request):
        return request.override(messages=[*request.messages, HumanMessage(f"wrap {self.letter}")])

    def after_model(self, state, runtime):
        return {"messages": [AIMessage(f"after {self.letter}")]}


def langchain_agent(layers):
    model = FakeChatModel(default="ok")
    agent = create_agent(langchain.chat_model(model), middleware=layers)

    def ask():
        states = (
            agent.invoke({"messages": "Hi"}),
            asyncio.run(agent.ainvoke({"messages": "Hi"})),
        )
        return model.prompts, [each.text for state in states for each in state["messages"]]

    return ask


@pytest.mark.parametrize(("mutant", "order"), MUTANTS)
def test_langchain_agents_built_before_or_during_the_mutant(mutant, order):
    def build():
        return langchain_agent(langchain.traced(map(Middleware, "ABC")))

    expected, earlier = langchain_agent([*map(Middleware, order)])(), build()
    with transforming(mutant.transform):
        assert earlier() == expected
        assert build()() == expected
    assert build()() != expected


class Guard(AgentMiddleware):
    @hook_config(can_jump_to=["end"])
    def before_model(self, state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"}


def test_a_hook_that_jumps_is_moved_only_where_it_still_can():
    def build():
        return langchain_agent(langchain.traced([Guard(), Middleware("A")]))

    unchanged, earlier = build()(), build()
    with transforming(Mutant("Guard", "swap", ["A"]).transform):
        assert build()() == langchain_agent([Middleware("A"), Guard()])() != unchanged
        assert earlier() == unchanged


class Capability(AbstractCapability):
    def __init__(self, letter, log):
        self.id, self.log = letter, log

    async def for_run(self, ctx):
        return copy.copy(self)

    async def wrap_run(self, ctx, *, handler):
        self.log.append(f"run {self.id}")
        return await handler()

    async def before_model_request(self, ctx, request_context):
        request = request_context.messages[-1]
        request.parts = [*request.parts, UserPromptPart(self.id)]
        return request_context

    async def wrap_model_request(self, ctx, *, request_context, handler):
        response = await handler(request_context)
        response.parts = [TextPart(response.text + self.id)]
        return response

    async def wrap_run_event_stream(self, ctx, *, stream):
        async for event in stream:
            self.log.append(f"stream {self.id}")
            yield event

    async def on_event(self, ctx, *, event):
        self.log.append(f"event {self.id}")


def pydantic_ai_agent(letters, trace):
    model, log = FakeChatModel(default="ok"), []
    layers = trace(Capability(letter, log) for letter in letters)
    agent = Agent(pydantic_ai.chat_model(model), capabilities=layers)
    return lambda: (asyncio.run(agent.run("Hi")).output, model.prompts, log)


@pytest.mark.parametrize(("mutant", "order"), MUTANTS)
def test_pydantic_ai_agents(mutant, order):
    ask = pydantic_ai_agent("ABC", pydantic_ai.traced)
    with transforming(mutant.transform):
        assert ask() == pydantic_ai_agent(order, list)()


SUITE = """
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory
from pytest_advisors import FakeChatModel
from pytest_advisors.integrations import langchain, pydantic_ai

MODEL = FakeChatModel(default="ok")
LAYERS = [PIIMiddleware(kind) for kind in ("email", "ip", "url")]
AGENT = create_agent(langchain.chat_model(MODEL), middleware=langchain.traced(LAYERS))

def test_langchain():
    AGENT.invoke({"messages": "I am a@example.com at 192.0.2.1"})
    assert "a@example.com" not in MODEL.prompts[-1].user_text

def test_pydantic_ai(fake_model):
    layers = pydantic_ai.traced([ProcessHistory(lambda messages: messages)])
    Agent(pydantic_ai.chat_model(fake_model.script("ok")), capabilities=layers).run_sync("Hi")
"""


def test_a_suite_of_agents_is_mutated(run):
    result = run(SUITE, "--advisors-mutate", apart=True)
    result.stdout.re_match_lines(
        [
            r"advisor +drop$",
            r"PIIMiddleware\[email\] +caught",
            r"PIIMiddleware\[ip\] +SURVIVED",
            r"PIIMiddleware\[url\] +UNTESTED",
            r"ProcessHistory +UNTESTED",
            r" +became  'I am \[REDACTED_EMAIL\] at 192.0.2.1'",
        ]
    )
