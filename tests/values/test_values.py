import copy
import pickle

import pytest
from pydantic import ValidationError

from pytest_advisors import (
    ChatClient,
    Chunk,
    Document,
    FakeChatModel,
    Media,
    Message,
    Prompt,
    Request,
    Response,
    ToolCall,
    Usage,
)

REQUEST = Request(
    prompt=Prompt(
        messages=[Message.system("s"), Message.user("a"), Message.assistant("b"), Message.user("c")]
    ),
    context={"k": 1},
)


def test_with_methods_return_changed_copies():
    changed = REQUEST.with_user_text("C").with_system_text("S").with_context(j=2, self=3)
    assert [m.text for m in changed.prompt.messages] == ["S", "a", "b", "C"]
    assert changed.without_context("k", "absent").context == {"j": 2, "self": 3}
    assert changed.with_options(temperature=0).prompt.options == {"temperature": 0}
    assert (REQUEST.user_text, REQUEST.system_text, REQUEST.context) == ("c", "s", {"k": 1})


def test_absent_messages_read_as_empty_and_are_added_in_their_place():
    empty = Request(prompt=Prompt())
    assert (empty.user_text, empty.system_text) == ("", "")
    filled = empty.with_user_text("u").with_system_text("s")
    assert filled.prompt.messages == (Message.system("s"), Message.user("u"))


def test_values_are_frozen_and_the_context_is_read_only():
    with pytest.raises(ValidationError):
        REQUEST.context = {}
    with pytest.raises(TypeError, match="with_context"):
        REQUEST.context["k"] = 2
    with pytest.raises(TypeError, match="read-only"):
        REQUEST.reply("x").with_context(a=1).context.update(a=2)


def test_values_compare_hash_copy_and_pickle_by_value():
    twins = [copy.deepcopy(REQUEST), pickle.loads(pickle.dumps(REQUEST)), REQUEST.with_context(k=1)]
    assert {REQUEST, *twins} == {REQUEST}
    assert REQUEST.with_context(k=2) != REQUEST
    assert Request.model_validate_json(REQUEST.model_dump_json()) == REQUEST


def test_request_and_trace_are_left_out_of_a_comparison():
    client = ChatClient(FakeChatModel(default="ok"))
    one, other = client.call("ab"), client.call("cd")
    assert one.request != other.request
    assert one == other
    assert one != other.with_text("no")


def test_usage_totals_and_adds():
    assert Usage(10, 2) + Usage(prompt_tokens=20, completion_tokens=5) == Usage(30, 7, 37)
    assert Usage(1, 1, 5).total_tokens == 5
    with pytest.raises(TypeError):
        Usage() + 1


def test_a_document_id_follows_from_its_content():
    assert Document(text="a").id == Document("a").id != Document(text="a", metadata={"k": 1}).id


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: REQUEST.with_user_text(None), "must be a str"),
        (lambda: REQUEST.with_messages(["hi"]), "Expected a Message"),
        (lambda: REQUEST.reply("x").with_usage((1, 2)), "takes a Usage"),
        (lambda: Media(mime_type="image/png"), "either data= or url="),
        (lambda: ToolCall(id="1", name="a", args={}), "args"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse()


@pytest.mark.parametrize(
    "message",
    [
        Message.assistant("A secret."),
        Message(role="assistant", reasoning="A secret."),
        Message.assistant(tool_calls=[ToolCall("c", "f", {"word": "secret"})]),
    ],
)
def test_in_looks_at_what_was_said(message):
    prompt = Prompt(messages=[Message.user("Hi"), message])
    for value in (message, prompt, Request(prompt=prompt), Response(message=message)):
        assert "secret" in value
        assert "role" not in value


def test_in_finds_what_json_would_escape_and_what_a_text_file_holds():
    address = '1 "Main" St\nOslo'
    call = ToolCall("1", "ship", {"to": [{"address": address}]})
    assert address in call
    assert address in Message.assistant(tool_calls=[call])
    for mime_type, is_found in (
        ("text/plain", True),
        ("application/csv", True),
        ("image/png", False),
    ):
        file = Media(mime_type=mime_type, data=address.encode())
        assert (address in Message.user("Read it", media=[file])) is is_found


def test_in_reads_a_chunk_s_text_file():
    chunk = Chunk(media=[Media(mime_type="text/plain", data=b"otter")])
    assert "otter" in chunk
    assert "beaver" not in chunk


def test_in_reads_a_text_file_in_a_data_url():
    assert "otter" in Message.user("Read it", media=[Media(url="data:text/plain;base64,b3R0ZXI=")])
    for unread in ("data:image/png;base64,b3R0ZXI=", "data:text/plain;base64,b3R0Z"):
        assert "otter" not in Message.user("Read it", media=[Media(url=unread)])


@pytest.mark.parametrize(
    "kind",
    [
        "application/x-yaml",
        *(f"application/x-{name}" for name in ("sh", "csh", "ruby", "httpd-php", "powershell")),
        "application/javascript",
        "application/x-applescript",
        "message/rfc822",
        "application/json; v=1",
    ],
)
def test_code_settings_and_mail_are_text_files(kind):
    assert "otter" in Media(mime_type=kind, data=b"key: otter")


@pytest.mark.parametrize("kind", ["image/png", "application/postscript"])
def test_a_picture_is_no_text_file(kind):
    assert "otter" not in Media(mime_type=kind, data=b"key: otter")


def test_a_copy_with_a_plain_dict_hashes_as_its_equal_does():
    copied = Message.user("Hi").model_copy(update={"metadata": {"tags": ["a"]}})
    assert {copied} == {Message.user("Hi", metadata={"tags": ["a"]})}
