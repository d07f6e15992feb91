"""Every way to ask the model again has a limit."""

import pytest

from pytest_advisors import audit
from tests.audit.bots import Bot, bot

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
