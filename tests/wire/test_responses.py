import httpx
import openai
import pytest
from pydantic import BaseModel

from pytest_advisors import Media, Message, Opaque, ToolCall, reply, tool_call
from tests.support import lines


def plain(gpt, **arguments):
    return gpt.responses.create(model="m", **arguments)


def streamed(gpt, **arguments):
    with gpt.responses.stream(model="m", **arguments) as stream:
        return list(stream)[-1].response


def result(call_id, output="2"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


@pytest.mark.parametrize("send", [plain, streamed])
def test_a_tool_round_by_previous_response_id(gpt, fake_model, send):
    calls = [tool_call("f", city="北京 Oslo"), tool_call("g")]
    fake_model.script(reply("Wait a bit.", tool_calls=calls, usage=(9, 4)), "Done now.")
    first = send(gpt, input="Hi", instructions="First rules.")
    assert (first.output_text, first.usage.total_tokens) == ("Wait a bit.", 13)
    assert [(each.name, each.arguments) for each in first.output[1:]] == [
        ("f", '{"city": "北京 Oslo"}'),
        ("g", "{}"),
    ]
    results = [result(each.call_id) for each in first.output[1:]]
    second = send(gpt, input=results, previous_response_id=first.id, instructions="New rules.")
    assert second.output_text == "Done now."
    assert lines(fake_model.prompts[1].messages) == [
        "system: New rules.",
        "user: Hi",
        "assistant: Wait a bit.",
        "tool: 2",
        "tool: 2",
    ]


@pytest.mark.parametrize("by_reference", [False, True])
def test_items_that_are_sent_back_make_one_assistant_message(gpt, fake_model, by_reference):
    fake_model.script(reply("Wait.", tool_calls=tool_call("f", a=1)), "ok")
    output = plain(gpt, input="Hi").output
    if by_reference:
        output = [{"type": "item_reference", "id": item.id} for item in output]
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    image = {"type": "input_image", "image_url": "data:image/png;base64,aGk="}
    plain(gpt, input=[{"role": "user", "content": [image]}, thought, *output, result("call_1")])
    kept = Opaque("openai-responses", {"type": "reasoning", "id": "rs_1"})
    assert fake_model.prompts[1].messages == (
        Message.user("", media=[Media(mime_type="image/png", data=b"hi")]),
        Message(role="assistant", parts=[kept, "Wait.", ToolCall("call_1", "f", {"a": 1})]),
        Message.tool("call_1", "2"),
    )


@pytest.mark.parametrize("send", [plain, streamed])
def test_truncation_and_refusal(gpt, fake_model, send):
    fake_model.script(reply("Cut", finish_reason="length"), reply("No.", finish_reason="refusal"))
    assert send(gpt, input="Hi").incomplete_details.reason == "max_output_tokens"
    assert send(gpt, input="Hi").output[0].content[0].refusal == "No."


def test_structured_output_and_hosted_tools(gpt, fake_model):
    class City(BaseModel):
        name: str

    fake_model.script({"name": "Oslo"})
    answer = gpt.responses.parse(
        model="m", input="Hi", text_format=City, tools=[{"type": "web_search"}]
    )
    assert answer.output_parsed == City(name="Oslo")
    assert [tool.name for tool in fake_model.prompts[0].tools] == ["web_search"]


@pytest.mark.parametrize("after", [1, 2, 50])
def test_fail_after_drops_the_connection(gpt, fake_model, after):
    fake_model.script(reply("one two", fail_after=after))
    events = []
    with pytest.raises((openai.APIConnectionError, httpx.RemoteProtocolError)):
        events.extend(plain(gpt, input="Hi", stream=True))
    assert [each.delta for each in events if hasattr(each, "delta")] == ["one ", "two"][:after]


@pytest.mark.advisors(verify=False)
def test_invalid_conversations(gpt, fake_model):
    fake_model.default = tool_call("f")
    asked, unstored = plain(gpt, input="Hi"), plain(gpt, input="Hi", store=False)
    for arguments, fault in [
        ({"input": "And?", "previous_response_id": asked.id}, "has no result"),
        ({"input": [result("other")]}, "no such call"),
        ({"input": "Hi", "previous_response_id": unstored.id}, "no stored response"),
        ({"input": [{"content": "Hi"}]}, "needs a role"),
        (
            {"input": [result(asked.output[0].call_id)], "previous_response_id": asked.id}
            | {"conversation": "conv_1"},
            "both a conversation and a previous response",
        ),
    ]:
        with pytest.raises(openai.BadRequestError, match=fault):
            plain(gpt, **arguments)


def test_a_stored_prompt_needs_no_model_and_no_input(gpt, fake_model):
    fake_model.script("Hello.")
    stored = {"id": "pmpt_1", "variables": {"city": "Oslo"}}
    assert gpt.responses.create(prompt=stored).output_text == "Hello."
    assert fake_model.prompts[0].options == {"prompt": stored}
