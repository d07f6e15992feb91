"""Reasoning, parts, error details and token details, through fakes, files and recordings."""

import pytest

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    LoadError,
    Media,
    Message,
    ModelError,
    Opaque,
    Prompt,
    Reasoning,
    RecordingChatModel,
    Response,
    ToolCall,
    Usage,
    failure,
    reply,
    tool_call,
)

PARTS = (
    Reasoning("First, a search."),
    Opaque("anthropic", {"signature": "1e5", "index": 0, "cited": [True, None]}),
    "Looking: ",
    Media(mime_type="image/png", data=b"\x00\xff", name="Map"),
    ToolCall("a", "find", {"city": "Oslo"}),
    "and more.",
)
RICH = Message(role="assistant", parts=PARTS)
DETAILED = Usage(10, 5, cached_tokens=4, reasoning_tokens=3)
IN_YAML = """
- {text: Five days., reasoning: The policy says so.}
- parts:
    - reasoning: First, a search.
    - opaque: {provider: anthropic, block: {signature: "1e5", index: 0, cited: [true, null]}}
    - text: "Looking: "
    - media: {mime_type: image/png, data: AP8=, name: Map}
    - tool_call: {id: a, name: find, arguments: {city: Oslo}}
    - text: and more.
  usage: {prompt_tokens: 10, completion_tokens: 5, cached_tokens: 4, reasoning_tokens: 3}
- {failure: 429, code: slow_down, retry_after: 1.5}
"""


def scripted():
    return FakeChatModel(
        reply("Five days.", reasoning="The policy says so."),
        Response(message=RICH, usage=DETAILED),
        failure(429, code="slow_down", retry_after=1.5),
    )


def assert_plays_the_script(model, each_mode):
    client = ChatClient(model)
    first = each_mode(client, "Hi")
    assert first.message.parts == (Reasoning("The policy says so."), "Five days.")
    assert each_mode.delivered == "Five days."
    assert 0 < first.usage.reasoning_tokens < first.usage.completion_tokens
    second = each_mode(client, "Hi")
    assert (second.message, second.usage) == (RICH, DETAILED)
    with pytest.raises(ModelError) as raised:
        each_mode(client, "Hi")
    error = raised.value
    assert (error.status, error.code, error.retry_after) == (429, "slow_down", 1.5)


def test_a_typed_script(each_mode, tmp_path):
    (path := tmp_path / "script.yaml").write_text(IN_YAML)
    assert_plays_the_script(FakeChatModel().load(path), each_mode)


@pytest.mark.parametrize("name", ["recorded.yaml", "recorded.json"])
def test_a_recording_replays_what_was_scripted(each_mode, tmp_path, name):
    assert_plays_the_script(RecordingChatModel(scripted(), tmp_path / name), each_mode)
    assert_plays_the_script(FakeChatModel().load(tmp_path / name), each_mode)


def test_reasoning_streams_in_pieces_before_the_text():
    chunks = list(scripted().stream(Prompt()))[:-1]
    assert [chunk.reasoning for chunk in chunks] == ["The ", "policy ", "says ", "so.", "", ""]


def test_tool_calls_among_parts_get_ids_in_place():
    message = Message(role="assistant", parts=[tool_call("f"), "then", tool_call("g")])
    parts = FakeChatModel(message).call(Prompt()).message.parts
    assert parts == (ToolCall("call_1", "f"), "then", ToolCall("call_2", "g"))


@pytest.mark.parametrize("fail_after", range(5))
def test_a_recorded_stream_breaks_off_where_it_did(each_stream, tmp_path, fail_after):
    def received(model):
        with pytest.raises(ModelError):
            each_stream(ChatClient(model), "Hi")
        return each_stream.delivered, "".join(chunk.reasoning for chunk in each_stream.chunks)

    real = FakeChatModel(reply("a b", reasoning="c d", fail_after=fail_after))
    heard = received(RecordingChatModel(real, tmp_path / "r.yaml"))
    assert received(FakeChatModel().load(tmp_path / "r.yaml")) == heard


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{text: a, code: x}", "code and retry_after belong to a failure"),
        ("{failure: 429, retry_after: -1}", "retry_after is in seconds"),
        ("{failure: 429, reasoning: a}", "a failure takes only text"),
        ("{text: a, parts: [{text: b}]}", "give no other beside it"),
        ("{parts: [{text: a, reasoning: b}]}", "a part is one of"),
        ("{parts: [{media: {mime_type: a}}]}", "either data or url"),
        ("{parts: [{media: {data: not base64!}}]}", "data must be base64"),
    ],
)
def test_a_wrong_entry_is_explained(tmp_path, entry, problem):
    (path := tmp_path / "script.yaml").write_text(f"- ok\n- {entry}")
    with pytest.raises(LoadError, match=f"line 2.*{problem}"):
        FakeChatModel().load(path)
