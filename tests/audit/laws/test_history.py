"""What an application may forget, and what it must keep."""

import pytest

from pytest_advisors import ChatApp, Message, ModelError, WeakTestWarning, audit
from tests.audit.bots import Bot, KeepsTheFirstTurn, Summarising, bot
from tests.audit.laws.faults import (
    CALM,
    OVERFLOW_LATE,
    THREE,
    TOOL,
    storing,
    summary_when_new,
    trims_on_overflow,
)


def test_a_window_may_keep_the_first_turn_for_good():
    found = audit(KeepsTheFirstTurn.build, call_tools=True, depth=0)
    assert found, str(found)


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_half_a_turn_that_comes_back_as_a_system_message_is_named_as_that(role):
    app = storing(lambda turn: [Message.system(m.text) if m.role == role else m for m in turn])
    found = audit(app, replay=[THREE])
    assert "came back in the role 'system'" in found.findings[0].consequence


@pytest.mark.parametrize(("usual", "in_acall"), [(4, 99), (99, 9)])
def test_each_mode_of_your_own_code_meets_a_long_conversation(usual, in_acall):
    def window(size):
        return lambda self, key: [message for turn in self.turns[key][-size:] for message in turn]

    def build(model):
        app = bot(history=window(usual))(model)
        other = bot(history=window(in_acall))(model)

        async def acall(*given):
            return other.call(*given)

        return ChatApp(call=app.call, stream=app.stream, acall=acall)

    assert "'mode': 'acall'" in audit(build, depth=0).findings[0].reproduction


def test_another_conversation_must_not_fill_the_window():
    def store(self, conversation, turn):
        self.turns["all"].append((conversation, turn))

    def history(self, conversation):
        recent = self.turns["all"][-10:]
        return [message for owner, turn in recent if owner == conversation for message in turn]

    (finding,) = audit(bot(store=store, history=history), depth=0).findings
    assert "Turn 1 was missing from the history on turn 12" in finding.consequence


@pytest.mark.parametrize(
    "trim", [lambda old: old[2:], lambda old: old[:2], lambda old: old[:2] + old[4:], lambda _: []]
)
def test_an_overflow_may_drop_the_oldest_the_longest_or_all(trim):
    found = audit(trims_on_overflow(trim), replay=OVERFLOW_LATE)
    assert found, str(found)


def test_the_fixed_list_meets_an_overflow_with_turns_to_drop():
    found = audit(trims_on_overflow(lambda old: old[: len(old) // 4 * 2]), depth=0)
    assert "lost turn 4, its newest" in found.findings[0].consequence, str(found)


def test_a_sample_may_ask_for_a_summary():
    found = audit(Bot.build, turns=["summarize my orders"], replay=[{"user": "sample"}, CALM])
    assert found, str(found)


def test_a_summary_is_owed_on_the_turns_between_two_summaries():
    (finding,) = audit(bot(Summarising, history=summary_when_new), depth=0).findings
    assert finding.consequence.startswith("On turn 6, turn 1 was in neither")


def dropping_after_a_tool(messages):
    def prompt(self, history, turn):
        is_summarised = history and history[0].role == "system"
        return Bot.prompt(self, history[messages:] if turn[1:] and is_summarised else history, turn)

    return bot(Summarising, prompt=prompt, limit=5, folds=4)


def test_a_summary_is_owed_after_a_tools_result():
    (finding,) = audit(dropping_after_a_tool(1), call_tools=True, depth=0).findings
    assert finding.consequence.startswith("In a later round of turn 7, turn 1 was in neither")


@pytest.mark.parametrize("size", [5, 7], ids=["with a turn", "alone"])
def test_a_window_that_drops_the_summary_in_a_tool_round_is_only_doubted(size):
    def prompt(self, history, turn):
        return Bot.prompt(self, history[len(turn) - size :] if turn[1:] else history, turn)

    with pytest.warns(WeakTestWarning, match="In a later round of turn 5"):
        assert audit(bot(Summarising, prompt=prompt), call_tools=True, replay=[{"times": 4}, TOOL])


def test_a_stored_tool_round_may_crowd_the_summary_out():
    def prompt(self, history, turn):
        return Bot.prompt(self, history[-8:], turn)

    turns = [{"times": 4}, TOOL, CALM]
    with pytest.warns(WeakTestWarning, match="On turn 6, turn 1 was in neither"):
        assert audit(bot(Summarising, prompt=prompt), call_tools=True, replay=turns)


def test_an_outdated_summary_will_not_do_after_a_tools_result():
    def prompt(self, history, turn):
        if history and history[0].role == "system":
            first = vars(self).setdefault("first", history[0])
            history = [first, *history[1:]] if turn[1:] else history
        return Bot.prompt(self, history, turn)

    with pytest.warns(WeakTestWarning, match="later round of turn 7, turn 3 was in neither"):
        audit(bot(Summarising, prompt=prompt), call_tools=True, replay=[{"times": 6}, TOOL])


def test_a_summary_may_go_after_an_overflow():
    def ask(self, prompt):
        try:
            return (yield from Bot.ask(self, prompt))
        except ModelError:
            self.turns.clear()
            self.summaries.clear()
            raise

    turns = [{"times": 5}, {"model": "overflow"}, CALM]
    assert audit(bot(Summarising, ask=ask), replay=turns)


@pytest.mark.parametrize(("mishap", "event"), [(ModelError, "down"), (GeneratorExit, "hang_up")])
def test_a_mishap_on_the_turn_that_summarises_loses_nothing(mishap, event):
    def stream(self, text, conversation):
        old = self.summaries[conversation]
        try:
            yield from Bot.stream(self, text, conversation)
        except mishap:
            self.summaries[conversation] = old  # But the turns that it stood for stay deleted.
            raise

    found = audit(bot(Summarising, stream=stream, folds=3), depth=0)
    assert repr(event) in found.findings[0].reproduction, str(found)


def test_an_old_result_may_be_cleared_in_favour_of_a_newer_call():
    def cleared(turn):
        note = f"Cleared. See the call with {turn[1].tool_calls[-1].arguments}."
        return [*turn[:2], turn[2].with_text(note), *turn[3:]]

    changed = storing(lambda turn: cleared(turn) if turn[1].tool_calls else turn)
    found = audit(changed, call_tools=True, replay=[{"model": "tool-parallel"}, {}])
    assert found, str(found)


def after_a_tool(change):
    def prompt(self, history, turn):
        return Bot.prompt(self, change(history) if turn[1:] else history, turn)

    return bot(prompt=prompt)


@pytest.mark.parametrize(
    ("change", "what"),
    [
        (lambda history: history[2:] + history[:2], "the history was out of order"),
        (
            lambda history: [m.with_text(f"[old] {m.text}") for m in history[2:] + history[:2]],
            "the history was out of order",
        ),
        (lambda history: history[1:], "the history held only part"),
        (lambda history: [Message.user(each.text) for each in history], "came back in the role"),
    ],
)
def test_the_history_keeps_its_shape_after_a_tools_result(change, what):
    found = audit(after_a_tool(change), call_tools=True, allow=["valid-prompt"], depth=0)
    [consequence] = [each.consequence for each in found.findings if each.code == "history"]
    assert consequence.startswith("In a later prompt")
    assert what in consequence


def test_answers_that_go_after_a_tools_result_give_a_warning():
    questions = after_a_tool(lambda history: [each for each in history if each.role == "user"])
    with pytest.warns(WeakTestWarning, match="In a later prompt .* held only part"):
        assert audit(questions, call_tools=True, replay=[CALM, TOOL])


@pytest.mark.parametrize(
    ("shorter", "is_sound"),
    [
        (lambda history: history[1:], False),
        (lambda history: history[2:], True),
        (lambda history: [each.with_text(each.text.split()[0]) for each in history], True),
    ],
)
def test_a_retry_after_an_overflow_keeps_no_answer_without_its_question(shorter, is_sound):
    def ask(self, prompt):
        try:
            return (yield from Bot.ask(self, prompt))
        except ModelError:
            system, *history, question = prompt.messages
            retry = prompt.model_copy(update={"messages": (system, *shorter(history), question)})
            return (yield from Bot.ask(self, retry))

    found = audit(bot(ask=ask), replay=[THREE, {"model": "overflow"}])
    assert [each.code for each in found.findings] == ([] if is_sound else ["history"]), str(found)


def test_a_tool_may_quote_earlier_turns():
    def run(self, call):
        return next(turn[0].text for turns in self.turns.values() for turn in turns)

    found = audit(bot(run=run), call_tools=True, replay=[{"times": 6}, TOOL])
    assert "history" not in [each.code for each in found.findings], str(found)


@pytest.mark.parametrize(
    "quote",
    [
        lambda history: Message.system(f"Your last answer was: {history[-1].text}"),
        lambda history: Message.assistant(f"(My last answer) {history[-1].text}"),
        lambda history: Message.user("Newest first: " + " ".join(m.text for m in history[::-1])),
    ],
)
def test_a_later_prompt_may_quote_the_history_in_its_own_way(quote):
    quoting = after_a_tool(lambda history: history and [quote(history)])
    found = audit(quoting, call_tools=True, allow=["valid-prompt"], replay=[THREE, TOOL])
    assert "history" not in [each.code for each in found.findings], str(found)


def test_a_later_prompt_may_quote_only_the_answers():
    def answers(history):
        return [m.with_text(f"(Earlier) {m.text}") for m in history if m.role == "assistant"]

    turns = [THREE, TOOL]
    assert audit(after_a_tool(answers), call_tools=True, allow=["valid-prompt"], replay=turns)


def test_a_turn_that_goes_from_the_middle_of_a_later_prompt_gives_a_warning():
    holed = after_a_tool(lambda history: history[:4] + history[6:])
    with pytest.warns(WeakTestWarning, match="turn 3 was gone, though the older turn 2 stayed"):
        assert audit(holed, call_tools=True, replay=[{"times": 4}, TOOL])


def test_a_long_question_may_be_cut_in_a_later_prompt_but_not_dropped():
    turns = [{"user": "long"}, TOOL]
    cut = after_a_tool(lambda history: [each.with_text(each.text[-80:]) for each in history])
    assert audit(cut, call_tools=True, replay=turns)
    found = audit(after_a_tool(lambda history: history[1:]), call_tools=True, replay=turns)
    assert "held only part of turn 1" in str(found)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_history_that_goes_with_a_failure_after_a_tool_round_gives_a_warning():
    def stream(self, text, conversation):
        self.conversation = conversation
        yield from Bot.stream(self, text, conversation)

    def ask(self, prompt):
        try:
            return (yield from Bot.ask(self, prompt))
        except ModelError:
            if prompt.messages[-1].role == "tool":
                self.turns[self.conversation].clear()
            raise

    turns = [CALM, {"model": "tool-then-down"}, CALM]
    assert audit(Bot.build, call_tools=True, replay=turns)
    with pytest.warns(WeakTestWarning, match="Turn 1 was missing from the history"):
        assert audit(bot(stream=stream, ask=ask), call_tools=True, replay=turns)
