"""A check that only returns its verdict warns of a test that forgets to read it."""

import pytest

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    MessageWindowChatMemory,
    WeakTestWarning,
    assert_stream_parity,
    audit,
    explore_orders,
    lint_chain,
    reference_chain,
)
from tests.support import CallOnly


def build():
    return reference_chain(blocked=["password"], memory=MessageWindowChatMemory())


def nothing_leaks(advisors):
    client = ChatClient(model := FakeChatModel(default="ok"), advisors)
    for text in ("My password is x", "Hi"):
        client.call(text, conversation_id="c")
    assert not any("password" in each for each in model.prompts)


def skipping(model):
    return ChatClient(model, [CallOnly()])


def test_a_fault_that_nothing_reads_makes_a_weak_test():
    with pytest.warns(WeakTestWarning, match=r"(?s)drops its result.*3 of 6 orders passed"):
        explore_orders(build, nothing_leaks)
    with pytest.warns(WeakTestWarning, match=r"(?s)drops its result.*missing-stream-half"):
        lint_chain([CallOnly()])
    with pytest.warns(WeakTestWarning, match=r"(?s)Write `assert_sound.*modes-agree"):
        audit(skipping, replay=[{"mode": "stream"}])


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_result_that_is_read_or_has_no_fault_is_only_returned():
    lint_chain(build())
    found = lint_chain([CallOnly()])
    assert [finding.code for finding in found] == ["missing-stream-half"]
    assert not explore_orders(build, nothing_leaks)


def test_parity_warns_if_no_rule_matched():
    def client():
        return ChatClient(FakeChatModel(default="ok").when("key").reply("It is hunter2."))

    with pytest.warns(WeakTestWarning, match="only the letter case differs"):
        assert_stream_parity(client, "Key?")
