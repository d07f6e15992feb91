"""CI runs this file on an httpx-era openai release too."""

import asyncio
import struct
from base64 import b64decode

import openai
import pytest
from pydantic import BaseModel

from pytest_advisors import (
    FakeEmbedding,
    InvalidPrompt,
    Media,
    Message,
    Prompt,
    Tool,
    ToolCall,
    failure,
    reply,
    tool_call,
)

HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
CALL = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TWO_CALLS = reply(
    "Wait.", tool_calls=[tool_call("f", city="北京 Oslo"), tool_call("g")], usage=(9, 4)
)


def plain(gpt):
    return gpt.chat.completions.create(**HI)


def streamed(gpt):
    with gpt.chat.completions.stream(**HI, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion()


@pytest.mark.parametrize("send", [plain, streamed])
def test_text_parallel_calls_and_usage(gpt, fake_model, send):
    fake_model.script("Hello\r\n\u2028there", TWO_CALLS, reply("No.", finish_reason="refusal"))
    [text] = send(gpt).choices
    assert (text.message.content, text.finish_reason) == ("Hello\r\n\u2028there", "stop")
    completion = send(gpt)
    [asked] = completion.choices
    assert (asked.message.content, asked.finish_reason) == ("Wait.", "tool_calls")
    assert [(c.id, c.function.name, c.function.arguments) for c in asked.message.tool_calls] == [
        ("call_1", "f", '{"city": "北京 Oslo"}'),
        ("call_2", "g", "{}"),
    ]
    assert (completion.usage.prompt_tokens, completion.usage.total_tokens) == (9, 13)
    assert send(gpt).choices[0].message.refusal == "No."


def test_a_stream_has_usage_only_if_asked(gpt, fake_model):
    fake_model.script(reply(chunks=["a", "b"]))
    chunks = list(gpt.chat.completions.create(**HI, stream=True))
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["", "a", "b", None]
    assert not any(chunk.usage for chunk in chunks)


def test_a_request_decodes_to_a_prompt_and_stays_raw(gpt, wire, fake_model):
    fake_model.script("ok")
    images = [
        {"type": "image_url", "image_url": {"url": url}}
        for url in ("data:image/png;base64,aGk=", "https://example.com/a.png")
    ]
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Look"}, *images]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "2"},
    ]
    tools = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
    gpt.chat.completions.create(model="m", messages=messages, tools=tools, temperature=0)
    media = [Media(mime_type="image/png", data=b"hi"), Media(url="https://example.com/a.png")]
    assert fake_model.prompts == [
        Prompt(
            messages=[
                Message.system("Be brief."),
                Message.user("Look", media=media),
                Message.assistant(tool_calls=[ToolCall("c1", "f", {"a": 1})]),
                Message.tool("c1", "2"),
            ],
            tools=[Tool(name="f", parameters=SCHEMA)],
            options={"temperature": 0},
        )
    ]
    [raw] = wire.requests
    assert (raw.path, raw.json()["messages"]) == ("/v1/chat/completions", messages)
    assert raw.headers["authorization"] == "[redacted]"


def test_structured_output(gpt, fake_model):
    class City(BaseModel):
        name: str
        parts: list["City"] | None

    fake_model.script({"name": "Oslo", "parts": None})
    parsed = gpt.chat.completions.parse(**HI, response_format=City).choices[0].message.parsed
    assert parsed == City(name="Oslo", parts=None)


def test_the_async_client(base_url, fake_model):
    async def later(prompt):
        await asyncio.sleep(0)
        return "two words"

    async def main():
        async with openai.AsyncOpenAI(base_url=base_url) as client:
            whole = await client.chat.completions.create(**HI)
            stream = await client.chat.completions.create(**HI, stream=True)
            return whole.choices[0].message.content, [
                chunk.choices[0].delta.content async for chunk in stream
            ]

    fake_model.script("one", later)
    assert asyncio.run(main()) == ("one", ["", "two ", "words", None])


def test_azure_paths(base_url, fake_model):
    fake_model.script("ok")
    with openai.AzureOpenAI(azure_endpoint=base_url, api_version="2024-10-21") as client:
        assert plain(client).choices[0].message.content == "ok"


def test_a_stream_from_azure_starts_with_no_choice(base_url, gpt, fake_model):
    def empty_chunks(client):
        chunks = client.chat.completions.create(**HI, stream=True)
        return [number for number, chunk in enumerate(chunks) if not chunk.choices]

    fake_model.default = "ok"
    with openai.AzureOpenAI(azure_endpoint=base_url, api_version="2024-10-21") as azure:
        assert (empty_chunks(azure), empty_chunks(gpt)) == ([0], [])
        assert streamed(azure).choices[0].message.content == "ok"


@pytest.mark.parametrize(
    ("model", "is_named", "reason"),
    [("gpt-4o", True, "stop"), ("gpt-4o", False, "tool_calls"), ("llama", True, "tool_calls")],
)
def test_a_call_that_tool_choice_names_may_end_as_text_does(
    gpt, fake_model, model, is_named, reason
):
    fake_model.default = tool_call("f")
    tool = {"type": "function", "function": {"name": "f"}}
    asked = HI | {"model": model, "tools": [tool], "tool_choice": tool if is_named else "required"}
    *_, last = gpt.chat.completions.create(**asked, stream=True)
    whole = gpt.chat.completions.create(**asked).choices[0]
    assert (whole.finish_reason, last.choices[0].finish_reason) == (reason, reason)
    assert whole.message.tool_calls[0].function.name == "f"


def test_failures_have_the_providers_body_and_are_retried_without_waiting(
    gpt, fake_model, monkeypatch
):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    fake_model.script(failure(429), failure(503), "ok", failure(401, "Bad key."))
    assert plain(gpt).choices[0].message.content == "ok"
    assert waits == [0.001, 0.001]
    with pytest.raises(openai.AuthenticationError) as caught:
        plain(gpt)
    assert (caught.value.code, caught.value.body["message"]) == ("invalid_api_key", "Bad key.")


def test_fail_after_drops_the_connection(gpt, fake_model):
    fake_model.script(reply("one two three", fail_after=2), reply("x", fail_after=0))
    received = []
    with pytest.raises(Exception) as caught:  # noqa: PT012
        for chunk in gpt.chat.completions.create(**HI, stream=True):
            received.append(chunk.choices[0].delta.content)
    assert caught.typename in ("APIConnectionError", "RemoteProtocolError")
    assert received == ["", "one ", "two "]
    with pytest.raises(openai.APIConnectionError):
        plain(gpt.with_options(max_retries=0))


@pytest.mark.parametrize("wire", ["in process"], indirect=True)
def test_a_delay_past_the_timeout_times_out_at_once(gpt, fake_model, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    fake_model.script(*[reply("late", delay=31)] * 3, reply("in time", delay=29))
    with pytest.raises(openai.APITimeoutError):
        plain(gpt.with_options(timeout=30))
    assert waits == [0, 0]
    assert plain(gpt.with_options(timeout=30)).choices[0].message.content == "in time"


EMPTY = {"type": "object", "properties": {}, "additionalProperties": False}


def strict(schema):
    return {"tools": [{"type": "function", "function": {"name": "f", "strict": True, **schema}}]}


@pytest.mark.advisors(verify=False)
@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"messages": []}, "no messages"),
        ({"messages": [{"role": "tool", "tool_call_id": "x", "content": ""}]}, "no such call"),
        ({"messages": [{"role": "assistant", "tool_calls": [CALL]}]}, "has no result"),
        (
            {"messages": [{"role": "assistant", "content": "a", "tool_calls": []}]},
            "empty tool_calls",
        ),
        ({"tools": [{"type": "function", "function": {"name": "a b"}}]}, "tool name 'a b'"),
        (strict({"parameters": SCHEMA}), "additionalProperties: false"),
        (strict({"parameters": SCHEMA | {"additionalProperties": False}}), "'a' must be required"),
        (strict({"parameters": SCHEMA | {"type": ["object", "null"]}}), "additionalProperties"),
        (strict({"parameters": EMPTY | {"$defs": {"A": SCHEMA}}}), "additionalProperties"),
        *(
            (strict({"parameters": EMPTY | {"$defs": {"A": inner}}}), "additionalProperties")
            for inner in (
                *({key: [SCHEMA]} for key in ("anyOf", "oneOf", "allOf", "prefixItems")),
                {"properties": SCHEMA["properties"]},
            )
        ),
        (strict({"parameters": EMPTY | {"definitions": {"A": SCHEMA}}}), "additionalProperties"),
        (
            strict(
                {"parameters": SCHEMA | {"additionalProperties": False, "required": ["a", "b"]}}
            ),
            "requires 'b', which is none",
        ),
        ({"response_format": {"type": "json_object"}}, "no message has the word JSON"),
        ({"messages": [{"role": "user", "content": "word " * 200}]}, "context window is 100"),
    ],
)
def test_an_invalid_conversation_gets_a_400_and_is_a_violation(gpt, fake_model, changes, fault):
    fake_model.default, fake_model.context_window = "ok", 100
    with pytest.raises(openai.BadRequestError) as caught:
        gpt.chat.completions.create(**HI | changes)
    assert fault in caught.value.body["message"]
    assert (caught.value.code == "context_length_exceeded") == ("window" in fault)
    with pytest.raises(AssertionError, match=InvalidPrompt.__name__):
        fake_model.verify()


def test_embeddings(gpt, base_url):
    def embed(client, given, **options):
        answer = client.embeddings.create(model="e", input=given, **options)
        return [each.embedding for each in answer.data]

    [expected] = FakeEmbedding(8)(["red apple"])
    assert embed(gpt, ["red apple"], dimensions=8, encoding_format="float") == [expected]
    with openai.OpenAI(base_url=base_url) as lenient:
        assert embed(lenient, "red apple", dimensions=8) == [pytest.approx(expected)]
        [packed] = embed(lenient, "red apple", dimensions=8, encoding_format="base64")
        assert struct.unpack("<8f", b64decode(packed)) == pytest.approx(expected)
        assert [len(vector) for vector in embed(lenient, [[1, 2], [3]])] == [1536, 1536]
        assert len(embed(lenient, [1, 2, 3])) == 1


def test_route_sends_one_model_to_another_fake(gpt, wire, fake_model, fake_judge):
    wire.route("judge", fake_judge.script("verdict"))
    fake_model.script("answer")
    judged = gpt.chat.completions.create(**HI | {"model": "judge"})
    assert [each.choices[0].message.content for each in (judged, plain(gpt))] == [
        "verdict",
        "answer",
    ]
    with pytest.raises(TypeError, match="FakeChatModel"):
        wire.route("judge", "verdict")
