import pytest

pytest.importorskip(
    "pydantic_ai", reason='needs the extra: pip install "pytest-advisors[pydantic-ai]"'
)

from pydantic_ai_bot import Apology, Guard, Redactor, Retrieval, ask, support_bot

from pytest_advisors import (
    FakeChatModel,
    FakeVectorStore,
    assert_stream_parity,
    explore_orders,
    tool_call,
)
from pytest_advisors.integrations.pydantic_ai import chat_model, traced


def bot(fake, *layers):  # All the scaffolding there is.
    return support_bot(chat_model(fake), traced(layers))


def test_an_order_is_looked_up(fake_model, advisor_traces, prompt_snapshot):
    fake_model.script(tool_call("order_status", order_id="A-17"), "It has shipped.")
    store = FakeVectorStore(["Orders ship in 2 days."])
    assert ask(bot(fake_model, Guard(), Retrieval(store)), "Where is A-17?") == "It has shipped."
    advisor_traces[0].assert_order("Guard", "Retrieval")
    assert fake_model.prompts[-1] == prompt_snapshot


def test_the_redactor_runs_yet_leaks_on_a_stream():
    with pytest.raises(AssertionError, match="Redactor ran, but changed or retried the reply"):
        assert_stream_parity(lambda: bot(FakeChatModel("It is hunter2."), Redactor()), "Key?")


def test_in_the_wrong_order_a_password_is_sent_to_the_search():
    store = FakeVectorStore()

    def nothing_is_searched(layers):
        store.searches.clear()
        ask(bot(FakeChatModel(), *layers), "My password is x")
        assert store.searches == []

    found = explore_orders(lambda: [Retrieval(store), Guard()], nothing_is_searched)
    assert "Keep Guard outside Retrieval." in str(found)


def test_an_empty_script_is_swallowed_but_not_lost():
    fake = FakeChatModel()
    assert ask(bot(fake, Apology()), "Hi").startswith("Sorry")
    # The fake_model fixture does this by itself, and fails the test.
    with pytest.raises(AssertionError, match="ScriptExhausted was raised, and something caught it"):
        fake.verify()
