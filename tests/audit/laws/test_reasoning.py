"""The model's reasoning goes back with its tool calls, whatever else the reply holds."""

import pytest

from pytest_advisors import ChatClient, Message, Opaque, ToolCallingAdvisor, WeakTestWarning, audit
from tests.audit.bots import bot
from tests.audit.laws.faults import laws_other_than, look_up
from tests.support import advisor

OTHERS = laws_other_than("nothing-dropped")
ROUNDS = [{"model": "tool-reasoning-rounds"}]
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
    lost = ["reasoning did not go back" in each.consequence for each in found.findings]
    assert lost == [True] * (when != "never")


def in_the_loop(change):
    @advisor
    async def changing(request, chain):
        response = await chain.next(request, hold=True)
        message = change(response.message) if response.tool_calls else response.message
        return response.model_copy(update={"message": message})

    chain = [ToolCallingAdvisor(order=-1), changing]
    return lambda model: ChatClient(model, chain, tools=[look_up])


def only_calls(message):
    return Message(role="assistant", parts=message.tool_calls)


def test_a_layer_may_hide_the_reasoning_of_every_reply_but_not_of_some():
    assert audit(in_the_loop(only_calls), replay=ROUNDS)
    some = in_the_loop(lambda message: only_calls(message) if message.text else message)
    [finding] = audit(some, replay=ROUNDS).findings
    assert "reasoning did not go back" in finding.consequence


def test_one_rounds_signature_does_not_stand_for_anothers():
    def unsigned(message):
        parts = [each for each in message.parts if not isinstance(each, Opaque)]
        return Message(role="assistant", parts=parts) if message.tool_calls[1:] else message

    with pytest.warns(WeakTestWarning, match="without its signature"):
        assert audit(in_the_loop(unsigned), replay=ROUNDS)
