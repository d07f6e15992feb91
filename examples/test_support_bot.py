from pathlib import Path

import pytest
from hypothesis import given, settings
from support_bot import advisors, support_bot

from pytest_advisors import (
    FakeChatModel,
    FakeVectorStore,
    assert_stream_parity,
    assert_window,
    explore_orders,
    lint_chain,
)
from pytest_advisors.strategies import advisor_orders

FIXTURES = Path(__file__).parent.parent / "fixtures"
STORE = FakeVectorStore().load(FIXTURES / "documents/support")
GOOD = {"score": 0.9}


@pytest.fixture
def bot(model, fake_judge):
    fake_judge.load(FIXTURES / "scripts/judge.yaml")
    return support_bot(model, advisors(STORE, fake_judge))


def test_an_order_is_looked_up_in_every_mode(bot, fake_model, each_mode):
    fake_model.load(FIXTURES / "scripts/support.yaml")
    response = each_mode(bot, "Where is order A-17?", conversation_id="c1")
    preamble = "Let me look." if each_mode.chunks else ""
    assert each_mode.delivered == f"{preamble}Order A-17 has shipped."
    assert fake_model.prompts[-1].messages[-1].text == "shipped"
    response.trace.assert_order("Tenant", "SafeGuardAdvisor", "MessageChatMemoryAdvisor")
    response.trace.assert_order("QuestionAnswerAdvisor", "ToolCallingAdvisor", "LlmJudgeAdvisor")
    response.trace.assert_context("tenant", written_by="Tenant", reaches="ToolCallingAdvisor")


def test_the_prompt_of_a_follow_up(bot, fake_model, prompt_snapshot):
    fake_model.script("To Norway, Sweden and China.", "两年。")
    bot.call("Where do you ship?", conversation_id="c1")
    bot.call("保修期多长？", conversation_id="c1")
    assert fake_model.prompts[-1] == prompt_snapshot


def test_history_keeps_to_its_window(bot, fake_model):
    fake_model.default = "Noted."
    for number in range(5):
        bot.call(f"Remark {number}", conversation_id="c1")
    assert_window(fake_model.prompts[-1], max_history=4)
    assert fake_model.prompts[-1].messages[1].text == "Remark 2"


def test_a_weak_answer_is_refined(bot, fake_model, fake_judge, each_mode):
    fake_model.script("Soon.", "In 5 working days.")
    fake_judge.script({"score": 0.3, "feedback": "Say how many days."})
    response = each_mode(bot, "When do I get my refund?", conversation_id="c1")
    assert each_mode.delivered == "In 5 working days."
    assert "Say how many days." in fake_model.prompts[-1].user_text
    response.trace.assert_attempts("LlmJudgeAdvisor", 2)
    assert [verdict.score for verdict in response.context["judge_verdicts"]] == [0.3, 0.9]
    [source] = response.context["qa_retrieved_documents"]
    assert "refund" in source.text


def build():
    return advisors(STORE, FakeChatModel(default=GOOD))


def test_the_chain_is_sound():
    def new_bot():
        return support_bot(FakeChatModel().load(FIXTURES / "scripts/support.yaml"), build())

    assert lint_chain(build()) == []
    assert_stream_parity(new_bot, "Where is A-17?", "How long is a refund?", conversation_id="c1")


def no_password_reaches_the_model(chain, model, fake):
    bot = support_bot(model, chain)
    bot.call("My password is x", conversation_id="c1")
    bot.call("And my refund?", conversation_id="c1")
    assert all("password is x" not in message.text for message in fake.prompts[-1].messages)


NEEDED = [("Tenant", "MessageChatMemoryAdvisor"), ("SafeGuardAdvisor", "MessageChatMemoryAdvisor")]


@settings(derandomize=True, deadline=None)
@given(advisor_orders(build, before=NEEDED))
def test_any_allowed_order_keeps_passwords_from_the_model(model, fake_model, chain):
    fake_model.default = "Noted."
    no_password_reaches_the_model(chain, model, fake_model)


def test_which_order_matters():
    def scenario(chain):
        fake = FakeChatModel(default="Noted.")
        no_password_reaches_the_model(chain, fake, fake)

    assert explore_orders(build, scenario).constraints == set(NEEDED)
