import pytest

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    Message,
    MessageChatMemoryAdvisor,
    ScriptExhausted,
    SummarizingChatMemory,
    Usage,
    failure,
    reply,
)
from tests.support import lines, turn

BARE = {"template": "{history}", "summary_template": "{summary}"}


def filled(memory, turns):
    for number in range(turns):
        memory.add("c", turn(number))
    return lines(memory.get("c"))


def test_older_turns_are_folded_in_a_run_and_its_tokens_count(fake_model, fake_judge, each_mode):
    fake_model.default = reply("a", usage=(1, 1))
    fake_judge.script(reply("<s1>", usage=(9, 9)), "s2")
    memory = SummarizingChatMemory(fake_judge, max_messages=4, **BARE)
    client = ChatClient(fake_model, [MessageChatMemoryAdvisor(memory)])
    usages = [each_mode(client, f"q{n}", conversation_id="c").usage for n in range(5)]
    assert usages[1:4] == [Usage(1, 1), Usage(10, 10), Usage(1, 1)]
    sent = ["system: &lt;s1&gt;", "user: q2", "assistant: a", "user: q3"]
    assert lines(fake_model.prompts[3].messages) == sent
    assert fake_judge.prompts[1].user_text.startswith(
        "<system>&lt;s1&gt;</system>\n<user>q2</user>"
    )
    assert lines(memory.get("c")) == ["system: s2", "user: q4", "assistant: a"]


def test_tokens_or_a_keyword_trigger_it_and_instructions_stay():
    by_size = SummarizingChatMemory(FakeChatModel("s"), max_tokens=11, counter=len, **BARE)
    assert filled(by_size, 3) == ["system: s", *lines(turn(2))]
    by_word = SummarizingChatMemory(FakeChatModel("s"), keywords=["Q1"], **BARE)
    by_word.add("c", Message.system("Rule."))
    assert filled(by_word, 3) == ["system: s", "system: Rule.", *lines(turn(1) + turn(2))]


@pytest.mark.parametrize("bad", [failure(), " ", reply("cut", finish_reason="length")], ids=repr)
def test_a_failed_summary_loses_nothing_and_is_tried_again(bad, caplog):
    memory = SummarizingChatMemory(FakeChatModel(bad, "s"), max_messages=2, **BARE)
    assert filled(memory, 2) == lines(turn(0) + turn(1))
    assert "its messages stay" in caplog.text
    memory.add("c", turn(2))
    assert lines(memory.get("c")) == ["system: s", *lines(turn(2))]


def test_an_empty_script_is_not_taken_for_a_failed_summary():
    with pytest.raises(ScriptExhausted):
        filled(SummarizingChatMemory(FakeChatModel(), max_messages=2), 2)


def test_what_happens_while_a_summary_is_written_is_kept():
    def meanwhile(action):
        memory = SummarizingChatMemory(
            FakeChatModel(lambda prompt: action(memory) or "s"), max_messages=2, **BARE
        )
        return filled(memory, 2)

    assert meanwhile(lambda memory: memory.clear("c")) == []
    appended = meanwhile(lambda memory: memory.repository.append("c", turn(9)))
    assert appended == ["system: s", *lines(turn(9) + turn(1))]
