import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_advisors import (
    ChatClient,
    Media,
    Message,
    ModelError,
    Opaque,
    Prompt,
    Reasoning,
    Tool,
    ToolCall,
    ToolCallingAdvisor,
    ToolError,
    Usage,
    failure,
    reply,
    tool_call,
)
from pytest_advisors.integrations.anthropic import AnthropicChatModel
from pytest_advisors.integrations.openai import OpenAIChatModel
from pytest_advisors.strategies import awkward_text, conversations
from tests.wire.conftest import NO_CERTIFICATES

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


def test_reasoning_and_token_details_last_through_a_tool_round(model, fake_model, each_mode):
    def lookup() -> str:
        """Finds it."""
        raise ToolError("Closed.")

    usage = Usage(20, 9, cached_tokens=5, reasoning_tokens=4)
    asks = reply(reasoning="Look it up.", tool_calls=tool_call("lookup"), usage=usage)
    fake_model.script(asks, reply("No luck.", reasoning="Say so.", usage=usage))
    options = {"thinking": {"type": "enabled", "budget_tokens": 5000}}
    client = ChatClient(model, [ToolCallingAdvisor()], tools=[lookup], options=options)
    response = each_mode(client, "Hi")
    assert (response.message.reasoning, response.usage) == ("Say so.", usage + usage)
    _, asked, result = fake_model.prompts[1].messages
    assert asked.reasoning == "Look it up."
    assert result.is_error == isinstance(model, AnthropicChatModel)


def test_an_error_has_its_code_and_wait(model, fake_model, each_mode):
    overflow = failure(400, code="context_length_exceeded")
    fake_model.script(failure(429, code="quota", retry_after=7), overflow)
    for expected in [(429, "quota", 7), (400, "context_length_exceeded", None)]:
        with pytest.raises(ModelError) as caught:
            each_mode(ChatClient(model), "Hi")
        assert (caught.value.status, caught.value.code, caught.value.retry_after) == expected


@pytest.fixture
def sent(fake_llm_api, fake_model, idle_url):
    """The body that an adapter sends for these messages."""

    def sent(adapter, *messages, tools=(), **options):
        fake_model.default = "ok"
        prompt = Prompt(messages=messages, tools=tools, options=options)
        http_client = adapter._sdk.DefaultHttpxClient(verify=NO_CERTIFICATES)
        adapter("m", base_url=idle_url, http_client=http_client).call(prompt)
        return fake_llm_api.requests[-1].json()

    return sent


NOTES = Media(mime_type="text/markdown", data="né".encode(), name="Notes")
PDF_URL, VOICE = "https://example.com/a.pdf", Media(mime_type="audio/x-wav", data=b"hi")


@pytest.mark.parametrize(
    ("adapter", "media", "block"),
    [
        (OpenAIChatModel, NOTES, {"type": "text", "text": "Notes:\nné"}),
        (OpenAIChatModel, VOICE, {"input_audio": {"data": "aGk=", "format": "wav"}}),
        (OpenAIChatModel, Media(url="file-1"), {"file": {"file_id": "file-1"}}),
        (
            OpenAIChatModel,
            Media(url="data:application/pdf;base64,aGk="),
            {"file": {"filename": "file.pdf", "file_data": "data:application/pdf;base64,aGk="}},
        ),
        (
            AnthropicChatModel,
            NOTES,
            {
                "title": "Notes",
                "source": {"type": "text", "media_type": "text/plain", "data": "né"},
            },
        ),
        (
            AnthropicChatModel,
            Media(url=PDF_URL),
            {"type": "document", "source": {"type": "url", "url": PDF_URL}},
        ),
        (
            AnthropicChatModel,
            Media(url="file_1"),
            {"source": {"type": "file", "file_id": "file_1"}},
        ),
        (
            AnthropicChatModel,
            Media(url="data:image/jpg;base64,aGk="),
            {"source": {"type": "base64", "media_type": "image/jpeg", "data": "aGk="}},
        ),
    ],
)
def test_each_attachment_goes_in_the_apis_own_form(sent, adapter, media, block):
    [message] = sent(adapter, Message.user("Read", media=[media]))["messages"]
    assert message["content"][1].items() >= block.items()


@pytest.mark.parametrize(
    ("adapter", "message", "words"),
    [
        (OpenAIChatModel, Message.user("a", media=[Media(url=PDF_URL)]), "only images by URL"),
        (AnthropicChatModel, Message.user("a", media=[VOICE]), "no audio/x-wav attachment"),
        (AnthropicChatModel, Message.user(" \n"), "The question is blank"),
    ],
)
def test_what_the_api_cannot_take_is_not_sent(sent, fake_model, adapter, message, words):
    with pytest.raises(ModelError, match=words) as caught:
        sent(adapter, Message.user("Hi"), Message.assistant("Hello."), message)
    assert (caught.value.status, fake_model.prompts) == (400, [])


def test_a_results_image_reaches_the_model(sent, fake_model, adapter):
    image = Media(mime_type="image/png", data=b"hi")
    results = [
        Message.tool("a", "1").model_copy(update={"media": (image,)}),
        Message.tool("b", "2"),
    ]
    asked = Message.assistant("", [ToolCall("a", "f"), ToolCall("b", "f")])
    sent(adapter, Message.user("Hi"), asked, *results)
    assert [m for each in fake_model.prompts[0].messages for m in each.media] == [image]


def test_hosted_tools_go_beside_the_prompts(sent, adapter):
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    body = adapter("m", options={"tools": [hosted]})._arguments(Prompt(tools=TOOLS))
    assert (len(body["tools"]), body["tools"][-1]) == (3, hosted)
    assert "tool_choice" not in sent(adapter, Message.user("Hi"), tool_choice="auto")


def test_one_providers_reasoning_goes_to_no_other(sent, adapter):
    parts = [Reasoning("A secret"), Opaque("gemini", {"thoughtSignature": "s"}), "So"]
    body = sent(
        adapter, Message.user("a"), Message(role="assistant", parts=parts), Message.user("b")
    )
    assert "secret" not in json.dumps(body)


def test_mistrals_content_lists_are_read_and_sent_back(canned, sent):
    content = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
        {"type": "text", "text": "So"},
    ]
    whole = {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}
    message = canned(OpenAIChatModel, json=whole).call("Hi").message
    assert (message.reasoning, message.text) == ("Hm", "So")
    assert drained(canned(OpenAIChatModel, delta("stop", content=content))).message == message
    assert sent(OpenAIChatModel, message, Message.user("And?"))["messages"][0]["content"] == content


def test_a_finished_stream_needs_no_finish_reason(canned, each_stream):
    frames = f"data: {json.dumps(delta(content='All'))}\n\ndata: [DONE]\n\n"
    response = each_stream(canned(OpenAIChatModel, text=frames), "Hi")
    assert (response.text, response.finish_reason) == ("All", "stop")


@pytest.mark.parametrize(
    ("adapter", "kind", "status"),
    [(OpenAIChatModel, "server_error", 500), (AnthropicChatModel, "overloaded_error", 529)],
)
def test_an_error_inside_a_stream_has_its_status(canned, adapter, kind, status):
    with pytest.raises(ModelError, match="m failed: Busy.") as caught:
        drained(canned(adapter, {"type": "error", "error": {"type": kind, "message": "Busy."}}))
    assert caught.value.status == status


def test_the_last_value_of_a_count_holds_even_if_it_is_zero(canned):
    first = {"input_tokens": 9, "cache_read_input_tokens": 20, "output_tokens": 1}
    last = {"input_tokens": None, "cache_read_input_tokens": 0, "output_tokens": 5}
    client = canned(
        AnthropicChatModel,
        {"type": "message_start", "message": {"usage": first}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last},
    )
    assert drained(client).usage == Usage(9, 5)


def test_loops_in_turn_and_at_once_need_no_closing(adapter, fake_llm_server, fake_model):
    fake_model.default = "ok"
    client = ChatClient(adapter("m", base_url=fake_llm_server.url, max_retries=0))
    with ThreadPoolExecutor(2) as threads:
        answers = threads.map(lambda _: asyncio.run(client.acall("Hi")).text, range(4))
    assert list(answers) == ["ok"] * 4
    assert not client.model._by_loop


def test_a_users_async_client_on_a_closed_loop_is_named(idle_url):
    def closed(request):
        raise RuntimeError("Event loop is closed")

    http_client = httpx.AsyncClient(transport=httpx.MockTransport(closed))
    model = OpenAIChatModel(
        "m", base_url=idle_url, api_key="k", max_retries=0, http_client=http_client
    )
    with pytest.raises(ModelError, match="belong to an event loop that has closed"):
        asyncio.run(ChatClient(model).acall("Hi"))
