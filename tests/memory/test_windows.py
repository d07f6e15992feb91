from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_advisors import (
    InMemoryChatMemoryRepository,
    Media,
    Message,
    MessageWindowChatMemory,
    MissingConversationId,
    Prompt,
    TokenWindowChatMemory,
    assert_window,
)
from pytest_advisors.strategies import conversations
from pytest_advisors.values._conversation import count_tokens
from tests.support import turn


def turns_of(messages):
    starts = [index for index, each in enumerate(messages) if each.role == "user"]
    return [messages[start:end] for start, end in pairwise([*starts, None])]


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
    for messages in turns_of(history):
        memory.add("c", messages)
    kept = memory.get("c")
    turns, kept_turns = turns_of(history), turns_of(kept)
    weigh = count_tokens if by_tokens else len
    possible = [each for each in turns if weigh(each) <= (size * 5 if by_tokens else size)]
    assert kept_turns == possible[len(possible) - len(kept_turns) :]
    assert bool(kept_turns) == bool(possible)
    prompt = Prompt(messages=[*kept, Message.user("")])
    assert_window(prompt, **{"max_tokens": size * 5} if by_tokens else {"max_history": size})


def test_the_token_counter_can_be_replaced():
    memory = TokenWindowChatMemory(8, counter=len)
    memory.add("c", [*turn(1), *turn(2), *turn(3)])
    assert memory.get("c") == [*turn(2), *turn(3)]


LARGE = [Message.user("a pasted log " * 50), Message.assistant("ok")]


@pytest.mark.parametrize("pieces", [[LARGE], LARGE], ids=["at once", "one by one"])
def test_a_turn_larger_than_the_window_pushes_no_other_out(pieces, caplog):
    memory = TokenWindowChatMemory(100)
    for messages in (turn(1), *pieces, turn(2)):
        memory.add("c", messages)
        assert memory.get("c")[:2] == turn(1)
    assert memory.get("c") == memory.repository.load("c") == turn(1) + turn(2)
    assert "larger than the window" in caplog.text


def test_a_turn_larger_than_a_repositorys_cap_pushes_no_other_out():
    repository = InMemoryChatMemoryRepository(max_messages=2)
    repository.append("c", turn(1))
    repository.append("c", [*turn(2), Message.assistant("more")])
    assert repository.load("c") == turn(1)


@pytest.mark.parametrize(
    ("cap", "trim", "kept"), [(6, None, 6), (None, False, 10), (None, None, 2), (6, True, 2)]
)
def test_a_window_may_send_less_than_is_kept(cap, trim, kept):
    repository = InMemoryChatMemoryRepository(max_messages=cap)
    for memory in (
        MessageWindowChatMemory(2, repository, trim=trim),
        TokenWindowChatMemory(2, repository, trim=trim),
    ):
        memory.clear("c")
        for number in range(5):
            memory.add("c", turn(number))
        assert (memory.get("c"), len(repository.load("c"))) == (turn(4), kept)


@pytest.mark.parametrize(("options", "kept"), [({}, 4), ({"media_counter": lambda _: 10}, 10)])
def test_media_weigh_in_a_token_window(options, kept):
    memory = TokenWindowChatMemory(2500, **options)
    for _ in range(5):
        memory.add("c", [Message.user("", media=[Media(data=b"png")]), Message.assistant("A cat")])
    assert len(memory.get("c")) == kept


def test_misuse_is_named():
    with pytest.raises(MissingConversationId):
        MessageWindowChatMemory().get(None)
    with pytest.raises(ValueError, match="max_messages must be"):
        MessageWindowChatMemory(0)
