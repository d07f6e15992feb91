import pytest
from semantic_cache import SemanticCache

from pytest_advisors import (
    ChatClient,
    FakeVectorStore,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ToolCallingAdvisor,
    assert_sound,
    reply,
    tool_call,
)


def bot(model, *inner):
    memory = MessageChatMemoryAdvisor(MessageWindowChatMemory(), scope=["tenant"])
    chain = [memory, SemanticCache(FakeVectorStore()), *inner]
    return ChatClient(model, chain, context={"tenant": "acme"})


def test_a_like_question_is_answered_from_the_cache_and_remembered(fake_model, each_mode):
    client = bot(fake_model.script("Five days.", "Yes."))
    each_mode(client, "How long do refunds take?", conversation_id="a")
    cached = each_mode(client, "how long do REFUNDS take", conversation_id="b")
    assert (each_mode.delivered, cached.usage.total_tokens) == ("Five days.", 0)
    each_mode(client, "Working days?", conversation_id="b")
    assert fake_model.prompts[-1].messages[1].text == "Five days."


@pytest.mark.parametrize(
    "difference",
    [
        {"context": {"tenant": "globex"}},
        {"system": "Answer in French."},
        {"options": {"temperature": 1}},
        {"conversation_id": "a"},  # It has a history.
    ],
    ids=["tenant", "instructions", "options", "history"],
)
def test_an_answer_is_not_reused_for_another(fake_model, difference):
    client = bot(fake_model.script("First.", "Second."))
    client.call("What is our discount?", conversation_id="a")
    again = client.call("What is our discount?", **{"conversation_id": "b", **difference})
    assert again.text == "Second."


def test_a_cut_answer_is_not_cached(fake_model):
    client = bot(fake_model.script(reply("Five", finish_reason="length"), "Five days."))
    assert [client.call("When?", conversation_id=c).text for c in "ab"] == ["Five", "Five days."]


def test_a_cached_answer_never_stands_for_an_action(fake_model, fake_tools):
    fake_tools.add("cancel_order")
    fake_model.script(*[tool_call("cancel_order"), "Cancelled."] * 2)
    client = bot(fake_model, ToolCallingAdvisor(fake_tools))
    for conversation in "ab":
        client.call("Cancel my order.", conversation_id=conversation)
    assert len(fake_tools.calls) == 2


TENANTS = [{"context": {"tenant": name}} for name in ("acme", "globex")]
SAME_FIRST_QUESTION = [{}, {"conversation": "b", "user": "again"}]


def test_the_cache_is_sound():
    assert_sound(bot, arguments=TENANTS, depth=0)
    assert_sound(bot, arguments=TENANTS, replay=SAME_FIRST_QUESTION)


def test_the_audit_finds_a_cache_that_tenants_share():
    def shared(model):
        return ChatClient(model, [SemanticCache(FakeVectorStore(), scope=())])

    with pytest.raises(AssertionError, match=r"\[isolation\]"):
        assert_sound(shared, arguments=TENANTS, replay=SAME_FIRST_QUESTION)
