"""Gathered calls run one after another, unless a reply function lets other tasks run."""

import asyncio

import openai
import pytest

from pytest_advisors import ChatClient, reply


async def most_at_once(call):
    now = most = 0

    async def one():
        nonlocal now, most
        now += 1
        most = max(most, now)
        await call()
        now -= 1

    await call()  # An SDK's first call waits for a thread.
    await asyncio.gather(one(), one(), one())
    return most


async def slowly(prompt):
    await asyncio.sleep(0)
    return "ok"


@pytest.mark.parametrize(("default", "most"), [(slowly, 3), ("ok", 1)])
def test_calls_overlap_only_if_the_reply_waits(fake_model, default, most):
    fake_model.default = default
    assert asyncio.run(most_at_once(lambda: ChatClient(fake_model).acall("Hi"))) == most


def test_an_sdk_s_calls_overlap(fake_model, fake_llm_api, idle_url):
    async def main():
        async with openai.AsyncOpenAI(base_url=f"{idle_url}/v1") as sdk:
            return await most_at_once(lambda: sdk.responses.create(model="gpt", input="Hi"))

    fake_model.default = slowly
    assert asyncio.run(main()) == 3


async def twice(call):
    return await asyncio.gather(call(), call())


def test_a_script_s_replies_stay_with_their_turns(fake_model, fake_judge):
    async def turn():
        draft = await ChatClient(fake_model).acall("Hi")
        await ChatClient(fake_judge).acall(draft.text)
        return (await ChatClient(fake_model).acall("Again")).text

    fake_judge.default = "Improve it."
    fake_model.script(reply("Draft", delay=1), "One", reply("Draft", delay=1), "Two")
    assert asyncio.run(twice(turn)) == ["One", "Two"]


def test_gathered_calls_are_not_charged_each_other_s_delay(fake_model, fake_clock):
    fake_model.default = reply("ok", delay=2)
    responses = asyncio.run(twice(lambda: ChatClient(fake_model).acall("Hi")))
    assert [each.trace.root.seconds for each in responses] == [2, 2]
