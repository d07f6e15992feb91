"""Reasoning, providers' own blocks and failed tool results, through the memories."""

import json
from collections import namedtuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pytest_advisors as pa
from pytest_advisors import Media, Message, Opaque, Reasoning, ToolCall
from pytest_advisors.memory._encoding import decode, encode

SIGNATURE = Opaque("provider", {"signature": "c2ln"})
WORDS = st.sampled_from(["", "a", "media", "é\0\ud83d"])
OBJECTS = st.dictionaries(st.sampled_from(["media", "text"]), WORDS | st.none())
PARTS = st.one_of(
    WORDS,
    st.builds(Reasoning, text=WORDS),
    st.builds(Media, data=st.binary(max_size=2), name=WORDS),
    st.builds(Media, url=WORDS),
    st.builds(ToolCall, id=WORDS, name=WORDS, arguments=OBJECTS, unparsed=WORDS | st.none()),
    st.builds(Opaque, provider=WORDS, block=OBJECTS),
)


@given(st.lists(PARTS, max_size=5), st.booleans(), OBJECTS)
def test_any_message_reads_back_with_its_text_inside_or_beside_it(parts, is_error, metadata):
    message = Message(role="assistant", parts=parts, is_error=is_error, metadata=metadata)
    assert decode(encode(message)) == message
    assert decode(encode(message, with_text=False), text=message.text) == message


def test_only_what_version_1_cannot_hold_is_written_as_version_2():
    messages = [
        Message(role="assistant", parts=["a", Media(data=b""), ToolCall("1", "f")]),
        Message(role="assistant", parts=[ToolCall("1", "f"), "a"]),
        Message(role="assistant", reasoning="Hm"),
        Message.tool("1", "down", is_error=True),
        Message.user("a", media=[Media(data=b"", name="a.png")]),
    ]
    assert [json.loads(encode(each))["version"] for each in messages] == [1, 2, 2, 2, 2]


@pytest.mark.parametrize(
    "build",
    [
        pa.MessageWindowChatMemory,
        lambda: pa.TokenWindowChatMemory(100),
        lambda: pa.SummarizingChatMemory(pa.FakeChatModel()),
    ],
    ids=["messages", "tokens", "summary"],
)
def test_parts_go_back_to_the_model_as_they_came(build, fake_model, each_mode):
    given = [
        Message.user("q"),
        Message.assistant("", [ToolCall("1", "f")]),
        Message.tool("1", "down", is_error=True),
    ]
    answer = Message(role="assistant", parts=[Reasoning("Hm"), SIGNATURE, "Sorry."])
    fake_model.script(answer, "ok")
    client = pa.ChatClient(fake_model, [pa.MessageChatMemoryAdvisor(build(), redact=str)])
    for asked in (given, "Again"):
        each_mode(client, asked, conversation_id="c")
    assert fake_model.prompts[1].messages[:-1] == (*given, answer)


def test_reasoning_is_never_remembered_as_words(fake_model, fake_judge, fake_vector_store):
    fake_model.default = pa.reply("ok", reasoning="Private thought")
    memory = pa.SummarizingChatMemory(fake_judge.script("s"), 2)
    chain = [pa.PromptChatMemoryAdvisor(memory), pa.VectorStoreChatMemoryAdvisor(fake_vector_store)]
    for _ in range(2):
        pa.ChatClient(fake_model, chain).call("q", conversation_id="c")
    assert "<assistant>ok</assistant>" in fake_model.prompts[1].system_text
    assert "Private" not in str([fake_model.prompts, fake_judge.prompts])


@pytest.mark.parametrize(
    ("question", "parts", "stored"),
    [
        ("q", [Reasoning("It is 4111"), SIGNATURE, "a"], [Reasoning("It is #"), "a"]),
        ("q", ["41", SIGNATURE, "11"], ["#"]),
        ("q", ["a", Opaque("provider", {"cited": ["4111"]})], ["a"]),
        ("q", ["a", Media(data=b"", name="4111.png")], ["a", Media(data=b"", name="#.png")]),
        ("4111", [SIGNATURE, "a"], ["a"]),
    ],
    ids=["reasoning", "parted by a block", "in a block", "a file's name", "perhaps encrypted"],
)
def test_redaction_reaches_every_part(chat_memory, question, parts, stored):
    advisor = pa.MessageChatMemoryAdvisor(
        chat_memory, redact=lambda text: text.replace("4111", "#")
    )
    model = pa.FakeChatModel(Message(role="assistant", parts=parts))
    pa.ChatClient(model, [advisor]).call(question, conversation_id="c")
    assert chat_memory.get("c")[1] == Message(role="assistant", parts=stored)


def test_redaction_reaches_into_a_named_tuple_in_metadata(chat_memory):
    card = namedtuple("Card", "number year")("4111", 2030)
    advisor = pa.MessageChatMemoryAdvisor(
        chat_memory, redact=lambda text: text.replace("4111", "#")
    )
    question = Message.user("Hi", metadata={"card": card})
    pa.ChatClient(pa.FakeChatModel("Hello"), [advisor]).call(question, conversation_id="c")
    assert chat_memory.get("c")[0].metadata == {"card": ("#", 2030)}
