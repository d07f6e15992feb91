"""One script goes to a framework's own OpenAI model, over the wire, and to `chat_model`.

What the agent then does and gives must be the same.
"""

import asyncio
import ssl
from datetime import date

import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core import exceptions
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.runnables import ConfigurableField
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.capabilities.retry_on_model_errors import TRANSIENT_MODEL_ERRORS
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from pytest_advisors import (
    FakeChatModel,
    InvalidPrompt,
    ModelError,
    ToolCall,
    Usage,
    failure,
    reply,
    tool_call,
)
from pytest_advisors.integrations import langchain as langchain_bridge
from pytest_advisors.integrations import pydantic_ai as pydantic_ai_bridge

# An overflow of the fake's window is a violation too.
pytestmark = pytest.mark.advisors(verify=False)

OSLO = tool_call("weather", city="Oslo")
DETAILED = Usage(30, 20, cached_tokens=10, reasoning_tokens=5)
STATUSES = (400, 401, 402, 403, 404, 408, 409, 413, 422, 429, 500, 503, 529)
REPLIES = {
    "text": "Take a coat.",
    "empty": "",
    "no usage": reply("Hm.", usage=None),
    "token details": reply("Hm.", usage=DETAILED),
    "tool call": OSLO,
    "calls with a preamble": reply("Wait.", tool_calls=[OSLO, tool_call("weather", city="Rome")]),
    "unknown tool": tool_call("news"),
    "wrong arguments": tool_call("weather", town="Oslo"),
    "broken arguments": ToolCall("c", "weather", unparsed="{oops"),
    "no arguments": ToolCall("c", "weather", unparsed=""),
    "line break in arguments": ToolCall("c", "weather", unparsed='{"city": "Oslo,\nNorway"}'),
    "null for arguments": ToolCall("c", "weather", unparsed="null"),
    "list for arguments": ToolCall("c", "weather", unparsed='["Oslo"]'),
    "cut call": reply(
        tool_calls=ToolCall("c", "weather", unparsed='{"city": "Os'), finish_reason="length"
    ),
    "cut text": reply("Take a", finish_reason="length"),
    "filtered": reply("", finish_reason="content_filter"),
    "refusal": reply("I cannot.", finish_reason="refusal"),
    "reasoning": reply("Rain.", reasoning="It is autumn."),
    "reasoning before a call": reply(tool_calls=OSLO, reasoning="I must look."),
    **{str(status): failure(status) for status in STATUSES},
    "overflow": failure(400, "Too long.", code="context_length_exceeded"),
    "quota": failure(429, code="insufficient_quota"),
    "raised failure": ModelError("Down.", 503),
    "broken at once": reply("one two three", fail_after=0),
    "broken midway": reply("one two three", fail_after=2),
    "no connection": ConnectionError("Reset."),
    "timeout": TimeoutError("Slow."),
    "past the timeout": reply("Late.", delay=60),
    "past the window": None,
}
each_reply = pytest.mark.parametrize("kind", REPLIES)
each_way = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])

# Loading certificates is most of the cost of building a client.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}"


def scripted(kind):
    if REPLIES[kind] is None:
        return FakeChatModel(context_window=1)
    return FakeChatModel(REPLIES[kind], default="Done.")


def sent(fake):
    """OpenAI's protocols have no mark for a failed tool, and only one takes reasoning back."""
    return [[(m.role, m.text, m.tool_calls) for m in prompt.messages] for prompt in fake.prompts]


def classes_of(error, module):
    kinds = type(error).__mro__
    return {k.__name__ for k in kinds if k.__module__ == module and k.__name__ != "ModelError"}


@pytest.fixture
def chat_openai(fake_llm_api, idle_url):
    with openai.DefaultHttpxClient(verify=NO_CERTIFICATES) as client:

        def on(fake, **options):
            fake_llm_api.route("gpt", fake)
            return ChatOpenAI(
                model="gpt",
                base_url=f"{idle_url}/v1",
                max_retries=0,
                stream_usage=True,
                http_client=client,
                http_async_client=openai.DefaultAsyncHttpxClient(verify=NO_CERTIFICATES),
                **options,
            )

        yield on


def on_langchain(model, fake, stream):
    errors, messages, text = [], [], ""

    class Noting(ModelRetryMiddleware):
        def wrap_model_call(self, request, handler):
            def noted(request):
                try:
                    return handler(request.override(model_settings={"timeout": 30}))
                except Exception as error:
                    status = getattr(error, "status_code", None)
                    errors.append((classes_of(error, exceptions.__name__), status))
                    raise

            return super().wrap_model_call(request, noted)

    retries = Noting(max_retries=1, initial_delay=0, on_failure=lambda error: "Sorry.")
    agent = create_agent(model, [weather], middleware=[retries])
    modes = ["messages", "values"] if stream else ["values"]
    try:
        for mode, event in agent.stream({"messages": "Weather?"}, stream_mode=modes):
            if mode == "values":
                messages = event["messages"]
            elif isinstance(event[0], AIMessage):
                text += event[0].text
    except Exception:
        errors.append("raised")
    replies = [langchain_reply(each) for each in messages if isinstance(each, AIMessage)]
    return {"errors": errors, "replies": replies, "streamed": text, "sent": sent(fake)}


def langchain_reply(message):
    usage = message.usage_metadata or {}
    return {
        **{
            kind: "".join(b.get(kind, "") for b in message.content_blocks if b["type"] == kind)
            for kind in ("text", "reasoning", "refusal")
        },
        "calls": [(c["name"], c["args"]) for c in message.tool_calls],
        "invalid": [(c["name"], c["args"]) for c in message.invalid_tool_calls],
        "ending": message.response_metadata.get("normalized_finish_reason"),
        "tokens": [usage.get(f"{kind}_tokens") for kind in ("input", "output", "total")],
        "cached": usage.get("input_token_details", {}).get("cache_read", 0),
        "thought": usage.get("output_token_details", {}).get("reasoning", 0),
    }


@each_way
@each_reply
def test_langchain(chat_openai, kind, stream):
    real, bridged = scripted(kind), scripted(kind)
    # On Chat Completions, ChatOpenAI drops reasoning, and a refusal that is streamed.
    model = chat_openai(real, use_responses_api=kind.startswith(("reasoning", "refusal")))
    expected = on_langchain(model, real, stream)
    assert expected["sent"]
    assert on_langchain(langchain_bridge.chat_model(bridged), bridged, stream) == expected


class City(BaseModel):
    name: str


def test_langchain_refuses_structured_output_alike(chat_openai):
    fake = FakeChatModel(default=REPLIES["refusal"])
    for model in chat_openai(fake), langchain_bridge.chat_model(fake):
        with pytest.raises(exceptions.ModelRefusalError, match="I cannot"):
            model.with_structured_output(City).invoke("Where?")
        result = model.with_structured_output(City, include_raw=True).invoke("Where?")
        assert isinstance(result["parsing_error"], exceptions.ModelRefusalError)


def test_chat_openai_parses_a_structured_stream_from_responses(chat_openai):
    model = chat_openai(FakeChatModel({"name": "Oslo"}), use_responses_api=True)
    assert list(model.with_structured_output(City).stream("Where?")) == [City(name="Oslo")]


def structured(model, **settings):
    try:
        return model.with_structured_output(City, **settings).invoke("Where? Use JSON.")
    except (exceptions.ModelRefusalError, exceptions.ModelRateLimitError) as error:
        return getattr(error, "status_code", "refused")
    except (ValueError, openai.LengthFinishReasonError):
        return "no output"
    except openai.ContentFilterFinishReasonError:
        return "refused"


@pytest.mark.parametrize("method", [None, "json_mode", "function_calling", "json_shema"])
@pytest.mark.parametrize("kind", ["json", "wrong json", "text", "cut text", "filtered", "429"])
def test_langchain_gives_structured_output_alike(chat_openai, kind, method):
    scripted = {"json": {"name": "Oslo"}, "wrong json": {"town": "Oslo"}, **REPLIES}[kind]
    fake, settings = FakeChatModel(default=scripted), {"method": method} if method else {}
    expected = structured(chat_openai(fake), **settings)
    assert structured(langchain_bridge.chat_model(fake), **settings) == expected


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (RemoveMessage("1"), "is a RemoveMessage"),
        (HumanMessage([{"type": "text", "content": "Hi"}]), "a text block with no 'text'"),
        (
            AIMessage("", tool_calls=[{"id": "c", "name": "f", "args": {"day": date.max}}]),
            "the arguments for f are no JSON",
        ),
    ],
)
def test_a_message_that_cannot_be_sent_fails_alike(chat_openai, message, why):
    messages = [message, *[ToolMessage("ok", tool_call_id="c")] * (message.type == "ai")]
    with pytest.raises((TypeError, exceptions.ModelInvalidRequestError)):
        chat_openai(FakeChatModel("Done.")).invoke(messages)
    with pytest.raises(exceptions.ModelInvalidRequestError, match=why):
        langchain_bridge.chat_model(FakeChatModel("Done.")).invoke(messages)


def named_tool(name):
    return {"tools": [{"type": "function", "function": {"name": name}}]}


def assert_rejected(fake, why):
    with pytest.raises(AssertionError, match=why):
        fake.verify()


RENAMED_TOOL = {
    "tools": [convert_to_openai_tool(weather)],
    "tool_choice": {"type": "function", "function": {"name": "forecast"}},
}


@pytest.mark.parametrize("way", ["invoke", "stream"])
@pytest.mark.parametrize(
    ("messages", "settings", "why"),
    [
        ([], {}, "no messages"),
        ("Hi", named_tool("order status"), "tool name 'order status'"),
        ("Hi", RENAMED_TOOL, "names 'forecast', which is not among"),
        ("Hi", {"temperature": 7}, "from 0 to 2"),
        ("Hi", {"top_p": 2}, "from 0 to 1"),
        ([ToolMessage("Rain", tool_call_id="c")], {}, "no such call"),
    ],
)
def test_langchain_is_rejected_alike(chat_openai, way, messages, settings, why):
    for model_on in chat_openai, langchain_bridge.chat_model:
        fake = FakeChatModel(default="Done.")
        with pytest.raises(exceptions.ModelInvalidRequestError, match=why) as caught:
            list(getattr(model_on(fake), way)(messages, **settings))
        assert caught.value.status_code == 400
        assert_rejected(fake, why)


def test_a_rejection_that_ends_the_test_is_not_also_told_of_as_caught():
    fake = FakeChatModel()
    with pytest.raises(exceptions.ModelInvalidRequestError) as caught:
        langchain_bridge.chat_model(fake).invoke([])
    assert fake._problems(caught.value) == []


@pytest.mark.parametrize(
    "settings",
    [
        named_tool("orders.status"),
        named_tool("1" * 128),
        {"tools": [{"google_search": {}}]},
        {"response_format": {"type": "json_object"}},
    ],
)
def test_the_bridge_takes_what_only_some_providers_do(settings):
    model = langchain_bridge.chat_model(FakeChatModel("Done."))
    assert model.invoke("Hi", **settings).text == "Done."


def test_langchain_sends_a_speakers_name_alike(chat_openai):
    call = {"id": "c", "name": "weather", "args": {}}
    messages = [
        SystemMessage("Be brief.", name="rules"),
        HumanMessage("Weather?", name="asker"),
        AIMessage("Wait.", name="agent", tool_calls=[call]),
        ToolMessage("Rain", name="weather", tool_call_id="c"),
        HumanMessage("Thanks.", additional_kwargs={"name": "other"}),
    ]
    real, bridged = FakeChatModel("Done."), FakeChatModel("Done.")
    chat_openai(real).invoke(messages)
    langchain_bridge.chat_model(bridged).invoke(messages)
    assert bridged.prompts[0].messages == real.prompts[0].messages


async def on_pydantic_ai(model, fake, stream):
    errors, events, output = [], [], None

    def is_retried(error: Exception) -> bool:
        wait = getattr(error, "retry_after", None)
        kinds = {k for k in classes_of(error, "pydantic_ai.exceptions") if k[0] != "_"}
        body = getattr(error, "body", None) if not fake.context_window else None
        errors.append((kinds, getattr(error, "status_code", None), wait, body))
        return isinstance(error, TRANSIENT_MODEL_ERRORS)

    async def note(ctx, stream):
        events.extend([type(event).__name__ async for event in stream])

    retries = RetryOnModelErrors(retry_on=is_retried, initial_delay=0)
    agent = pydantic_ai.Agent(
        model, tools=[weather], capabilities=[retries], model_settings={"timeout": 30}
    )
    with pydantic_ai.capture_run_messages() as messages:
        try:
            result = await agent.run("Weather?", event_stream_handler=note if stream else None)
            output = result.output
        except pydantic_ai.AgentRunError as error:
            output = classes_of(error, "pydantic_ai.exceptions")
    replies = [pydantic_ai_reply(each) for each in messages if each.kind == "response"]
    return {
        "errors": errors,
        "output": output,
        "replies": replies,
        "events": [each for each in events if each != "PartDeltaEvent"],
        "sent": sent(fake),
    }


def pydantic_ai_reply(response):
    usage = response.usage
    return {
        "text": response.text or "",
        "thinking": response.thinking,
        "refusal": (response.provider_details or {}).get("refusal"),
        "calls": [(call.tool_name, call.args) for call in response.tool_calls],
        "ending": response.finish_reason,
        "tokens": (usage.input_tokens, usage.output_tokens, usage.unmeasured_requests),
        "details": (usage.cache_read_tokens, usage.output_reasoning_tokens),
    }


@pytest.fixture
def over_the_wire(fake_llm_api, idle_url):
    async def run(scenario, fake, stream):
        fake_llm_api.route("gpt", fake)
        http_client = openai.DefaultAsyncHttpxClient(verify=NO_CERTIFICATES)
        async with openai.AsyncOpenAI(base_url=f"{idle_url}/v1", http_client=http_client) as client:
            model = OpenAIChatModel("gpt", provider=OpenAIProvider(openai_client=client))
            return await scenario(model, fake, stream)

    return run


@each_way
@each_reply
def test_pydantic_ai(over_the_wire, kind, stream):
    real, bridged = scripted(kind), scripted(kind)
    expected = asyncio.run(over_the_wire(on_pydantic_ai, real, stream))
    assert expected["sent"]
    model = pydantic_ai_bridge.chat_model(bridged)
    assert asyncio.run(on_pydantic_ai(model, bridged, stream)) == expected


def news() -> str:
    return "None"


@each_way
@pytest.mark.parametrize(
    ("choice", "first", "outcome"),
    [
        (pydantic_ai.ToolOrOutput(["weather"]), OSLO, 0),
        (pydantic_ai.ToolOrOutput(["news"]), OSLO, 1),
        (pydantic_ai.ToolOrOutput([]), OSLO, 1),
        (pydantic_ai.ToolOrOutput(["wether"]), OSLO, "Invalid tool names"),
        (["weather"], OSLO, 0),
        (["news"], OSLO, 1),
        (["news"], "No call.", 1),
        (["news", "weather"], "No call.", 1),
        ("required", OSLO, 0),
    ],
)
def test_pydantic_ai_holds_a_tool_choice_to_its_names(
    over_the_wire, choice, first, outcome, stream
):
    async def warnings_or_error(model, fake, stream):
        def settings(context):
            return {"tool_choice": choice} if context.run_step == 1 else {}

        async def read(context, events):
            async for _ in events:
                pass

        agent = pydantic_ai.Agent(model, tools=[weather, news], model_settings=settings)
        try:
            await agent.run("Hi", event_stream_handler=read if stream else None)
        except pydantic_ai.UserError as error:
            return str(error).partition(" in ")[0]
        return len(list(fake._weaknesses()))

    real, bridged = (FakeChatModel(first, default="Done.") for _ in range(2))
    assert asyncio.run(over_the_wire(warnings_or_error, real, stream)) == outcome
    model = pydantic_ai_bridge.chat_model(bridged)
    assert asyncio.run(warnings_or_error(model, bridged, stream)) == outcome


def test_pydantic_ai_may_give_its_output_with_no_tool_allowed():
    fake = FakeChatModel(tool_call("final_result", response=3))
    model, settings = pydantic_ai_bridge.chat_model(fake), {"tool_choice": "none"}
    agent = pydantic_ai.Agent(model, tools=[weather], output_type=int, model_settings=settings)
    assert asyncio.run(agent.run("Hi")).output == 3
    assert list(fake._weaknesses()) == []


@each_way
@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"tools": [pydantic_ai.Tool(weather, name="the weather")]}, "tool name"),
        ({"model_settings": {"temperature": 7}}, "from 0 to 2"),
    ],
)
def test_pydantic_ai_is_rejected_alike(over_the_wire, stream, options, why):
    async def read(ctx, events):
        async for _ in events:
            pass

    async def rejection(model, fake, stream):
        agent = pydantic_ai.Agent(model, **options)
        with pytest.raises(pydantic_ai.ModelHTTPError, match=why) as caught:
            await agent.run("Hi", event_stream_handler=read if stream else None)
        assert_rejected(fake, why)
        return classes_of(caught.value, "pydantic_ai.exceptions"), caught.value.status_code

    real, bridged = FakeChatModel(default="Done."), FakeChatModel(default="Done.")
    expected = asyncio.run(over_the_wire(rejection, real, stream))
    assert (
        asyncio.run(rejection(pydantic_ai_bridge.chat_model(bridged), bridged, stream)) == expected
    )


def test_a_timeout_may_be_an_object(fake_model):
    model = pydantic_ai_bridge.chat_model(fake_model.script(reply("Late.", delay=30)))
    agent = pydantic_ai.Agent(model, model_settings={"timeout": openai.Timeout(5)})
    with pytest.raises(pydantic_ai.exceptions.ModelTimeoutError):
        asyncio.run(agent.run("Hi"))


@pytest.mark.parametrize(
    "changed",
    [
        lambda model: model.model_copy(update={"temperature": 1.5}),
        lambda model: model.configurable_fields(temperature=ConfigurableField("heat")).with_config(
            configurable={"heat": 1.5}
        ),
    ],
)
def test_a_setting_that_is_changed_on_the_model_is_sent(chat_openai, changed):
    for on in (chat_openai, langchain_bridge.chat_model):
        changed(on(fake := FakeChatModel("ok"))).invoke("Hi")
        assert fake.prompts[0].options["temperature"] == 1.5


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        (pydantic_ai.TextPart("Hi"), pydantic_ai.TextPart("Hello")),
        (pydantic_ai.UserPromptPart("Hi"), pydantic_ai.UserPromptPart("Hello")),
        (pydantic_ai.UserPromptPart("Hi"), pydantic_ai.TextPart(None)),
    ],
)
def test_a_part_that_the_real_model_cannot_send_is_rejected(over_the_wire, asked, answered):
    async def scenario(model, fake, stream):
        history = [pydantic_ai.ModelRequest([asked]), pydantic_ai.ModelResponse([answered])]
        await pydantic_ai.Agent(model).run("Who am I?", message_history=history)

    with pytest.raises((AssertionError, TypeError), match=r"unreachable|NoneType"):
        asyncio.run(over_the_wire(scenario, FakeChatModel("ok"), False))
    with pytest.raises(InvalidPrompt, match=r"message \d (is|has) a"):
        asyncio.run(scenario(pydantic_ai_bridge.chat_model(FakeChatModel("ok")), None, False))


def test_a_late_reply_is_not_python_s_own_timeout(chat_openai):
    late = reply("Late.", delay=60)
    for on in (chat_openai, langchain_bridge.chat_model):
        with pytest.raises(exceptions.ModelTimeoutError) as caught:
            on(FakeChatModel(late)).invoke("Hi", timeout=5)
        assert not isinstance(caught.value, TimeoutError)
    model = pydantic_ai_bridge.chat_model(FakeChatModel(late))
    with pytest.raises(pydantic_ai.exceptions.ModelTimeoutError) as caught:
        asyncio.run(pydantic_ai.Agent(model, model_settings={"timeout": 5}).run("Hi"))
    assert not isinstance(caught.value, TimeoutError)
