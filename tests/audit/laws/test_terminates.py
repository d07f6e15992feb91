"""Every way to ask the model again has a limit."""

import pytest

from pytest_advisors import WeakTestWarning, audit
from tests.audit.bots import Bot, Judged, bot

ASKS_AGAIN = {
    "an unknown tool": lambda reply: any(each.name != "look_up" for each in reply.tool_calls),
    "a cut call": lambda reply: reply.tool_calls and reply.finish_reason == "length",
    "words beside a call": lambda reply: reply.tool_calls and reply.text,
    "reasoning alone": lambda reply: reply.message.reasoning and reply.finish_reason == "length",
}


@pytest.mark.parametrize("cause", ASKS_AGAIN)
def test_a_branch_that_does_not_count_its_step_is_found(cause):
    def ask(self, prompt):
        while ASKS_AGAIN[cause](response := self.model.call(prompt)):
            pass
        yield response.text
        return response

    found = audit(bot(Bot, ask=ask), call_tools=True, depth=0)
    assert "terminates" in [each.code for each in found.findings], str(found)


def test_a_guard_that_takes_a_bounded_loop_over_the_limit_gives_a_warning():
    def ask(self, prompt):
        response = self.model.call(prompt)
        if response.text:
            self.passes(response.text)
        yield response.text
        return response

    guarded = bot(Judged, ask=ask, rounds=lambda self: range(60))
    with pytest.warns(WeakTestWarning, match="more than 100 times"):
        assert audit(guarded, call_tools=True, replay=[{"model": "always-tool-preamble"}])


def test_one_guards_call_excuses_no_endless_loop():
    def question(self, text):
        self.passes(text)
        return text

    endless = bot(Judged, question=question, ask=Bot.ask, rounds=lambda self: range(1000))
    found = audit(endless, call_tools=True, replay=[{"model": "always-tool-unknown"}])
    assert [each.code for each in found.findings] == ["terminates"]
