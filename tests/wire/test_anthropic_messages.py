import anthropic
import httpx
import pytest
from pydantic import BaseModel

from pytest_advisors import (
    Media,
    Message,
    Opaque,
    Prompt,
    Reasoning,
    Tool,
    ToolCall,
    failure,
    reply,
    tool_call,
)

HI = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}
USE = {"type": "tool_use", "id": "t1", "name": "f", "input": {"a": 1}}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "2"}]}
TEXT = {"type": "text", "text": "So"}


def plain(claude):
    return claude.messages.create(**HI)


def streamed(claude):
    with claude.messages.stream(**HI) as stream:
        return stream.get_final_message()


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


@pytest.mark.parametrize("send", [plain, streamed])
def test_text_parallel_calls_and_usage(claude, fake_model, send):
    calls = [tool_call("f", city="北京 Oslo"), tool_call("g")]
    fake_model.script("Hello there", reply("Wait.", tool_calls=calls, usage=(9, 4)))
    text = send(claude)
    assert (text.content[0].text, text.stop_reason) == ("Hello there", "end_turn")
    asked = send(claude)
    assert (asked.content[0].text, asked.stop_reason) == ("Wait.", "tool_use")
    assert [(b.name, b.input) for b in asked.content[1:]] == [
        ("f", {"city": "北京 Oslo"}),
        ("g", {}),
    ]
    assert (asked.usage.input_tokens, asked.usage.output_tokens) == (9, 4)


def test_a_request_decodes_to_a_prompt(claude, fake_model):
    fake_model.script("ok")
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "aGk="},
    }
    note = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "n"}}
    thought = {"type": "thinking", "thinking": "Hm", "signature": "s"}
    claude.beta.messages.create(
        model="m",
        max_tokens=50,
        system="Be brief.",
        messages=[user(image, note), assistant(thought, TEXT), assistant(USE), user(RESULT, TEXT)],
        tools=[{"name": "f", "description": "Adds.", "input_schema": {"type": "object"}}],
    )
    media = [Media(mime_type="image/png", data=b"hi"), Media(mime_type="text/plain", data=b"n")]
    signed = [Reasoning("Hm"), Opaque("anthropic", {"signature": "s"})]
    assert fake_model.prompts == [
        Prompt(
            messages=[
                Message.system("Be brief."),
                Message.user("", media=media),
                Message(role="assistant", parts=[*signed, "So", ToolCall("t1", "f", {"a": 1})]),
                Message.tool("t1", "2"),
                Message.user("So"),
            ],
            tools=[Tool(name="f", description="Adds.", parameters={"type": "object"})],
            options={"max_tokens": 50},
        )
    ]


def test_structured_output(claude, fake_model):
    class City(BaseModel):
        name: str

    fake_model.script({"name": "Oslo"})
    assert claude.messages.parse(**HI, output_format=City).parsed_output == City(name="Oslo")


def test_counting_tokens_uses_no_reply_and_agrees_with_usage(claude, fake_model):
    fake_model.script("ok")
    counted = claude.messages.count_tokens(model="m", messages=HI["messages"])
    assert counted.input_tokens == plain(claude).usage.input_tokens > 0


def test_failures_have_the_providers_body(claude, fake_model):
    fake_model.script(*[failure(529, "Busy.")] * 3, reply("one two", fail_after=1))
    with pytest.raises(anthropic.APIStatusError) as caught:
        plain(claude)
    assert caught.value.body["error"] == {"type": "overloaded_error", "message": "Busy."}
    with pytest.raises((anthropic.APIConnectionError, httpx.RemoteProtocolError)):
        streamed(claude)


@pytest.mark.advisors(verify=False)
@pytest.mark.parametrize(
    ("messages", "fault"),
    [
        ([user(TEXT), assistant(USE), user(TEXT)], "has no result"),
        ([user(RESULT)], "no such call"),
        ([user(TEXT), assistant(USE), user(TEXT, RESULT)], "has no result"),
        ([user(TEXT | {"text": ""})], "empty text block"),
        ([user(TEXT), *[assistant(USE), user(RESULT)] * 2], "used twice"),
    ],
)
def test_an_invalid_conversation_gets_a_400(claude, fake_model, messages, fault):
    fake_model.default = "ok"
    with pytest.raises(anthropic.BadRequestError, match=fault):
        claude.messages.create(**HI | {"messages": messages})
    assert len(fake_model.prompts) == 1


def test_text_inside_search_results_and_documents_is_part_of_the_prompt(claude, fake_model):
    fake_model.script("ok")
    found = {"type": "search_result", "source": "s", "title": "t", "content": [TEXT]}
    document = {"type": "document", "source": {"type": "content", "content": "More"}}
    messages = [user(found, document), assistant(USE), user(RESULT | {"is_error": True})]
    claude.messages.create(**HI | {"messages": messages})
    question, _, result = fake_model.prompts[0].messages
    assert (question.text, result.metadata) == ("So\nMore", {"is_error": True})


@pytest.mark.parametrize("choice", [{"type": "any"}, {"type": "tool", "name": "City"}])
def test_a_forced_tool_call_is_made_from_scripted_json(claude, fake_model, choice):
    fake_model.script({"name": "Oslo"}, "Prose stays prose.")
    tools = [
        {"name": name, "input_schema": {"type": "object", "properties": {field: {}}}}
        for name, field in (("City", "name"), ("Error", "why"))
    ]
    [use], [text] = (
        claude.messages.create(**HI, tools=tools, tool_choice=choice).content for _ in "ab"
    )
    assert (use.name, use.input, text.type) == ("City", {"name": "Oslo"}, "text")


def test_a_call_with_no_arguments_streams_no_json(claude, fake_model):
    fake_model.script(reply(tool_calls=[tool_call("now"), tool_call("f", a=1)]))
    spelled = ["", ""]
    for event in claude.messages.create(**HI, stream=True):
        if event.type == "content_block_delta":
            spelled[event.index] += event.delta.partial_json
    assert spelled == ["", '{"a": 1}']
