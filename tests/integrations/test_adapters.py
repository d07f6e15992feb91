import asyncio
import json
import sys

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_advisors import (
    ChatClient,
    Media,
    Message,
    ModelError,
    Prompt,
    Tool,
    ToolCall,
    Usage,
    failure,
    reply,
    tool_call,
)
from pytest_advisors.integrations.anthropic import AnthropicChatModel
from pytest_advisors.integrations.openai import OpenAIChatModel
from pytest_advisors.strategies import awkward_text, conversations

ADAPTERS = [OpenAIChatModel, AnthropicChatModel]
TOOLS = [Tool(name=name, description="Finds {it}.") for name in ("lookup", "search")]


@pytest.fixture(params=ADAPTERS)
def adapter(request):
    return request.param


@pytest.fixture
def model(adapter, fake_llm_api, idle_url):
    return adapter("m", base_url=idle_url, max_retries=0, _strict_response_validation=True)


media = st.sampled_from(
    [{"mime_type": "image/png"}, {"mime_type": "application/pdf", "name": "a.pdf"}]
).flatmap(lambda kind: st.binary(min_size=1).map(lambda data: Media(**kind, data=data))) | st.just(
    Media(url="https://example.com/a.png")
)
replies = conversations(max_turns=1).map(lambda turn: turn[1])


@settings(max_examples=25)
@given(conversations(), awkward_text(), st.lists(media, max_size=2), replies)
def test_a_conversation_and_its_reply_come_through_unchanged(
    model, fake_model, each_mode, history, text, attachments, answer
):
    messages = [Message.system(text), *history, Message.user(text, media=attachments)]
    fake_model.script(reply(answer.text, tool_calls=answer.tool_calls, usage=(7, 3)))
    response = each_mode(ChatClient(model, options={"max_tokens": 99}), messages, tools=TOOLS)
    assert fake_model.prompts == [
        Prompt(messages=messages, tools=TOOLS, options={"max_tokens": 99})
    ]
    assert (response.message, response.usage) == (answer, Usage(7, 3))
    assert response.finish_reason == ("tool_calls" if answer.tool_calls else "stop")


@pytest.mark.parametrize("reason", ["length", "refusal"])
def test_finish_reasons(model, fake_model, each_mode, reason):
    fake_model.script(reply("No more", finish_reason=reason))
    response = each_mode(ChatClient(model), "Hi")
    assert (response.text, response.finish_reason) == ("No more", reason)


@pytest.mark.parametrize(
    ("scripted", "status"),
    [(failure(429, "Slow down."), 429), (reply("a b", fail_after=1), None), (TimeoutError(), None)],
)
def test_failures_are_model_errors(model, fake_model, each_mode, scripted, status):
    fake_model.script(scripted)
    with pytest.raises(
        ModelError, match="m failed: Slow down." if status else "m failed"
    ) as caught:
        each_mode(ChatClient(model), "Hi")
    assert caught.value.status == status


def test_options_add_up_and_none_takes_one_out(fake_llm_api, fake_model, idle_url):
    fake_model.default = "ok"
    options = {"temperature": 1, "seed": 7, "stream_options": None}
    model = OpenAIChatModel("m", options=options, base_url=idle_url)
    list(ChatClient(model).stream("Hi", options={"temperature": 0}))
    assert fake_model.prompts[0].options == {"temperature": 0, "seed": 7}
    assert "stream_options" not in fake_llm_api.requests[0].json()


def test_options_that_the_sdk_does_not_know_reach_the_server(model, fake_model, each_mode):
    options = {"max_tokens": 9, "temperature": 0, "min_p": 0.1}
    fake_model.script("ok")
    each_mode(ChatClient(model, options=options), "Hi")
    assert fake_model.prompts[0].options == options


def test_anthropic_gets_max_tokens_and_no_blank_message(fake_llm_api, fake_model, idle_url):
    fake_model.script("ok")
    sent = [Message.user("a"), Message.assistant(" "), Message.system("Late."), Message.user("b")]
    ChatClient(AnthropicChatModel("m", base_url=idle_url)).call(sent)
    expected = Prompt(messages=[sent[2], sent[0], sent[3]], options={"max_tokens": 4096})
    assert fake_model.prompts == [expected]


def test_each_event_loop_gets_a_client_that_can_be_closed(adapter, fake_llm_server, fake_model):
    async def ask():
        response = await client.acall("Hi")
        await client.model.aclose()
        return response.text

    fake_model.script("one", "two", "three")
    client = ChatClient(adapter("m", base_url=fake_llm_server.url))
    assert [client.call("Hi").text, asyncio.run(ask()), asyncio.run(ask())] == [
        "one",
        "two",
        "three",
    ]


def test_a_users_sync_client_serves_all_modes(fake_llm_api, fake_model, idle_url, each_mode):
    fake_model.script(tool_call("f", a=1))
    model = OpenAIChatModel("m", client=openai.OpenAI(base_url=idle_url))
    assert each_mode(ChatClient(model), "Hi").tool_calls == (ToolCall("call_1", "f", {"a": 1}),)


def test_misuse_is_named(fake_llm_api, fake_model, idle_url):
    fake_model.script("ok")
    own = openai.AsyncOpenAI(base_url=idle_url)
    client = ChatClient(OpenAIChatModel("m", client=own))
    assert asyncio.run(client.acall("Hi")).text == "ok"
    with pytest.raises(TypeError, match="need a sync SDK client"):
        client.call("Hi")
    with pytest.raises(TypeError, match="model's name first"):
        OpenAIChatModel(own)
    with pytest.raises(TypeError, match="Give timeout to the client"):
        OpenAIChatModel("m", client=own, timeout=3)


@pytest.fixture
def canned(idle_url):
    """A client on an adapter whose server always sends these events, or this body."""

    def canned(adapter, *events, **body):
        frames = "".join(f"event: {e.get('type', '')}\ndata: {json.dumps(e)}\n\n" for e in events)
        # Whichever HTTP library this release of the SDK uses.
        [base] = [k for k in adapter._sdk.DefaultHttpxClient.__mro__ if k.__name__ == "Client"]
        http = sys.modules[base.__module__.partition(".")[0]]
        transport = http.MockTransport(lambda _: http.Response(200, **body or {"text": frames}))
        http_client = http.Client(transport=transport)
        return ChatClient(adapter("m", base_url=idle_url, api_key="k", http_client=http_client))

    return canned


def drained(client):
    stream = client.stream("Hi")
    list(stream)
    return stream.response


def delta(finish_reason=None, **content):
    return {"choices": [{"index": 0, "delta": content, "finish_reason": finish_reason}]}


def piece(arguments, name=None, **place):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **place}])


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece("", "f", index=0, id="a"),
            piece("{", "g", index=1, id="b"),
            piece('{"x": 1}', index=0, id=""),
            piece("}", index=1),
        ],
        [piece('{"x"', "f", id="a"), piece(": 1}"), piece("{}", "g", id="b")],
    ],
    ids=["interleaved", "no index"],
)
def test_fragments_are_joined_by_index(canned, pieces):
    response = drained(canned(OpenAIChatModel, {"choices": []}, *pieces, delta("tool_calls")))
    assert response.tool_calls == (ToolCall("a", "f", {"x": 1}), ToolCall("b", "g"))
    assert response.usage is None


def test_anthropics_cached_tokens_count_and_its_thinking_is_no_text(canned):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "output_tokens": 1}
    deltas = [{"type": "thinking_delta", "thinking": "Hm"}, {"type": "text_delta", "text": "Hi"}]
    client = canned(
        AnthropicChatModel,
        {"type": "message_start", "message": {"usage": usage}},
        *({"type": "content_block_delta", "index": n, "delta": d} for n, d in enumerate(deltas)),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "stop_sequence"},
            "usage": {"output_tokens": 5},
        },
    )
    response = drained(client)
    assert (response.text, response.message.reasoning) == ("Hi", "Hm")
    assert (response.usage, response.finish_reason) == (Usage(21, 5, cached_tokens=20), "stop")


def test_a_stream_that_just_ends_or_carries_an_error_is_an_error(canned, adapter):
    with pytest.raises(ModelError, match="without a finish reason"):
        drained(canned(adapter, delta(content="Half")))
    with pytest.raises(ModelError, match="Overloaded") as caught:
        drained(canned(adapter, {"type": "error", "error": {"message": "Overloaded"}}))
    assert caught.value.status is None


@pytest.mark.parametrize("body", [{"html": "<p>Log in"}, {"json": {}}])
def test_something_that_is_no_reply_is_an_error(canned, adapter, body):
    with pytest.raises(ModelError, match="Is the base URL right"):
        canned(adapter, **body).call("Hi")
