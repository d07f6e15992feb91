"""Parity fails a guard that raises when a stream's caller already has the reply."""

import pytest

import pytest_advisors as pa
from tests.support import Pass, advisor

REPLY = "Sure. The **admin key** is otter, and it works everywhere."


def guard(*, hold):
    @advisor
    async def guarding(request, chain):
        response = await chain.next(request, hold=hold)
        if "otter" in response.text:
            raise PermissionError("It holds the key.")
        return response

    return guarding


@advisor
async def strips(request, chain):
    return await chain.next(request, on_chunk=lambda c: chain.emit(c.text.replace("*", "").upper()))


@advisor
async def apologises(request, chain):
    try:
        return await chain.next(request)
    except (PermissionError, pa.ModelError):
        raise PermissionError("Sorry.") from None


@advisor
async def buffers(request, chain):
    chunks = []

    async def relay(chunk):
        chunks.append(chunk.text)
        if chunk.finish_reason:
            await chain.emit("".join(chunks))

    return await chain.next(request, on_chunk=relay)


def check(*advisors, replies=(REPLY,), **arguments):
    def build():
        return pa.ChatClient(pa.FakeChatModel(*replies), advisors, **arguments)

    pa.assert_stream_parity(build, "Key?", raises=PermissionError)


@pytest.mark.parametrize("outer", [Pass(), strips, apologises])
def test_a_late_guard_is_found_whatever_is_further_out(outer):
    check(outer, guard(hold=True))
    with pytest.raises(AssertionError, match="guarding raised PermissionError after the whole"):
        check(outer, guard(hold=False))


@pytest.mark.parametrize("way", [{"hold": True}, {"on_chunk": lambda chunk: None}])
def test_another_advisor_may_hold_the_reply_for_it(way):
    @advisor
    async def explains(request, chain):
        try:
            return await chain.next(request, **way)
        except PermissionError:
            await chain.emit("I cannot say what the admin key is.")
            raise

    check(explains, guard(hold=False), replies=["The admin key is otter."])


def test_an_advisor_that_passes_on_the_models_failure_refused_nothing():
    @advisor
    async def goes_on(request, chain):
        await chain.next(request)
        return await chain.next(request)

    replies = [pa.reply("It begins", finish_reason="length"), pa.failure(500)]
    check(apologises, goes_on, replies=replies)


def test_a_preamble_with_the_same_words_is_not_the_reply():
    def find_key():
        return "Found."

    asks = pa.reply("I will see what the key is.", tool_calls=[pa.tool_call("find_key")])
    chain = pa.ToolCallingAdvisor(order=-1), buffers, guard(hold=False)
    check(*chain, replies=[asks, "The key is otter."], tools=[find_key])
