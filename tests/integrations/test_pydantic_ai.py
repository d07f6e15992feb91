import asyncio
import copy
import functools
import pickle
from dataclasses import dataclass, replace

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    ImageUrl,
    MCPServerTool,
    ModelResponse,
    ModelRetry,
    NativeOutput,
    TextPart,
    UsageLimitExceeded,
    UsageLimits,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    Capability,
    CapabilityOrdering,
    CombinedCapability,
    DynamicCapability,
    Hooks,
    NativeTool,
    PrefixTools,
    ProcessHistory,
    RetryOnModelErrors,
    Thinking,
    WebSearch,
)
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, SkipModelRequest
from pydantic_ai.models.fallback import FallbackModel

from pytest_advisors import (
    FakeChatModel,
    Media,
    ScriptExhausted,
    Verdict,
    assert_stream_parity,
    explore_orders,
    failure,
    lint_chain,
    reply,
    tool_call,
)
from pytest_advisors.integrations.pydantic_ai import chat_model, traced
from tests.support import lines


class City(BaseModel):
    name: str


def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}"


@dataclass
class Wrap(AbstractCapability):
    calls: int = 0

    async def wrap_model_request(self, ctx, *, request_context, handler):
        self.calls += 1
        return await handler(request_context)


class Guard(AbstractCapability):
    async def before_model_request(self, ctx, request_context):
        if "password" in ctx.prompt:
            raise SkipModelRequest(ModelResponse([TextPart("No.")]))
        return request_context


class Redact(AbstractCapability):
    async def after_model_request(self, ctx, *, request_context, response):
        return replace(response, parts=[TextPart(response.text.replace("secret", "***"))])


class Judge(AbstractCapability):
    def __init__(self, *verdicts):
        self.judge = Agent(chat_model(FakeChatModel(*verdicts, default="good")))

    async def after_model_request(self, ctx, *, request_context, response):
        if (await self.judge.run(response.text or "-")).output == "bad":
            raise ModelRetry("Again.")
        return response


@pytest.fixture(params=["acall", "astream"])
def send(request):
    async def run(agent, prompt):
        if request.param == "acall":
            return await agent.run(prompt)
        async with agent.run_stream_events(prompt) as events:
            return [event async for event in events][-1].result

    def send(agent, prompt="Hi"):
        return asyncio.run(run(agent, prompt))

    send.mode = request.param
    return send


def test_a_tool_round_with_usage_and_a_trace(fake_model, send, advisor_traces):
    fake_model.script(
        reply("Wait.", tool_calls=tool_call("weather", city="Oslo"), usage=(10, 2)),
        reply("Take a coat.", usage=(20, 5)),
    )
    layers = [Guard(), Wrap(), Thinking()]
    agent = Agent(
        chat_model(fake_model),
        instructions="Be brief.",
        system_prompt="Be kind.",
        tools=[weather],
        capabilities=traced(layers),
    )
    result = send(agent)
    assert (result.output, result.usage.total_tokens) == ("Take a coat.", 37)
    prompt = fake_model.prompts[-1]
    assert lines(prompt.messages) == [
        "system: Be kind.",
        "system: Be brief.",
        "user: Hi",
        "assistant: Wait.",
        "tool: Rain in Oslo",
    ]
    assert prompt.tools[0].description == "Today's weather."
    [trace] = advisor_traces
    assert (trace.mode, trace.order, trace.advisors) == (
        send.mode,
        ["Wrap", "Guard"],
        ("Guard", "Wrap"),
    )
    assert (trace.root.output.usage.total_tokens, layers[1].calls) == (37, 2)
    trace.assert_attempts("Wrap", 2)
    with pytest.raises(AssertionError, match="the order was Wrap > Guard"):
        trace.assert_order("Guard", "Wrap")


def test_every_kind_of_capability_is_traced_and_keeps_its_ordering(
    fake_model, send, advisor_traces
):
    class Fresh(Guard):
        async def for_run(self, ctx):
            return Fresh()

    class Events(AbstractCapability):
        async def on_event(self, ctx, *, event): ...

    class Last(AbstractCapability):
        async def after_run(self, ctx, *, result):
            return replace(result, output="changed")

    hooks = Hooks(id="hooks", before_model_request=lambda ctx, request_context: request_context)
    inner = Hooks(
        id="inner",
        before_model_request=lambda ctx, request_context: request_context,
        ordering=CapabilityOrdering(wrapped_by=[hooks]),
    )
    layers = [inner, CombinedCapability([hooks, Fresh()]), Events(), Last(), lambda ctx: None]
    fake_model.script("ok")
    assert send(Agent(chat_model(fake_model), capabilities=traced(layers))).output == "changed"
    [trace] = advisor_traces
    trace.assert_order("Events", "hooks", "inner", "Last")
    assert ("Fresh" in trace.order, trace.root.output.text) == (True, "changed")


def test_a_hooks_own_model_call_is_a_side_call(fake_model, send, advisor_traces):
    fake_model.script("weak", "strong")
    agent = Agent(chat_model(fake_model), capabilities=traced([Judge("bad")]))
    assert send(agent).output == "strong"
    assert [span.input.user_text for span in advisor_traces[0].spans if span.kind == "ask"] == [
        "weak",
        "strong",
    ]
    assert "Again." in fake_model.prompts[-1].messages[-1].text


@pytest.mark.parametrize(
    ("output_type", "scripted"),
    [
        (City, {"name": "Oslo"}),
        (City, tool_call("final_result", name="Oslo")),
        (NativeOutput(City), {"name": "Oslo"}),
    ],
)
def test_structured_output(fake_model, send, output_type, scripted):
    fake_model.script(scripted)
    assert send(Agent(chat_model(fake_model), output_type=output_type)).output == City(name="Oslo")


def test_media_settings_and_a_retried_call(fake_model, send):
    fake_model.script(tool_call("weather"), "ok")
    agent = Agent(
        copy.deepcopy(chat_model(fake_model)), tools=[weather], model_settings={"seed": 1}
    )
    url = "https://example.com/a.png"
    send(agent, ["Look", BinaryContent(b"hi", media_type="image/png"), ImageUrl(url)])
    question, _, result = fake_model.prompts[-1].messages
    assert question.media == (Media(mime_type="image/png", data=b"hi"), Media(url=url))
    assert (result.role, fake_model.prompts[-1].options) == ("tool", {"seed": 1})


def test_failures_are_the_frameworks_own(fake_model, fake_judge, send, advisor_traces):
    fake_model.script(failure(503), failure(429), reply("a b", fail_after=1))
    fallback = FallbackModel(chat_model(fake_model), chat_model(fake_judge.script("ok")))
    assert send(Agent(fallback)).output == "ok"
    agent = Agent(chat_model(fake_model), capabilities=traced([Wrap()]))
    for error in (ModelHTTPError, ModelAPIError):
        with pytest.raises(error):
            send(agent)
        assert isinstance(advisor_traces[-1].root.error, error)
    with pytest.raises(ScriptExhausted):
        send(Agent(chat_model(FakeChatModel())))


def agent_of(*layers, replies=("The secret is out.",), **options):
    model = chat_model(FakeChatModel(*replies))
    return Agent(model, tools=[weather], capabilities=traced(layers), **options)


def test_a_sound_agent_has_parity():
    replies = [tool_call("weather", city="Oslo"), "Rain.", lambda p: f"{len(p.messages)} messages"]
    turns = "Weather?", "my password", "Thanks"
    assert_stream_parity(lambda: agent_of(Wrap(), Guard(), replies=replies), *turns)
    assert_stream_parity(
        lambda: agent_of(Wrap(), replies=[{"name": "Oslo"}], output_type=City), "?"
    )


@pytest.mark.parametrize(
    ("build", "culprit"),
    [
        (lambda: agent_of(Wrap(), Redact()), "Redact"),
        (lambda: agent_of(Wrap(), Judge("bad"), replies=["a", "b"]), "Judge"),
    ],
)
def test_parity_names_the_layer_whose_text_leaks(build, culprit):
    with pytest.raises(AssertionError, match=f"run and run_stream part at {culprit}, on turn 1"):
        assert_stream_parity(build, "Hi")


def test_orders_are_named_as_the_framework_ran_them(advisor_traces):
    class Search(Guard):
        pass

    class Inner(Guard):
        def get_ordering(self):
            return CapabilityOrdering(wrapped_by=[Search])

    async def scenario(order):
        await agent_of(*order).run("Hi")
        assert repr(order) == f"[{', '.join(advisor_traces[-1].order)}]"
        return advisor_traces[-1].order.index("Window") < advisor_traces[-1].order.index("Search")

    def build():
        return [Inner(), ProcessHistory(lambda messages: messages, id="Window"), Search(), Wrap()]

    found = explore_orders(build, scenario)
    assert (found.constraints, found.explained) == ({("Window", "Search")}, True)
    assert all(
        order[0] == "Wrap" and order.index("Search") < order.index("Inner") for order in found.tried
    )


class Misspelled(AbstractCapability):
    async def before_model_requests(self, ctx, request_context): ...


class Plain(AbstractCapability):
    def before_model_request(self, ctx, request_context):
        return request_context


class Forgetful(AbstractCapability):
    async def before_model_request(self, ctx, request_context):
        request_context.messages.clear()


class Reraises(AbstractCapability):
    async def on_model_request_error(self, ctx, *, request_context, error):
        if ctx.run_step:
            raise error
        else:  # noqa: RET506
            raise ModelRetry("Again.")


class Needy(AbstractCapability):
    def get_ordering(self):
        return CapabilityOrdering(requires=[Guard])


class Blocks:
    async def before_model_request(self, ctx, request_context):
        raise PermissionError


class AsyncInstructions(AbstractCapability):
    async def get_instructions(self):
        return "Be brief."


class PlainForRun(AbstractCapability):
    def for_run(self, ctx):
        return PlainForRun()


class CopiesForRun(AbstractCapability):
    def for_run(self, ctx):
        return type(self)()


class PassesOnForRun(AbstractCapability):
    def for_run(self, ctx):
        return AbstractCapability.for_run(self, ctx)


class SetsUp(AbstractCapability):
    async def before_run(self, ctx): ...


if hasattr(AbstractCapability, "on_activate"):
    SetsUp.on_activate = SetsUp.before_run


def logs(ctx, *, result, **details):
    print(result)


def logs_and_returns(ctx, *, result, **details):
    return result


@functools.wraps(logs)
def observes(ctx, *, result, **details):
    logs(ctx, result=result)
    return result


def translate(error):
    raise ModelRetry("Again.") from error


def translates(ctx, *, error, **details):
    translate(error)


def swallows(ctx, *, error, **details):
    print(error)


class MixinLast(AbstractCapability, Blocks): ...


class MixinFirst(Blocks, AbstractCapability): ...


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ([Misspelled()], ["misspelled-hook"]),
        ([MixinLast()], ["hidden-hook"]),
        ([MixinFirst()], []),
        ([Hooks(after_tool_execute=observes, tool_execute_error=translates)], []),
        ([Hooks(tool_execute_error=swallows)], ["missing-return"]),
        ([Hooks(after_tool_execute=logs)], ["missing-return"]),
        ([SetsUp(), Hooks(after_tool_execute=logs_and_returns, before_run=logs)], []),
        ([AsyncInstructions()], ["wrong-kind-of-hook"]),
        ([PlainForRun()], ["wrong-kind-of-hook"]),
        ([CopiesForRun()], ["wrong-kind-of-hook"]),
        ([PassesOnForRun()], []),
        ([CombinedCapability([PrefixTools(Misspelled(), "p")])], ["misspelled-hook"]),
        ([Capability(instructions="Be brief."), Reraises()], []),
        ([Plain()], ["wrong-kind-of-hook"]),
        ([Forgetful()], ["missing-return"]),
        ([Needy()], ["impossible-order"]),
        ([Needy(), Guard(), Wrap(), Thinking(), Hooks(before_run=print), ProcessHistory(list)], []),
    ],
)
def test_lint(chain, expected):
    assert [finding.code for finding in lint_chain(chain)] == expected
    assert [finding.code for finding in lint_chain(traced(chain))] == expected


def test_misuse_is_named():
    with pytest.raises(TypeError, match="an instance of a pydantic-ai capability"):
        traced([Guard])


def test_traced_layers_merge_compare_copy_and_pickle_as_before(fake_model, send, advisor_traces):
    @dataclass
    class Rebuilt(Wrap):
        def for_agent(self, agent):
            return replace(self, calls=7)

    [layer] = traced([Wrap()])
    assert pickle.loads(pickle.dumps(layer)) == layer == Wrap()
    layers = traced([Thinking("low"), Thinking("high"), Rebuilt()])
    send(Agent(chat_model(fake_model.script("ok")), capabilities=layers))
    assert (advisor_traces[0].order, fake_model.prompts[0].options) == (
        ["Rebuilt"],
        {"thinking": "high"},
    )


@pytest.mark.parametrize(
    ("output_type", "scripted"), [([City, Verdict], {"name": "Oslo"}), (list[str], ["Oslo"])]
)
def test_scripted_json_finds_its_output_tool(fake_model, send, output_type, scripted):
    output = send(Agent(chat_model(fake_model.script(scripted)), output_type=output_type)).output
    assert output in (City(name="Oslo"), ["Oslo"])


def test_parity_plays_failures_and_blames_no_layer_for_what_happens_between_them():
    def with_a_validator():
        agent = agent_of(Wrap())
        agent.output_validator(lambda output: output.replace("secret", "***"))
        return agent

    assert_stream_parity(lambda: agent_of(Wrap(), replies=[failure()]), "Hi")
    with pytest.raises(AssertionError, match="(?s)part at no traced hook.*output validators"):
        assert_stream_parity(with_a_validator, "Hi")
    replies = reply("Looking.", tool_calls=tool_call("weather", city="Oslo")), "Rain."
    with pytest.raises(AssertionError, match="part at the framework"):
        assert_stream_parity(lambda: agent_of(Wrap(), replies=replies), "Hi")


def test_the_profile_and_token_count_are_the_fakes():
    model = chat_model(FakeChatModel(context_window=1000))
    limits = UsageLimits(input_tokens_limit=2, count_tokens_before_request=True)
    with pytest.raises(UsageLimitExceeded, match="input_tokens=3"):
        asyncio.run(Agent(model).run("Twelve bytes", usage_limits=limits))
    assert model.context_window == 1000


def test_hosted_tools_are_offered_without_their_credentials(fake_model):
    server = MCPServerTool(id="a", url="https://example.com", authorization_token="hunter2")
    layers = [WebSearch(), NativeTool(server)]
    asyncio.run(Agent(chat_model(fake_model.script("ok")), capabilities=layers).run("Hi"))
    search, hosted = fake_model.prompts[0].tools
    assert (search.name, hosted.name) == ("web_search", "mcp_server")
    assert hosted.parameters["authorization_token"] == "[redacted]"


def test_a_profile_says_which_tools_are_hosted(fake_model):
    model = chat_model(fake_model.script("ok"), profile={"supported_native_tools": frozenset()})
    asyncio.run(Agent(model, capabilities=[WebSearch(local=weather)]).run("Hi"))
    assert [tool.name for tool in fake_model.prompts[0].tools] == ["weather"]


def test_a_wait_that_is_too_long_is_not_retried(fake_model, send):
    fake_model.script(failure(429, code="busy", retry_after=50))
    with pytest.raises(ModelHTTPError) as caught:
        send(Agent(chat_model(fake_model), capabilities=[RetryOnModelErrors(max_delay=30)]))
    assert (caught.value.provider_error_code, caught.value.retry_after) == ("busy", 50)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_the_place_of_a_capability_that_is_made_for_each_run_is_explored(is_dynamic):
    ran = []

    class Redact(AbstractCapability):
        async def before_model_request(self, ctx, request):
            ran.append(type(self))
            return request

    class Log(Redact):
        pass

    class PerRun(AbstractCapability):
        async def for_run(self, ctx):
            return Log()

    def build():
        return [Redact(), DynamicCapability(lambda ctx: Log()) if is_dynamic else PerRun()]

    async def scenario(order):
        await Agent(chat_model(FakeChatModel("ok")), capabilities=order).run("Hi")
        assert ran[-2:] == [Redact, Log]

    found = explore_orders(build, scenario)
    assert (len(found.tried), bool(found)) == (2, False)
