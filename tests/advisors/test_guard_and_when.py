import io

import pytest

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    FakeTools,
    FakeVectorStore,
    InMemoryUsageStore,
    Message,
    MessageChatMemoryAdvisor,
    QuestionAnswerAdvisor,
    SafeGuardAdvisor,
    Usage,
    When,
    lint_chain,
    reference_chain,
)
from tests.support import Redact, lines


@pytest.mark.parametrize("text", ["my PassWord", "ｐａｓｓｗｏｒｄ", "我的密码", "STRASSE"])
def test_a_listed_word_is_refused_without_the_model(fake_model, each_mode, text):
    guard = SafeGuardAdvisor(["password", "密码", "straße"], refusal="No.")
    response = each_mode(ChatClient(fake_model, [guard]), [Message.user(text), Message.user("Hi")])
    assert (each_mode.delivered, response.usage, fake_model.prompts) == ("No.", Usage(), [])


def test_a_refused_turn_is_not_stored_and_the_next_goes_through(fake_model, chat_memory, each_mode):
    fake_model.script("ok")
    client = ChatClient(fake_model, reference_chain(blocked="password", memory=chat_memory))
    for text in ("my password", "Hi"):
        each_mode(client, text, conversation_id="c")
    assert lines(chat_memory.get("c")) == ["user: Hi", "assistant: ok"]


def test_history_documents_and_system_text_never_block_a_turn(fake_model, chat_memory, each_mode):
    chat_memory.add("c", [Message.user("password"), Message.assistant("No.")])
    advisors = [
        MessageChatMemoryAdvisor(chat_memory),
        QuestionAnswerAdvisor(FakeVectorStore(["Reset your password."])),
        SafeGuardAdvisor(["password"]),
    ]
    client = ChatClient(fake_model.script("ok"), advisors, system="No password talk.")
    assert each_mode(client, "Hi", conversation_id="c").text == "ok"


def test_a_blank_word_is_refused():
    with pytest.raises(ValueError, match="would match every message"):
        SafeGuardAdvisor(["a", " "])


def test_when_runs_its_advisor_for_matching_requests_only(fake_model, each_mode):
    async def is_public(request):
        return request.context["public"]

    fake_model.default = "a secret"
    client = ChatClient(fake_model, [When(is_public, Redact(order=3))])
    assert (client.advisors[0].name, client.advisors[0].order) == ("Redact", 3)
    assert each_mode(client, "Hi", context={"public": True}).trace.order == ["Redact"]
    assert each_mode.delivered == "a ***"
    assert each_mode(client, "Hi", context={"public": False}).trace.skipped == ["Redact"]
    assert each_mode.delivered == "a secret"


def test_the_reference_chain_is_in_the_recommended_order_and_clean(chat_memory):
    chain = reference_chain(
        judge=FakeChatModel(),
        tools=FakeTools(),
        store=FakeVectorStore(),
        memory=chat_memory,
        blocked=["x"],
        usage=InMemoryUsageStore(),
    )
    roles = ["observer", "observer", "guard", "memory", "retrieval", "tools", "judge"]
    assert ([each.role for each in chain], lint_chain(chain)) == (roles, [])
    assert [each.name for each in reference_chain()] == ["SimpleLoggerAdvisor"]


def is_refused(words, text):
    client = ChatClient(FakeChatModel(default="ok"), [SafeGuardAdvisor(words, "No.")])
    return client.call(text).text == "No."


WORDS = ["password", "credit card", "istanbul", "kırmızı", "密码", "café", " pin "]


@pytest.mark.parametrize(
    "text",
    [
        "pass\u200bword",
        "mypass\xadwor\ufe0fds",
        "my\npass \r\n word.",
        "credit\ncard",
        "credit \t\xa0 cards",
        "credit\u2060card",
        "İSTANBUL",
        "KIRMIZI",
        "我的密\n码是",
        "cafe\u200d\u0301",
        "my PIN",
    ],
)
def test_the_guard_sees_a_word_as_a_reader_does(text):
    assert is_refused(WORDS, text)


@pytest.mark.parametrize("text", ["pass word", "a compass\nwording", "spinning", "cafe"])
def test_the_guard_makes_up_no_words(text):
    assert not is_refused(WORDS, text)


@pytest.mark.parametrize("text", ["password", "a secret!", "credit card"])
def test_words_from_a_file_are_trimmed(text):
    saved = "\ufeffpassword\r\n\r\n  secret \r\ncredit  card\t"
    assert is_refused(io.StringIO(saved), text)
    assert not is_refused(io.StringIO(saved), "Hello")
