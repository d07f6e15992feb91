"""The model's reasoning goes back with its tool calls, whatever else the reply holds."""

import pytest

from pytest_advisors import Message, audit
from pytest_advisors.checks.audit.laws import LAWS
from tests.audit.bots import bot

OTHERS = [each.code for each in LAWS if each.code != "nothing-dropped"]
REBUILDS = {
    "never": lambda message: False,
    "beside words": lambda message: message.text,
    "beside another call": lambda message: message.tool_calls[1:],
}


@pytest.mark.parametrize("when", REBUILDS)
def test_reasoning_is_followed_in_every_shape_of_tool_request(when):
    def kept(self, message):
        if message.tool_calls and REBUILDS[when](message):
            return Message(role="assistant", parts=message.tool_calls)
        return message

    found = audit(bot(kept=kept), call_tools=True, allow=OTHERS, depth=0)
    assert ("reasoning did not go back" in str(found)) == (when != "never")
