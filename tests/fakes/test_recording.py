from contextlib import closing
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    Message,
    ModelError,
    Prompt,
    RecordingChatModel,
    failure,
    reply,
    tool_call,
)
from pytest_advisors.integrations.openai import OpenAIChatModel
from pytest_advisors.strategies import awkward_text
from pytest_advisors.values._chunks import Joiner

TEXT = awkward_text() | st.sampled_from(["", "no", "TRUE", "null", "1e5", "~", "e", "007"])


def played(each_mode, model, calls):
    def one():
        try:
            return each_mode(ChatClient(model), "Hi"), each_mode.chunks
        except ModelError as error:
            return error.status, each_mode.chunks

    return [one() for _ in range(calls)]


@settings(max_examples=20)
@given(
    TEXT, st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["a.yaml", "a.json"])
)
def test_a_recording_replays_as_it_happened(tmp_path_factory, each_mode, text, number, name):
    real = FakeChatModel(
        text,
        reply(tool_calls=[tool_call("f", text=text, more=[number, None, {}])], usage=None),
        failure(429),
        reply("one two three", fail_after=1),
        reply("Cut", finish_reason="length"),
    )
    path = tmp_path_factory.mktemp("recorded") / "new" / name
    happened = played(each_mode, RecordingChatModel(real, path), 5)
    replay = FakeChatModel().load(path)
    assert played(each_mode, replay, 5) == happened
    replay.verify()


def test_no_credentials_or_prompts_are_written(fake_llm_api, fake_model, idle_url, tmp_path):
    fake_model.script(failure(401, "Incorrect API key: sk-real"), "one two three")
    real = OpenAIChatModel("m", base_url=idle_url, api_key="sk-real")
    client = ChatClient(RecordingChatModel(real, tmp_path / "a.yaml"))
    with pytest.raises(ModelError):
        client.call("My key is sk-real")
    with client.stream("Hi") as abandoned:
        next(abandoned)
    assert (tmp_path / "a.yaml").read_text() == (
        "version: 1\nreplies:\n- failure: 401\n  code: invalid_api_key\n"
        '- chunks: ["one "]\n  fail_after: 1\n'
    )


def test_a_folder_is_refused_before_any_call_is_paid_for(tmp_path):
    with pytest.raises(ValueError, match="is a folder"):
        RecordingChatModel(FakeChatModel(), tmp_path)


@pytest.mark.parametrize("reason", ["content_filtered", "MAX_TOKENS", "pause_turn", "stop."])
def test_any_finish_reason_loads(tmp_path, reason):
    real = FakeChatModel(reply("x", finish_reason=reason))
    ChatClient(RecordingChatModel(real, tmp_path / "a.yaml")).call("Hi")
    assert ChatClient(FakeChatModel().load(tmp_path / "a.yaml")).call("Hi").finish_reason == reason


@pytest.mark.parametrize("read", range(1, 9))
def test_an_abandoned_stream_replays_as_far_as_it_was_read_and_then_breaks(tmp_path, read):
    real = FakeChatModel(reply("Do not", reasoning="Be wary", tool_calls=tool_call("f", a="b c")))
    prompt, replayed = Prompt(messages=(Message.user("Hi"),)), []
    with closing(RecordingChatModel(real, tmp_path / "a.yaml").stream(prompt)) as stream:
        seen = list(islice(stream, read))
    with pytest.raises(ModelError):
        replayed += FakeChatModel().load(tmp_path / "a.yaml").stream(prompt)
    assert Joiner(replayed).response().message == Joiner(seen).response().message


def test_failures_alone_never_replace_a_file(tmp_path):
    (path := tmp_path / "a.yaml").write_text("- Paid for.")
    client = ChatClient(RecordingChatModel(FakeChatModel(failure(401), "New."), path))
    with pytest.raises(ModelError):
        client.call("Hi")
    assert path.read_text() == "- Paid for."
    client.call("Hi")
    assert "failure: 401" in path.read_text()
