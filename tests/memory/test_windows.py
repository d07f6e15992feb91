import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_advisors import (
    Message,
    MessageWindowChatMemory,
    MissingConversationId,
    Prompt,
    TokenWindowChatMemory,
    assert_window,
)
from pytest_advisors.strategies import conversations
from tests.support import turn


@pytest.mark.parametrize(("size", "kept"), [(1, 0), (2, 1), (3, 1), (4, 2), (6, 3), (None, 3)])
def test_a_window_is_cut_at_a_user_message(size, kept):
    memory = MessageWindowChatMemory(size)
    for number in range(3):
        memory.add("c", turn(number))
    expected = [message for number in range(3 - kept, 3) for message in turn(number)]
    assert memory.get("c") == memory.repository.load("c") == expected


def test_system_messages_stay_until_a_new_one_comes():
    memory, old, new = MessageWindowChatMemory(3), Message.system("old"), Message.system("new")
    memory.add("c", [old, *turn(1), *turn(2)])
    assert memory.get("c") == [old, *turn(2)]
    memory.add("c", new)
    assert memory.get("c") == [*turn(2), new]


def test_a_result_without_its_call_is_never_held():
    memory = MessageWindowChatMemory()
    memory.add("c", [Message.tool("lost", "r"), *turn(1)])
    assert memory.get("c") == turn(1)


@given(conversations(), st.integers(1, 30), st.booleans())
def test_any_window_keeps_its_budget_and_whole_tool_pairs(history, size, by_tokens):
    memory = TokenWindowChatMemory(size * 5) if by_tokens else MessageWindowChatMemory(size)
    for message in history:
        memory.add("c", message)
    kept = memory.get("c")
    assert kept == history[len(history) - len(kept) :]
    prompt = Prompt(messages=[*kept, Message.user("")])
    assert_window(prompt, **{"max_tokens": size * 5} if by_tokens else {"max_history": size})


def test_the_token_counter_can_be_replaced():
    memory = TokenWindowChatMemory(8, counter=len)
    memory.add("c", [*turn(1), *turn(2), *turn(3)])
    assert memory.get("c") == [*turn(2), *turn(3)]


def test_misuse_is_named():
    with pytest.raises(MissingConversationId):
        MessageWindowChatMemory().get(None)
    with pytest.raises(ValueError, match="max_messages must be"):
        MessageWindowChatMemory(0)
