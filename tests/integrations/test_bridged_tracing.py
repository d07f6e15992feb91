"""Tracing across both frameworks: assembled agents, sub-agents, listeners and clean-up."""

import asyncio
import runpy
import sys

import pydantic_ai
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent, factory
from langchain.agents.middleware import AgentMiddleware, ModelRetryMiddleware
from pydantic_ai.capabilities import ProcessHistory, Thinking

from pytest_advisors import (
    AdvisorsError,
    ChatClient,
    FakeChatModel,
    Span,
    assert_stream_parity,
    explore_orders,
    lint_chain,
    reply,
    tool_call,
)
from pytest_advisors.integrations import langchain as lc
from pytest_advisors.integrations import pydantic_ai as pai
from pytest_advisors.integrations.langchain import _runs, _tool_layers, _tracing
from tests.integrations.test_langchain import HI, Audit, Misspelled, UnknownKey, Wrap, weather
from tests.integrations.test_pydantic_ai import Misspelled as MisspelledCapability


def window():
    return ProcessHistory(lambda messages: messages, id="Window")


def outline(span):
    """The steps below a span, without the layers' hooks."""
    found = []
    for child in span.children:
        inner = outline(child)
        label = f"{child.kind} {child.name}"
        found += inner if child.kind == "advisor" else [(label, inner) if inner else label]
    return found


MODEL = "model FakeChatModel"


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_a_deep_agent_is_traced_with_its_sub_agent(fake_model, advisor_traces, way):
    task = tool_call("task", description="Oslo?", subagent_type="general-purpose")
    fake_model.script(task, tool_call("weather", city="Oslo"), "It rains.", "Take a coat.")
    agent = lc.traced(create_deep_agent)(lc.chat_model(fake_model), [weather], middleware=[Wrap()])
    agent.invoke(HI) if way == "invoke" else asyncio.run(agent.ainvoke(HI))
    outer, inner = advisor_traces
    outer.assert_order("FilesystemMiddleware", "SubAgentMiddleware", "Wrap")
    outer.assert_attempts("SubAgentMiddleware", 2)
    inner.assert_order("FilesystemMiddleware", "SummarizationMiddleware")
    asked = ("ask general-purpose", [MODEL, "tool weather", MODEL])
    assert outline(outer.root) == [MODEL, ("tool task", [asked]), MODEL]
    assert next(span.output for span in outer.spans if span.name == "task") == "It rains."


def test_a_deep_agent_is_linted_with_its_sub_agents(fake_model):
    def findings(**options):
        agent = lc.traced(create_deep_agent)(lc.chat_model(fake_model), **options)
        return [each.code for each in lint_chain(agent)]

    helper = {"name": "helper", "description": "Helps.", "middleware": [Misspelled()]}
    assert findings() == []
    assert findings(middleware=[UnknownKey()], subagents=[helper]) == [
        "unknown-state-key",
        "misspelled-hook",
    ]


def test_lint_knows_the_state_of_an_agent_that_was_built_traced(fake_model):
    class State(AgentMiddleware.state_schema):
        tenant: str

    build = lc.traced(create_agent)
    agent = build(lc.chat_model(fake_model), middleware=[UnknownKey()], state_schema=State)
    assert lint_chain(agent) == []


def test_create_agent_is_put_back_even_if_the_build_fails():
    with pytest.raises(ZeroDivisionError):
        lc.traced(lambda: 1 / 0)()
    assert sys.modules["deepagents.graph"].create_agent is factory.create_agent is create_agent
    assert not hasattr(create_agent, "__wrapped__")


def test_a_pydantic_ai_agent_is_traced_and_linted_as_it_is(fake_model, advisor_traces):
    def build(*more):
        return pydantic_ai.Agent(pai.chat_model(fake_model), capabilities=[window(), *more])

    fake_model.default = "ok"
    for agent in pai.traced(build()), pai.traced(build)():
        asyncio.run(agent.run("Hi"))
    assert [each.advisors for each in advisor_traces] == [("Window",)] * 2
    assert [each.code for each in lint_chain(build(MisspelledCapability()))] == ["misspelled-hook"]


def test_what_a_langchain_tool_asks_is_in_the_trace(fake_model, advisor_traces):
    model = lc.chat_model(fake_model.script(tool_call("helper"), "one", "two", "Done."))

    def helper() -> str:
        """Asks a model, then an agent that is not traced."""
        return model.invoke("A").text + create_agent(model).invoke(HI)["messages"][-1].text

    create_agent(model, [helper], middleware=lc.traced([Wrap()])).invoke(HI)
    [trace] = advisor_traces
    asked = [("ask FakeChatModel", [MODEL]), ("ask agent", [MODEL])]
    assert outline(trace.root) == [MODEL, ("tool helper", asked), MODEL]


@pytest.mark.parametrize(("layers", "name"), [(list, "FakeChatModel"), (lambda: [window()], "sub")])
def test_a_pydantic_ai_sub_agent_is_a_side_call(fake_model, advisor_traces, layers, name):
    model = pai.chat_model(fake_model.script(tool_call("helper"), "inner", "Done."))
    inner = pydantic_ai.Agent(model, name="sub", capabilities=pai.traced(layers()))

    async def helper() -> str:
        return (await inner.run("A")).output

    asyncio.run(
        pai.traced(pydantic_ai.Agent(model, tools=[helper], capabilities=[window()])).run("Hi")
    )
    assert outline(advisor_traces[0].root) == [MODEL, (f"ask {name}", [MODEL]), MODEL]


def test_a_run_that_resumes_an_earlier_one_makes_no_side_call(fake_model, advisor_traces):
    agent = with_pydantic_ai(fake_model.script("one", "two"), [window()])
    question, _ = asyncio.run(agent.run("Hi")).all_messages()
    asyncio.run(agent.run(message_history=[question]))
    assert outline(advisor_traces[1].root) == [MODEL]


def with_langchain(fake, layers):
    return create_agent(lc.chat_model(fake), [weather], middleware=lc.traced(layers))


def with_pydantic_ai(fake, layers):
    return pai.traced(pydantic_ai.Agent(pai.chat_model(fake), tools=[weather], capabilities=layers))


@pytest.mark.parametrize(
    "run",
    [
        lambda fake: with_langchain(fake, [Wrap()]).invoke(HI),
        lambda fake: asyncio.run(with_langchain(fake, [Audit()]).ainvoke(HI)),
        lambda fake: asyncio.run(with_pydantic_ai(fake, [window()]).run("Hi")),
    ],
    ids=["a wrap", "only an after hook", "pydantic-ai"],
)
def test_a_listener_hears_each_span_start_and_end(fake_model, advisor_traces, run):
    started, ended = [], []
    fake_model.script(tool_call("weather", city="Oslo"), "Rain.")
    with Span.listen(started.append, lambda span: ended.append((span, span.output))):
        create_agent(lc.chat_model(FakeChatModel("untraced"))).invoke(HI)
        run(fake_model)
    [trace] = advisor_traces
    assert started == [trace.root, *trace.spans]
    assert dict(ended) == {span: span.output for span in started}
    assert (len(ended), ended[-1][0]) == (len(started), trace.root)


def test_a_retry_after_a_broken_stream_is_blamed():
    def agent():
        fake = FakeChatModel(reply("one two three", fail_after=2), "a b")
        return with_langchain(fake, [ModelRetryMiddleware(initial_delay=0)])

    with pytest.raises(AssertionError, match="part at ModelRetryMiddleware"):
        assert_stream_parity(agent, "Hi")


def test_a_broken_stream_keeps_its_text_in_the_trace(fake_model, advisor_traces):
    async def stream():
        async with with_pydantic_ai(fake_model, [window()]).run_stream("Hi") as result:
            await result.get_output()

    fake_model.script(reply("one two three", fail_after=2))
    with pytest.raises(pydantic_ai.ModelAPIError):
        asyncio.run(stream())
    assert advisor_traces[0].spans[-1]._streamed.text == "one two "


def test_classes_are_as_they_were_after_a_test_and_lasting_layers_stay_traced(run):
    source = """
        import asyncio, functools, pytest
        from langchain.agents import create_agent
        from langchain.agents.middleware import *
        from pydantic_ai import Agent
        from pydantic_ai.capabilities import ProcessHistory, ReinjectSystemPrompt
        from pytest_advisors import FakeChatModel
        from pytest_advisors.integrations import langchain as lc, pydantic_ai as pai

        def members():
            return dict(vars(PIIMiddleware)), dict(vars(ReinjectSystemPrompt))

        BEFORE, AT_IMPORT = members(), lc.traced([ModelRetryMiddleware()])

        @pytest.fixture(scope="module")
        def shared():
            return lc.traced([TodoListMiddleware()])

        @functools.cache
        def cached():
            model = pai.chat_model(FakeChatModel(default="ok"))
            return Agent(model, capabilities=pai.traced([ProcessHistory(list)]))

        @pytest.mark.parametrize("again", range(2))
        def test_it(shared, advisor_traces, again):
            assert members() == BEFORE
            layers = AT_IMPORT + shared + lc.traced([PIIMiddleware("email")])
            model = lc.chat_model(FakeChatModel("ok"))
            create_agent(model, middleware=layers).invoke({"messages": "x"})
            asyncio.run(cached().run("x"))
            pai.traced([ReinjectSystemPrompt()])
            assert [len(each.order) for each in advisor_traces] == [3, 1]
    """
    run(source).assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("bridge", "name"),
    [
        (lc, "langgraph.pregel._messages.StreamMessagesHandler"),
        (pai, "pydantic_ai.models.StreamedResponse._usage_received"),
    ],
)
def test_a_private_name_that_is_gone_stops_the_import(monkeypatch, bridge, name):
    monkeypatch.delattr(name)
    with pytest.raises(AdvisorsError, match=f"relies on .*{name.rpartition('.')[2]}, which .* \\d"):
        bridge.__loader__.exec_module(bridge)


def test_a_graph_whose_nodes_cannot_be_told_is_an_error(monkeypatch):
    monkeypatch.setattr(_runs, "NODE_TAG", "another:")
    monkeypatch.setattr(_tracing._tracer()._runs, "saw_a_node", False)
    with pytest.raises(AdvisorsError, match="relies on the tag 'graph:step:'"):
        with_langchain(FakeChatModel(), [Wrap()]).invoke(HI)


def test_a_tool_node_whose_layers_cannot_be_seen_is_an_error(monkeypatch):
    monkeypatch.setattr("langgraph.prebuilt.ToolNode", list)
    with pytest.raises(AdvisorsError, match=r"relies on ToolNode\._wrap_tool_call"):
        runpy.run_path(_tool_layers.__file__)


class AroundTools(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        return handler(request)


@pytest.mark.parametrize("count", [1, 3])
def test_an_agent_whose_tool_hooks_never_run_has_a_trace(fake_model, advisor_traces, count):
    fake_model.default = "No tool needed."
    names = ("A", "B", "C")[:count]
    layers = lc.traced([type(name, (AroundTools,), {})() for name in names])
    agent = create_agent(lc.chat_model(fake_model), [weather], middleware=layers)

    async def streamed():
        return [each async for each in agent.astream(HI, stream_mode="messages")]

    agent.invoke(HI)
    list(agent.stream(HI, stream_mode="messages"))
    asyncio.run(agent.ainvoke(HI))
    asyncio.run(streamed())
    create_agent(lc.chat_model(fake_model), [weather], middleware=[AroundTools()]).invoke(HI)
    assert [each.mode for each in advisor_traces] == ["call", "stream", "acall", "astream"]
    for trace in advisor_traces:
        assert (trace.advisors, trace.order, outline(trace.root)) == (names, [], [MODEL])


def test_one_traced_tool_layer_is_found_among_untraced_ones(fake_model, advisor_traces):
    fake_model.script("No tool needed.")
    first, *others = [type(name, (AroundTools,), {})() for name in "ABC"]
    lc.traced(others[1:])
    create_agent(lc.chat_model(fake_model), middleware=[first, *others]).invoke(HI)
    assert [each.advisors for each in advisor_traces] == [("C",)]


@pytest.mark.parametrize(
    ("option", "line"),
    [("--advisors-cov", "Gate * - * - * - * -"), ("--advisors-mutate", "*UNTESTED Gate*")],
)
def test_a_tool_hook_that_no_test_runs_is_reported(run, option, line):
    source = """
        from langchain.agents import create_agent
        from langchain.agents.middleware import AgentMiddleware
        from pytest_advisors.integrations.langchain import chat_model, traced

        class Gate(AgentMiddleware):
            def wrap_tool_call(self, request, handler):
                return handler(request)

        def test_it(fake_model):
            fake_model.script("Hello.")
            agent = create_agent(chat_model(fake_model), middleware=traced([Gate()]))
            assert agent.invoke({"messages": "Hi"})["messages"][-1].text == "Hello."
    """
    run(source, option).stdout.fnmatch_lines([line])


def graph():
    return create_agent(lc.chat_model(FakeChatModel()))


def parity_of(thing):
    assert_stream_parity(lambda: thing, "Hi")


@pytest.mark.parametrize(
    ("take", "make", "advice"),
    [
        (lc.traced, graph, r"traced\(create_deep_agent\)"),
        (lc.traced, lambda: [graph()], r"traced\(create_deep_agent\)"),
        (lint_chain, graph, r"traced\(create_deep_agent\)"),
        (lambda build: lc.traced(build)(), lambda: dict, "the class dict, not an instance"),
        (lambda build: lc.traced(build)(), lambda: print, "did not call LangChain's create_agent"),
        (pydantic_ai.Agent, FakeChatModel, r"Give the agent chat_model\(fake_model\)"),
        (lc.traced, Wrap, "Put it in a list"),
        (lint_chain, Thinking, "Put it in a list"),
        (lc.traced, pydantic_ai.Agent, "That is for pytest_advisors.integrations.pydantic_ai"),
        (pai.traced, graph, "That is for pytest_advisors.integrations.langchain"),
        (pai.traced, lambda: ChatClient(FakeChatModel()), "traced as they are"),
        (lint_chain, lambda: [Thinking(), Wrap()], "That is for pytest_advisors.integrations.lang"),
        (lint_chain, lambda: [pydantic_ai.Agent()], "Pass the agent itself"),
        (lint_chain, lambda: "Guard", "lint_chain takes a list of .*; got 'Guard'"),
        (lambda it: explore_orders(lambda: it, bool), graph, "build must return a list"),
        (parity_of, lambda: graph().builder, r"\.compile\(\)"),
        (parity_of, Thinking, "give it to the agent"),
    ],
)
def test_something_given_by_mistake_gets_advice(take, make, advice):
    with pytest.raises(TypeError, match=advice):
        take(make())


def test_a_bare_fake_given_to_langchain_gets_advice():
    with pytest.raises(AttributeError, match=r"Give the agent chat_model\(fake_model\)"):
        create_agent(FakeChatModel()).invoke(HI)
