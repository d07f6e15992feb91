import httpx
import ollama
import pytest

from pytest_advisors import FakeEmbedding, Media, Message, ToolCall, failure, reply, tool_call
from pytest_advisors.wire._recognition import is_for_a_provider

HI = [{"role": "user", "content": "Hi"}]


def test_reasoning_text_calls_and_usage_plain_and_streamed(llama, fake_model):
    call = tool_call("f", city="北京")
    fake_model.default = reply("Wait a bit.", reasoning="Hm, so.", tool_calls=call, usage=(9, 4))
    for events in ([llama.chat("m", HI)], list(llama.chat("m", HI, stream=True))):
        messages, last = [each.message for each in events], events[-1]
        assert "".join(each.thinking or "" for each in messages) == "Hm, so."
        assert "".join(each.content for each in messages) == "Wait a bit."
        [asked] = [call.function for each in messages for call in each.tool_calls or ()]
        assert (asked.name, asked.arguments) == ("f", {"city": "北京"})
        assert (last.done_reason, last.prompt_eval_count, last.eval_count) == ("stop", 9, 4)


def test_a_request_decodes_to_a_prompt(llama, fake_model):
    def f(city: str) -> str:
        """The weather."""

    fake_model.script("ok")
    calls = [{"function": {"name": name, "arguments": {}}} for name in "fg"]
    messages = [
        {"role": "user", "content": "Look", "images": [b"\xff"]},
        {"role": "assistant", "thinking": "Hm", "tool_calls": calls},
        {"role": "tool", "tool_name": "g", "content": "2"},
        {"role": "tool", "content": "1"},
    ]
    llama.chat("m", messages, tools=[f], options={"temperature": 0}, think=True)
    [prompt] = fake_model.prompts
    asked = [ToolCall("f-1", "f"), ToolCall("g-2", "g")]
    assert prompt.messages == (
        Message.user("Look", media=[Media(data=b"\xff")]),
        Message(role="assistant", reasoning="Hm", tool_calls=asked),
        Message.tool("g-2", "2"),
        Message.tool("f-1", "1"),
    )
    assert [(each.name, each.description) for each in prompt.tools] == [("f", "The weather.")]
    assert prompt.options == {"temperature": 0, "think": True}


def test_generate(llama, fake_model):
    fake_model.default = reply("one two", reasoning="Hm", finish_reason="length")
    whole = llama.generate("m", "Count", system="Be brief.")
    assert (whole.response, whole.thinking, whole.done_reason) == ("one two", "Hm", "length")
    assert "".join(each.response for each in llama.generate("m", "Count", stream=True)) == "one two"
    assert fake_model.prompts[0].messages == (Message.system("Be brief."), Message.user("Count"))


def test_embeddings_the_list_of_models_and_failures(llama, fake_model):
    assert llama.embed("e", ["a b", "c"], dimensions=8).embeddings == FakeEmbedding(8)(["a b", "c"])
    assert [llama.embeddings("e", "a b").embedding] == FakeEmbedding(768)(["a b"])
    assert [each.model for each in llama.list().models] == ["fake-model"]
    fake_model.script(failure(404, "No such model."))
    with pytest.raises(ollama.ResponseError) as caught:
        llama.chat("m", HI)
    assert (caught.value.status_code, caught.value.error) == (404, "No such model.")


@pytest.mark.parametrize(
    ("url", "more", "is_ollamas"),
    [
        ("http://localhost:11434/api/chat", {}, True),
        ("http://localhost:11434/api/pull", {}, True),
        ("http://localhost:8000/api/chat", {"options": {}}, True),
        ("http://localhost:8000/api/chat", {}, False),
    ],
)
def test_an_applications_own_chat_endpoint_is_not_taken_for_ollama(url, more, is_ollamas):
    unsent = httpx.Request("POST", url, json={"model": "m", "messages": HI, **more})
    assert is_for_a_provider(unsent) == is_ollamas


def test_openais_embeddings_under_a_base_url_that_ends_in_api(gpt, base_url):
    client = gpt.with_options(base_url=f"{base_url}/api")
    assert client.embeddings.create(model="e", input="a", encoding_format="float").data
