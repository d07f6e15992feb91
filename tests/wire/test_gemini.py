import asyncio
from contextlib import nullcontext

import pytest
from google.genai import errors, types

from pytest_advisors import (
    FakeEmbedding,
    Media,
    Message,
    Tool,
    ToolCall,
    Usage,
    failure,
    reply,
    tool_call,
)

USAGE = Usage(20, 9, cached_tokens=5, reasoning_tokens=4)
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"function_declarations": [{"name": "f", "parameters_json_schema": SCHEMA}]}]
in_process = pytest.mark.parametrize("wire", ["in process"], indirect=True)


def ask(gemini, contents="Hi", model="gemini-3-pro", **config):
    return gemini.models.generate_content(model=model, contents=contents, config=config)


def result(*responses):
    parts = [{"function_response": {"name": "f", "response": each}} for each in responses]
    return types.Content(role="user", parts=parts)


def test_reasoning_text_calls_and_usage_plain_and_streamed(gemini, fake_model):
    calls = [tool_call("f", city="北京"), tool_call("g")]
    fake_model.default = reply(
        "Wait a bit.", reasoning="Look it up.", tool_calls=calls, usage=USAGE
    )
    streamed = list(gemini.models.generate_content_stream(model="m", contents="Hi"))
    assert len(streamed) > 6
    for events in ([ask(gemini)], streamed):
        parts = [part for each in events for part in each.candidates[0].content.parts]
        assert "".join(part.text for part in parts if part.thought) == "Look it up."
        assert "".join(part.text or "" for part in parts if not part.thought) == "Wait a bit."
        assert [
            (part.function_call.name, part.function_call.args, bool(part.thought_signature))
            for part in parts
            if part.function_call
        ] == [("f", {"city": "北京"}, True), ("g", {}, False)]
        assert events[-1].candidates[0].finish_reason == types.FinishReason.STOP
        assert events[-1].usage_metadata.model_dump(exclude_none=True) == {
            "prompt_token_count": 20,
            "cached_content_token_count": 5,
            "candidates_token_count": 5,
            "thoughts_token_count": 4,
            "total_token_count": 29,
        }


@pytest.mark.filterwarnings("ignore:Inheritance class AiohttpClientSession")
def test_the_async_client(gemini, fake_model):
    async def main():
        async with gemini.aio as client:
            whole = await client.models.generate_content(model="m", contents="Hi")
            stream = await client.models.generate_content_stream(model="m", contents="Hi")
            return whole.text, "".join([each.text async for each in stream])

    fake_model.script("one", "two words")
    assert asyncio.run(main()) == ("one", "two words")


@in_process
def test_a_request_decodes_to_a_prompt(gemini, fake_model):
    fake_model.script("ok")
    image = types.Part.from_bytes(data=b"\xff\xfe\xfd", mime_type="image/png")
    file = types.Part.from_uri(file_uri="gs://b/a.pdf", mime_type="application/pdf")
    calls = [{"function_call": {"name": "f", "args": {"city": city}}} for city in "AB"]
    contents = [
        types.Content(role="user", parts=[image, {"text": "Look"}, file]),
        types.Content(role="model", parts=calls),
        result({"error": "Closed"}, {"degrees": 2}),
    ]
    tools = [*TOOLS, {"google_search": {}}]
    ask(gemini, contents, "m", system_instruction="Be brief.", tools=tools, temperature=0)
    [prompt] = fake_model.prompts
    attached = Media(mime_type="application/pdf", url="gs://b/a.pdf")
    assert prompt.messages == (
        Message.system("Be brief."),
        Message(
            role="user",
            parts=[Media(mime_type="image/png", data=b"\xff\xfe\xfd"), "Look", attached],
        ),
        Message.assistant(
            "", [ToolCall("f-1", "f", {"city": "A"}), ToolCall("f-2", "f", {"city": "B"})]
        ),
        Message.tool("f-1", '{"error": "Closed"}', is_error=True),
        Message.tool("f-2", '{"degrees": 2}'),
    )
    assert set(prompt.tools) == {
        Tool(name="f", parameters=SCHEMA),
        Tool(name="googleSearch", parameters={}),
    }
    assert prompt.options == {"temperature": 0}


@in_process
def test_the_sdks_own_tool_loop_and_an_image_in_the_reply(gemini, fake_model):
    def weather(city: str) -> str:
        """The weather."""
        return f"Rain in {city}"

    picture = Media(mime_type="image/png", data=b"\xff")
    fake_model.script(tool_call("weather", city="Oslo"), Message(role="assistant", media=[picture]))
    chat = gemini.chats.create(model="gemini-3-pro", config={"tools": [weather]})
    assert chat.send_message("Oslo?").parts[0].inline_data.data == b"\xff"
    assert "Rain in Oslo" in fake_model.prompts[1].messages[-1].text


@in_process
def test_a_forced_call_is_made_from_scripted_json(gemini, fake_model):
    fake_model.script({"city": "Oslo"})
    forced = {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["f"]}}
    [call] = ask(gemini, tools=TOOLS, tool_config=forced).function_calls
    assert (call.name, call.args) == ("f", {"city": "Oslo"})


@in_process
@pytest.mark.advisors(verify=False)
def test_a_signature_must_come_back_as_it_went(gemini, fake_model):
    fake_model.script(tool_call("f"), "Done.", "Done.")
    asked = ask(gemini).candidates[0].content
    history = ["Hi", asked, result({})]
    assert ask(gemini, history).text == "Done."
    asked.parts[0].thought_signature = asked.parts[0].thought_signature[:-3]
    with pytest.raises(errors.ClientError, match="Corrupted thought signature"):
        ask(gemini, history)
    asked.parts[0].thought_signature = None
    with pytest.raises(errors.ClientError, match="missing a thought_signature"):
        ask(gemini, history)
    assert ask(gemini, history, "gemini-2.5-pro").text == "Done."


def test_failures_have_googles_body(gemini, fake_model):
    fake_model.script(
        failure(429, "Slow.", retry_after=7), failure(400, code="context_length_exceeded")
    )
    with pytest.raises(errors.ClientError) as caught:
        ask(gemini)
    error = caught.value
    assert (error.code, error.status, error.message) == (429, "RESOURCE_EXHAUSTED", "Slow.")
    assert error.details["error"]["details"][0]["retryDelay"] == "7s"
    with pytest.raises(errors.ClientError, match="exceeds the maximum number of tokens allowed"):
        ask(gemini)


def test_counting_and_embedding_need_no_script(gemini):
    assert gemini.models.count_tokens(model="m", contents="twelve bytes").total_tokens == 3
    texts, config = ["red apple", "pear"], {"output_dimensionality": 8}
    for model in ("gemini-embedding-001", "text-embedding-005"):
        found = gemini.models.embed_content(model=model, contents=texts, config=config)
        assert [each.values for each in found.embeddings] == FakeEmbedding(8)(texts)


@pytest.mark.parametrize(
    ("reason", "text"), [("content_filter", None), ("length", None), (None, "")]
)
def test_a_reply_that_is_stopped_before_it_begins_has_no_text(gemini, fake_model, reason, text):
    fake_model.default = reply("", finish_reason=reason)
    (event,) = gemini.models.generate_content_stream(model="m", contents="Hi")
    assert (ask(gemini).text, event.text) == (text, text)


def test_only_vertex_counts_a_stream_s_prompt_just_once(gemini, fake_model):
    fake_model.script(reply("a b", usage=(10, 2)))
    counts = (
        e.usage_metadata for e in gemini.models.generate_content_stream(model="m", contents="Hi")
    )
    totals = [each.total_token_count for each in counts if each]
    assert totals == ([12] if gemini.vertexai else [10, 10, 12])


@pytest.mark.advisors(verify=False)
def test_vertex_wants_the_results_of_parallel_calls_in_one_message(gemini, fake_model):
    fake_model.default = "ok"
    asked = {"role": "model", "parts": [{"function_call": {"name": "f"}}] * 2}
    assert ask(gemini, ["Hi", asked, result({}, {})], "m").text == "ok"
    rejected = pytest.raises(errors.ClientError, match="messages 3 and 4 both hold tool results")
    with rejected if gemini.vertexai else nullcontext():
        assert ask(gemini, ["Hi", asked, result({}), result({})], "m").text == "ok"
