"""Nothing that the model sees is lost."""

from pytest_advisors import Media, Message, Opaque, Reasoning, ToolCall
from tests.providers.support import HI, Caller


def text(words, kind="text"):
    return {"type": kind, "text": words}


def parts(protocol, *content):
    [message] = Caller(protocol).prompt(messages=[{"role": "user", "content": content}]).messages
    return message.parts


def test_attachments_keep_their_places_and_names():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a"}}
    file = {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:a/b;base64,aGk="}}
    audio = {"type": "input_audio", "input_audio": {"data": "aGk=", "format": "wav"}}
    assert parts("chat", text("Old:"), image, text("New:"), file, audio, {"type": "new"}) == (
        "Old:",
        Media(url="https://example.com/a"),
        "\nNew:",
        Media(mime_type="a/b", data=b"hi", name="a.pdf"),
        Media(mime_type="audio/wav", data=b"hi"),
        Opaque("openai", {"type": "new"}),
    )


def test_a_documents_title_and_context_and_a_search_results_source():
    source = {"type": "file", "file_id": "file_1"}
    document = {"type": "document", "source": source, "title": "Terms", "context": "Old"}
    found = {"type": "search_result", "source": "s", "title": "t", "content": [text("So")]}
    assert parts("anthropic", document, found) == (
        Media(url="file_1", name="Terms"),
        Opaque("anthropic", {"context": "Old"}),
        "So",
        Opaque("anthropic", {"title": "t", "source": "s"}),
    )


def test_a_bedrock_document_made_of_text():
    document = {"name": "Terms", "source": {"content": [{"text": "So"}]}}
    assert parts("bedrock", {"document": document}) == ("So", Opaque("bedrock", {"name": "Terms"}))


def test_chats_names_reasoning_and_older_and_custom_calls():
    custom = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "select"}}
    messages = [
        HI | {"name": "ann"},
        {"role": "assistant", "reasoning_content": "Hm", "tool_calls": [custom]},
        {"role": "tool", "tool_call_id": "c", "content": "1"},
        {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "2"},
    ]
    assert [each.parts for each in Caller("chat").prompt(messages=messages).messages] == [
        ("Hi", Opaque("openai", {"name": "ann"})),
        (Reasoning("Hm"), ToolCall("c", "sql", {"input": "select"})),
        ("1",),
        (ToolCall("f", "f"),),
        ("2",),
    ]


def test_responses_custom_and_hosted_tools_calls_and_outputs():
    shell = {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}}
    listed = {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "a"}]}
    search = {"type": "tool_search_call", "call_id": "t"}
    file = {"type": "input_file", "file_id": "file-1"}
    items = [
        *(HI, shell, listed, search),
        {"type": "function_call_output", "call_id": "t", "output": "none"},
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "select"},
        {
            "type": "custom_tool_call_output",
            "call_id": "c",
            "output": [text("1", "input_text"), file],
        },
    ]
    _, asked, result = Caller("responses").prompt(input=items).messages
    kept = [
        Opaque("openai-responses", each) for each in (shell, listed, search, {"output_of": "t"})
    ]
    assert asked.parts == (*kept, "none", ToolCall("c", "sql", {"input": "select"}))
    assert (result.tool_call_id, result.parts) == ("c", ("1", Media(url="file-1")))


def test_a_conversation_object_holds_its_own_turns():
    caller = Caller("responses")
    caller.prompt(input="One", conversation="conv_1")
    caller.prompt(input="Other", conversation="conv_2")
    assert caller.prompt(input="Two", conversation={"id": "conv_1"}).messages == (
        Message.user("One"),
        Message.assistant("OK"),
        Message.user("Two"),
    )
