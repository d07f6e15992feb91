import asyncio
import copy
import functools
import pickle
from typing import Protocol
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from langchain.agents import create_agent
from langchain.agents import middleware as stock
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    before_model,
    hook_config,
    wrap_model_call,
)
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import ModelRateLimitError
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from pytest_advisors import (
    Document,
    FakeChatModel,
    FakeVectorStore,
    Media,
    ModelError,
    ScriptExhausted,
    ToolCall,
    WeakTestWarning,
    assert_conversations_isolated,
    assert_stream_parity,
    audit,
    explore_orders,
    failure,
    lint_chain,
    reply,
    tool_call,
)
from pytest_advisors.integrations.langchain import chat_model, retriever, traced
from pytest_advisors.strategies import advisor_orders
from tests.support import lines

HI = {"messages": [("user", "Hi")]}


class City(BaseModel):
    name: str


def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}"


class Wrap(AgentMiddleware):
    calls = 0

    def change(self, response):
        self.calls += 1
        return response

    def wrap_model_call(self, request, handler):
        return self.change(handler(request))

    async def awrap_model_call(self, request, handler):
        return self.change(await handler(request))


class Redact(Wrap):
    def change(self, response):
        return AIMessage(response.result[0].text.replace("secret", "***"))


class Guard(AgentMiddleware):
    @hook_config(can_jump_to=["end"])
    def before_model(self, state, runtime):
        if "password" in state["messages"][-1].text:
            return {"messages": [AIMessage("No.")], "jump_to": "end"}

    async def abefore_model(self, state, runtime):
        return self.before_model(state, runtime)


class Audit(AgentMiddleware):
    def after_model(self, state, runtime):
        return None


class Judge(AgentMiddleware):
    def __init__(self, judge=None, tags=()):
        self.judge = chat_model(judge or FakeChatModel(default="good")).with_config(tags=list(tags))

    @hook_config(can_jump_to=["model"])
    def after_model(self, state, runtime):
        if self.judge.invoke(state["messages"][-1].text).text == "bad":
            return {"messages": [HumanMessage("Again.")], "jump_to": "model"}


@pytest.fixture(params=["call", "stream", "acall", "astream"])
def send(request):
    """Runs an agent in each way, and returns its last state."""

    async def collect(events):
        return [event async for event in events]

    def send(agent, given=HI):
        if request.param.endswith("call"):
            return (
                agent.invoke(given)
                if request.param == "call"
                else asyncio.run(agent.ainvoke(given))
            )
        events = getattr(agent, request.param)(given, stream_mode=["messages", "values"])
        events = list(events) if request.param == "stream" else asyncio.run(collect(events))
        return [content for kind, content in events if kind == "values"][-1]

    send.mode = request.param
    return send


@pytest.mark.usefixtures("fake_clock")  # A trace shows the time of a step that happens to be slow.
def test_a_tool_round_with_usage_and_a_trace(fake_model, send, advisor_traces):
    fake_model.script(
        reply("Wait.", tool_calls=tool_call("weather", city="Oslo"), usage=(10, 2)),
        reply("Take a coat.", usage=(20, 5)),
    )
    layers = [Audit(), Wrap(), Guard()]
    agent = create_agent(
        chat_model(fake_model), [weather], system_prompt="Be brief.", middleware=traced(layers)
    )
    last = send(agent)["messages"][-1]
    assert (last.text, last.usage_metadata["total_tokens"]) == ("Take a coat.", 25)
    prompt = fake_model.prompts[-1]
    assert lines(prompt.messages) == [
        "system: Be brief.",
        "user: Hi",
        "assistant: Wait.",
        "tool: Rain in Oslo",
    ]
    assert (prompt.tools[0].description, prompt.options) == ("Today's weather.", {})
    [trace] = advisor_traces
    assert (trace.mode, trace.order) == (send.mode, ["Guard", "Wrap", "Audit"])
    assert [span.kind for span in trace.spans].count("advisor") == 6
    assert (trace.root.output.usage.total_tokens, layers[1].calls) == (37, 2)
    assert "tool weather(city='Oslo')\n│ │ ← 'Rain in Oslo'" in str(trace)
    trace.assert_attempts("Wrap", 2)
    with pytest.raises(AssertionError, match="the order was Guard > Wrap > Audit"):
        trace.assert_order("Wrap", "Guard")


def test_jumps_survive_tracing(fake_model, send, advisor_traces):
    agent = create_agent(chat_model(fake_model), middleware=traced(traced([Guard(), Wrap()])))
    assert send(agent, {"messages": "my password"})["messages"][-1].text == "No."
    with pytest.raises(AssertionError, match="Wrap never ran: Guard ended the request"):
        advisor_traces[0].assert_order("Wrap")


def test_errors_of_models_and_tools_are_traced(fake_model, advisor_traces):
    def broken() -> str:
        """Fails."""
        raise KeyError("gone")

    class Tools(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return handler(request)

    fake_model.script(failure(429), tool_call("broken"))
    agent = create_agent(chat_model(fake_model), [broken], middleware=traced([Wrap(), Tools()]))
    for error in (ModelError, KeyError):
        with pytest.raises(error):
            agent.invoke(HI)
        assert f"✗ {error.__name__}" in str(advisor_traces[-1])
    assert "Tools.wrap_tool_call\n│ │ tool broken()" in str(advisor_traces[-1])


def test_an_agent_inside_a_tool_has_its_own_trace_and_an_untraced_one_none(advisor_traces):
    def helper() -> str:
        """Asks a helper."""
        create_agent(chat_model(FakeChatModel("untraced"))).invoke(HI)
        inner = create_agent(chat_model(FakeChatModel("inner")), middleware=traced([Audit()]))
        return inner.invoke(HI)["messages"][-1].text

    model = chat_model(FakeChatModel(tool_call("helper"), "outer"))
    create_agent(model, [helper], middleware=traced([Wrap()])).invoke(HI)
    assert [(each.order, each.root.output.text) for each in advisor_traces] == [
        (["Wrap"], "outer"),
        (["Audit"], "inner"),
    ]


@pytest.mark.parametrize("scripted", [{"name": "Oslo"}, tool_call("City", name="Oslo")])
def test_structured_output(fake_model, send, scripted):
    fake_model.script(scripted, scripted)
    model = chat_model(fake_model)
    assert send(create_agent(model, [weather], response_format=City))[
        "structured_response"
    ] == City(name="Oslo")
    assert model.with_structured_output(City).invoke("Where?") == City(name="Oslo")
    assert fake_model.prompts[-1].options == {"tool_choice": "any"}


def test_copies_share_the_script(fake_model):
    model = chat_model(fake_model.script("one", "two", "three"))
    copies = [model.bind_tools([weather]), copy.deepcopy(model), model.model_copy(deep=True)]
    assert [each.invoke("Hi").text for each in copies] == ["one", "two", "three"]


def test_media_options_and_broken_arguments(fake_model):
    fake_model.script(ToolCall("c", "f", unparsed="{oops"), "ok")
    model = chat_model(fake_model)
    blocks = [
        {"type": "text", "text": "Look"},
        {"type": "image", "base64": "aGk=", "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
    ]
    asked = model.invoke([HumanMessage(blocks)], stop=["."], temperature=0)
    model.invoke([asked, {"role": "tool", "tool_call_id": "c", "content": "Bad"}])
    first, second = fake_model.prompts
    assert first.options == {"stop": ["."], "temperature": 0}
    assert first.messages[0].media == (
        Media(mime_type="image/png", data=b"hi"),
        Media(url="https://example.com/a.png"),
    )
    assert second.messages[0].tool_calls == (ToolCall("c", "f", unparsed="{oops"),)


def test_the_retriever():
    store = FakeVectorStore(["Refunds take 5 days.", "We ship to Norway."])
    found = retriever(store, top_k=1)
    assert [each.page_content for each in found.invoke("refund")] == ["Refunds take 5 days."]
    assert asyncio.run(found.ainvoke("ship"))[0].id == store.documents[1].id
    assert len(found.invoke("ship", k=2)) == 2
    assert [(each.query, each.top_k) for each in store.searches] == [
        ("refund", 1),
        ("ship", 1),
        ("ship", 2),
    ]


def test_a_call_may_give_the_retriever_a_filter():
    store = FakeVectorStore([Document("Refunds.", id=t, metadata={"t": t}) for t in "ab"])
    found = retriever(store, filter="t == 'a'")
    assert [each.id for each in found.invoke("refund", filter="t == 'b'")] == ["b"]
    assert [each.id for each in found.invoke("refund")] == ["a"]


def test_misuse_is_named():
    with pytest.raises(TypeError, match="takes a FakeChatModel"):
        chat_model("gpt")
    with pytest.raises(TypeError, match="an instance of LangChain's AgentMiddleware"):
        traced([Guard])


def agent_of(*layers, replies=("The secret is out.",), **options):
    model = chat_model(FakeChatModel(*replies))
    return create_agent(model, [weather], middleware=traced(layers), **options)


@pytest.mark.parametrize("keeps_state", [False, True])
def test_a_sound_agent_has_parity(keeps_state):
    def counted(prompt):
        return f"{len(prompt.messages)} messages"

    replies = [reply("Wait.", tool_calls=tool_call("weather", city="Oslo")), "Rain.", counted]
    assert_stream_parity(
        lambda: agent_of(
            Guard(),
            Wrap(),
            Judge(tags=["nostream"]),
            replies=replies,
            checkpointer=InMemorySaver() if keeps_state else None,
        ),
        "Weather?",
        "my password",
        "Thanks",
    )


@pytest.mark.parametrize(
    ("build", "culprit"),
    [
        (lambda: agent_of(Wrap(), Redact()), "Redact"),
        (lambda: agent_of(Wrap(), Judge()), "Judge"),
        (
            lambda: agent_of(Judge(FakeChatModel("bad", "good"), ["nostream"]), replies=["a", "b"]),
            "Judge",
        ),
    ],
    ids=["redacted text", "a side call", "a rejected draft"],
)
def test_parity_names_the_layer_whose_text_leaks(build, culprit):
    with pytest.raises(AssertionError, match=f"invoke and stream part at {culprit}, on turn 1"):
        assert_stream_parity(build, "Hi")


def layers():
    @before_model
    def search(state, runtime):
        return {"messages": [SystemMessage("Documents.")]}

    return [Wrap(), Guard(), search, Audit()]


def test_orders_that_run_alike_are_tried_once_and_named_as_they_ran(advisor_traces):
    def refused(order):
        agent = agent_of(*order)
        assert agent.invoke({"messages": "my password"})["messages"][-1].text == "No."

    found = explore_orders(layers, refused)
    assert found.passing == [("Guard", "search", "Wrap", "Audit")]
    assert found.failing == [tuple(advisor_traces[-1].order)]
    assert (found.constraints, found.exhaustive) == ({("Guard", "search")}, True)


@settings(max_examples=10)
@given(advisor_orders(layers, before=[("Guard", "search")]))
def test_a_drawn_order_prints_as_it_runs(advisor_traces, order):
    agent_of(*order).invoke(HI)
    assert repr(order) == f"[{', '.join(advisor_traces[0].order)}]"


class Misspelled(AgentMiddleware):
    def before_modle(self, state, runtime): ...


class UndeclaredJump(AgentMiddleware):
    def before_model(self, state, runtime):
        return {"jump_to": "end"} if state else None


class WrongJump(AgentMiddleware):
    @hook_config(can_jump_to=["end"])
    def before_model(self, state, runtime):
        return {"jump_to": "model"}

    def before_tool_call(self, state, runtime): ...


@before_model(can_jump_to=["end"])
def jumps_to_a_flag(state, runtime):
    return {"jump_to": True}


class UnknownKey(AgentMiddleware):
    def before_model(self, state, runtime):
        return {"tenant": "acme"}


class AsyncOnly(AgentMiddleware):
    async def abefore_model(self, state, runtime): ...


class WrongKind(AgentMiddleware):
    async def before_model(self, state, runtime): ...


class OnInstance(AgentMiddleware):
    def __init__(self):
        self.before_model = lambda state, runtime: None


class Proxy(AgentMiddleware):
    def __getattr__(self, name):
        return getattr(Guard(), name)


@wrap_model_call
async def hasty(request, handler):
    return handler(request)


class Polishes(AgentMiddleware):
    async def awrap_model_call(self, request, handler, *, polish=lambda response: response):
        return polish(await handler(request))


def awaiting(hook):
    @functools.wraps(hook)
    async def awaited(*arguments):
        return await (await hook(*arguments))

    return awaited


class Delegates(AgentMiddleware):
    @awaiting
    async def awrap_model_call(self, request, handler):
        return handler(request)


@wrap_model_call
def forgetful(request, handler):
    handler(request)


@wrap_model_call
def forgetful_on_a_retry(request, call_next):
    try:
        return call_next(request)
    except ConnectionError:
        call_next(request)


@wrap_model_call
def forgetful_after_a_loop(request, handler):
    for _ in range(2):
        if (response := handler(request)).result[0].text:
            return response
    else:
        handler(request)


@wrap_model_call
def warms_up(request, handler):
    if request.tools:
        handler(request)
    return handler(request)


class Blocks:
    def before_model(self, state, runtime):
        raise PermissionError


class MixinLast(AgentMiddleware, Blocks): ...


class MixinFirst(Blocks, AgentMiddleware): ...


class MixinAfterStock(stock.PIIMiddleware, Blocks): ...


class CallsItsMixin(AgentMiddleware, Blocks):
    def before_model(self, state, runtime):
        return Blocks.before_model(self, state, runtime)


class GuardAfterStock(stock.PIIMiddleware, MixinFirst): ...


class CallsItsMixinElsewhere(AgentMiddleware, Blocks):
    def before_agent(self, state, runtime):
        return Blocks.before_model(self, state, runtime)


class MayBlock(Protocol):
    def wrap_model_call(self, request, handler):
        return handler(request)


class LeavesAStub(AgentMiddleware, MayBlock): ...


class AbstractGuard(AgentMiddleware):
    def before_model(self, state, runtime):
        """For a subclass to write."""
        raise NotImplementedError


class FillsAStub(stock.PIIMiddleware, AbstractGuard): ...


class OnlyStartsItsMixin(AgentMiddleware, Blocks):
    def __init__(self):
        Blocks.__init__(self)


CALLS, MESSAGES = "calls", "messages"


@before_model
def counts(state, runtime):
    return {CALLS: 1, MESSAGES: []}


@wrap_model_call
def forgetful_in_a_case(request, handler):
    match request.messages:
        case [_]:
            return handler(request)
        case _:
            handler(request)


class DecoratedStatic(AgentMiddleware):
    @staticmethod
    @before_model
    def block(state, runtime): ...


class DecoratedHook(AgentMiddleware):
    @before_model
    def before_model(self, state, runtime): ...


class DecoratedMethod(AgentMiddleware):
    @before_model
    def block(self, state, runtime): ...


class HoldsLayers(Guard):
    inner = warms_up
    masks = stock.PIIMiddleware("email")
    mock = Mock(spec=stock.PIIMiddleware)


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ([Misspelled()], ["misspelled-hook"]),
        ([MixinLast(), MixinAfterStock("email")], ["hidden-hook"] * 2),
        ([MixinFirst(), CallsItsMixin(), HoldsLayers()], []),
        ([DecoratedHook(), DecoratedMethod(), DecoratedStatic()], ["decorated-method"] * 3),
        ([GuardAfterStock("email"), OnlyStartsItsMixin()], ["hidden-hook"] * 2),
        ([CallsItsMixinElsewhere(), LeavesAStub(), FillsAStub("email")], []),
        ([jumps_to_a_flag], ["undeclared-jump"]),
        ([counts], ["unknown-state-key"]),
        ([forgetful_in_a_case], ["missing-async-half", "missing-return"]),
        ([UndeclaredJump()], ["undeclared-jump"]),
        ([WrongJump()], ["misspelled-hook", "undeclared-jump"]),
        ([UnknownKey()], ["unknown-state-key"]),
        ([AsyncOnly()], ["missing-sync-half"]),
        ([WrongKind()], ["wrong-kind-of-hook"]),
        ([OnInstance(), Proxy()], ["hook-not-on-class"] * 2),
        ([forgetful], ["missing-async-half", "missing-return"]),
        ([forgetful_on_a_retry], ["missing-async-half", "missing-return"]),
        ([forgetful_after_a_loop], ["missing-async-half", "missing-return"]),
        ([hasty], ["missing-sync-half", "missing-await"]),
        ([Polishes()], ["missing-sync-half"]),
        ([Delegates()], ["missing-sync-half"]),
        ([warms_up], ["missing-async-half"]),
        ([Guard(), Guard()], ["duplicate-name"]),
        ([Audit(), Judge()], ["jump-skips-after-model"]),
        ([Guard(), Wrap(), Judge(), Audit()], []),
    ],
)
def test_lint(chain, expected):
    assert [finding.code for finding in lint_chain(chain)] == expected
    assert [finding.code for finding in lint_chain(traced(chain))] == expected


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize("given", [list, traced])
def test_lint_warns_of_an_inherited_half_that_skips_an_override(given):
    class Gate(stock.ToolRetryMiddleware):
        def wrap_tool_call(self, request, handler):
            return super().wrap_tool_call(request, handler)

    class Masks(stock.PIIMiddleware):  # Its parent's async hook calls this one.
        def before_model(self, state, runtime):
            return super().before_model(state, runtime)

    class Completes(Gate):
        async def awrap_tool_call(self, request, handler):
            return await handler(request)

    class OnAThread:
        def before_model(self, state, runtime): ...

        @awaiting
        async def abefore_model(self, state, runtime):
            return asyncio.to_thread(lambda: self.before_model(state, runtime))

    class Notes(OnAThread, AgentMiddleware):
        def before_model(self, state, runtime): ...

    assert (
        lint_chain(given([Masks("email"), Completes(), Notes(), stock.ToolRetryMiddleware()])) == []
    )
    with pytest.warns(
        WeakTestWarning, match=r"astream\(\) run ToolRetryMiddleware.awrap_tool_call"
    ):
        assert lint_chain(given([Gate()])) == []


def test_lint_is_quiet_on_langchains_own_middleware_and_on_the_agents_keys():
    own = [
        stock.PIIMiddleware("email"),
        stock.ModelRetryMiddleware(),
        stock.ToolRetryMiddleware(),
        stock.ModelCallLimitMiddleware(run_limit=3),
        stock.ToolCallLimitMiddleware(run_limit=3),
        stock.SummarizationMiddleware(chat_model(FakeChatModel())),
        stock.TodoListMiddleware(),
        stock.ContextEditingMiddleware(),
    ]
    assert lint_chain([*own, UnknownKey()], context=["tenant"]) == []


def test_parity_compares_options_and_names_twins_that_disagree():
    class Cold(Wrap):
        def wrap_model_call(self, request, handler):
            return handler(request.override(model_settings={"temperature": 0}))

    class Twins(AgentMiddleware):
        def before_model(self, state, runtime):
            return {"messages": [SystemMessage("Be brief.")]}

        async def abefore_model(self, state, runtime): ...

    for kind in (Cold, Twins):
        with pytest.raises(AssertionError, match=f"invoke and ainvoke part at {kind.__name__}"):
            assert_stream_parity(lambda kind=kind: agent_of(kind(), Wrap()), "Hi")


def test_parity_does_not_blame_a_layer_that_mends_the_stream_too():
    def build():
        pii = stock.PIIMiddleware("email", apply_to_output=True)
        return agent_of(Late(), pii, replies=["The secret of someone@example.com"])

    class Late(AgentMiddleware):
        def after_agent(self, state, runtime):
            return {"messages": [AIMessage(state["messages"][-1].text.replace("secret", "***"))]}

    with pytest.raises(AssertionError, match="part at Late"):
        assert_stream_parity(build, "Hi")


def test_parity_fails_for_an_empty_script_that_a_retry_layer_swallows():
    with pytest.raises(ScriptExhausted):
        assert_stream_parity(
            lambda: agent_of(stock.ModelRetryMiddleware(max_retries=0), replies=[]), "Hi"
        )


def test_parity_names_a_missing_half_and_works_on_an_untraced_agent():
    class SyncOnly(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request)

    with pytest.raises(AssertionError, match="(?s)part at SyncOnly.*it has no awrap_model_call"):
        assert_stream_parity(lambda: agent_of(Wrap(), SyncOnly()), "Hi")
    with pytest.raises(AssertionError, match="build it with traced"):
        assert_stream_parity(
            lambda: create_agent(chat_model(FakeChatModel("A secret.")), middleware=[Redact()]),
            "Hi",
        )


def test_after_hooks_are_in_order_as_listed(advisor_traces):
    agent_of(Audit(), Judge(), Wrap()).invoke(HI)
    assert advisor_traces[0].order == ["Wrap", "Audit", "Judge"]


def test_tracing_leaves_odd_runs_and_other_instances_alone(advisor_traces):
    class ByKeyword(Wrap):
        def wrap_model_call(self, request, handler):
            return super().wrap_model_call(request=request, handler=handler)

    traced([Wrap()])
    image = {"type": "image", "base64": "...", "mime_type": "image/png"}
    odd = {"messages": [ChatMessage("Hm", role="critic"), HumanMessage([image])]}
    agent_of(ByKeyword()).invoke(odd)
    create_agent(chat_model(FakeChatModel("ok")), middleware=[ByKeyword()]).invoke(odd)
    assert [[span.kind for span in each.spans] for each in advisor_traces] == [["advisor", "model"]]


def test_the_profile_and_token_count_are_the_fakes(fake_model):
    fake_model.context_window = 1000
    model = chat_model(fake_model.script("ok"), profile={"image_inputs": False})
    assert (model.profile["max_input_tokens"], model.profile["image_inputs"]) == (1000, False)
    asked = [HumanMessage("Twelve bytes")]
    spent = model.bind_tools([weather]).invoke(asked).usage_metadata["input_tokens"]
    assert model.get_num_tokens_from_messages(asked, [weather]) == spent
    assert model.get_num_tokens("Twelve bytes") == 3


def test_a_summary_is_made_at_a_fraction_of_the_window(fake_model):
    summarizer = chat_model(FakeChatModel("In short.", context_window=1000))
    layer = stock.SummarizationMiddleware(
        summarizer, trigger=("fraction", 0.05), keep=("messages", 1)
    )
    agent = create_agent(chat_model(fake_model.script("ok")), middleware=[layer])
    agent.invoke({"messages": [("user", "word " * 50), ("ai", "Yes."), ("user", "And?")]})
    assert "In short." in fake_model.prompts[0].messages[0].text


def test_hosted_tools_are_offered(fake_model):
    layers = [stock.ProviderToolSearchMiddleware(searchable_tools=["weather"])]
    tools = [weather, {"type": "web_search"}]
    create_agent(chat_model(fake_model.script("ok")), tools, middleware=layers).invoke(HI)
    offered = [tool.name for tool in fake_model.prompts[0].tools]
    assert offered == ["weather", "web_search", "tool_search"]


def test_a_failure_is_both_ours_and_langchains(fake_model, send):
    fake_model.script(failure(429, "Slow down.", code="busy", retry_after=3))
    with pytest.raises(ModelRateLimitError, match="Slow down") as caught:
        send(create_agent(chat_model(fake_model)))
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, ModelError)
        assert (error.status, error.code, error.retry_after) == (429, "busy", 3)


@pytest.mark.parametrize("is_native", [False, True])
def test_structured_output_has_parity(is_native):
    def build():
        model = chat_model(
            FakeChatModel({"name": "Oslo"}), profile={"structured_output": is_native}
        )
        return create_agent(model, response_format=City, middleware=traced([Wrap()]))

    assert_stream_parity(build, "Where?")


def test_a_layer_with_nothing_to_do_blames_no_other(fake_model, advisor_traces):
    class ToolsOnly(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return handler(request)

    layers = traced([stock.ModelRetryMiddleware(), ToolsOnly()])
    agent = create_agent(chat_model(fake_model.script("ok")), middleware=layers)
    agent.invoke({"messages": "Hi"})
    with pytest.raises(AssertionError, match="never ran: nothing in this run called for"):
        advisor_traces[0].assert_order("ToolsOnly")


def test_the_audit_sees_a_layer_run_a_tool_twice():
    class Twice(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            handler(request)
            return handler(request)

    def order(item: str):
        """Places an order."""
        return f"Placed {item}"

    def build(model):
        return create_agent(chat_model(model), [order], middleware=traced([Twice()]))

    (finding,) = audit(build, call_tools="order", replay=[{"model": "tool"}]).findings
    assert "one request for order ran 2 times" in finding.consequence


def test_a_keyword_that_the_agent_would_drop_is_refused():
    def build(model):
        return create_agent(chat_model(model))

    assert_stream_parity(build, "Hi", conversation_id="c", config={"tags": ["x"]})
    with pytest.raises(TypeError, match=r"would ignore raise_=\. Did you mean 'raises'"):
        assert_stream_parity(build, "Hi", raise_=PermissionError)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_an_order_that_a_shared_hook_reverses_is_weak(fake_model, advisor_traces):
    class Early(Wrap):
        def before_agent(self, state, runtime):
            return None

    for layers in ([Early(), Wrap()], [Wrap(), Early()]):
        agent = create_agent(chat_model(fake_model.script("ok")), middleware=traced(layers))
        agent.invoke({"messages": "Hi"})
    advisor_traces[0].assert_order("Early", "Wrap")
    with pytest.warns(WeakTestWarning, match="inside Wrap in wrap_model_call"):
        advisor_traces[1].assert_order("Early", "Wrap")


@pytest.mark.parametrize(("settings", "second"), [({}, "Two"), ({"cache": None}, "One")])
def test_the_global_cache_is_used_only_on_request(settings, second):
    model = chat_model(FakeChatModel("One", "Two")).model_copy(update=settings)
    set_llm_cache(InMemoryCache())
    try:
        assert [model.invoke("Hi").text for _ in range(2)] == ["One", second]
    finally:
        set_llm_cache(None)


def test_lint_finds_a_twin_that_drops_an_update():
    class Edits(AgentMiddleware):
        def before_model(self, state, runtime):
            return {"messages": []}

        async def abefore_model(self, state, runtime):
            self.before_model(state, runtime)

    class Logs(Edits):
        def before_model(self, state, runtime):
            return print(state)

    class Shadows(Edits):
        async def abefore_model(self, state, runtime):
            if state:
                return self.before_model(state, runtime)
            self.before_model(state, runtime)

    class Runs(AgentMiddleware):
        def before_model(self, state, runtime):
            asyncio.run(self.abefore_model(state, runtime))

        async def abefore_model(self, state, runtime):
            return {"messages": []}

    assert [each.advisors for each in lint_chain([Shadows(), Runs()])] == [("Runs",)]
    (finding,) = lint_chain([Edits()])
    assert "Edits.abefore_model drops what before_model returns" in finding.consequence
    assert lint_chain([Logs()]) == []


def test_isolation_reads_the_state_that_an_agent_returns():
    class State(AgentState):
        recent: list
        row: object

    class Detached:
        def __repr__(self):
            raise RuntimeError("The session is closed.")

    class Recent(AgentMiddleware):
        state_schema = State

        def __init__(self, is_shared):
            self.is_shared, self.seen = is_shared, []

        def before_agent(self, state, runtime):
            seen = self.seen if self.is_shared else state.get("recent", [])
            self.seen = recent = [*seen, state["messages"][-1].text]
            return {"row": Detached(), "recent": recent}

    def building(is_shared):
        return lambda model: create_agent(chat_model(model), middleware=[Recent(is_shared)])

    assert_conversations_isolated(building(is_shared=False))
    with pytest.raises(AssertionError, match=r"into a returned state\['recent'\]"):
        assert_conversations_isolated(building(is_shared=True))


def test_lint_reads_each_branch_of_a_jump_and_of_a_call_of_a_twin():
    class Branches(AgentMiddleware):
        @hook_config(can_jump_to=["end"])
        def after_model(self, state, runtime):
            return {"jump_to": "model" if state else "end"}

        async def aafter_model(me, state, runtime):
            async with me.lock:
                if state:
                    await asyncio.to_thread(me.after_model, state, runtime)

    assert [each.code for each in lint_chain([Branches()])] == ["undeclared-jump", "missing-return"]


def test_lint_reads_a_hook_that_has_a_line_at_the_margin():
    class Refuses(AgentMiddleware):
        def before_model(self, state, runtime):
            refusal = """
No.
"""
            return {"jump_to": "end", "messages": [refusal]}

    assert [each.code for each in lint_chain([Refuses()])] == ["undeclared-jump"]


def test_lint_finds_a_twin_that_is_dropped_by_a_web_frameworks_helper():
    def sync_to_async(function):
        return functools.partial(asyncio.to_thread, function)

    class Edits(AgentMiddleware):
        def before_model(self, state, runtime):
            return {"messages": []}

        async def abefore_model(self, state, runtime):
            await sync_to_async(self.before_model)(state, runtime)

    assert [each.code for each in lint_chain([Edits()])] == ["missing-return"]


class Closed(AgentMiddleware):
    @hook_config(can_jump_to=["end"])
    def before_model(self, state, runtime):
        return self.stop()

    def stop(self):
        return {"jump_to": "end"}


class LosesTheDeclaration(Closed):
    def before_model(self, state, runtime):
        return super().before_model(state, runtime)


class LosesTheUpdate(Closed):
    @hook_config(can_jump_to=["end"])
    def before_model(self, state, runtime):
        super().before_model(state, runtime)


class KeepsBoth(Closed):
    @hook_config(can_jump_to=["end"])
    def before_model(self, state, runtime):
        return super().before_model(state, runtime)


@pytest.mark.parametrize(
    ("kind", "warning"),
    [(LosesTheDeclaration, r"can_jump_to=\['end'\]"), (LosesTheUpdate, r"drops what super\(\)")],
)
def test_lint_warns_of_an_override_that_disarms_its_parent(kind, warning, fake_model):
    agent = create_agent(chat_model(fake_model.script("Open.")), middleware=traced([kind()]))
    assert agent.invoke({"messages": "Hi"})["messages"][-1].text == "Open."
    with pytest.warns(WeakTestWarning, match=warning):
        assert lint_chain([kind()]) == []


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_lint_accepts_an_override_that_keeps_its_parents_jump(fake_model):
    agent = create_agent(chat_model(fake_model), middleware=[KeepsBoth()])
    assert agent.invoke({"messages": "Hi"})["messages"][-1].text == "Hi"
    assert lint_chain([KeepsBoth()]) == []


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_lint_accepts_an_override_of_a_parent_that_never_jumps():
    class Declares(AgentMiddleware):
        @hook_config(can_jump_to=["end"])
        def before_model(self, state, runtime):
            return {"messages": []}

    class Logs(Declares):
        def before_model(self, state, runtime):
            return super().before_model(state, runtime)

    assert lint_chain([Logs()]) == []
