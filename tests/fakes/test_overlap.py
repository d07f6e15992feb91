"""An awaited fake lets other tasks run, as a real model does, unless that would mix its script."""

import asyncio

import openai
import pytest

from pytest_advisors import ChatClient, reply, tool_call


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


@pytest.mark.parametrize(
    "prepare",
    [
        lambda model: setattr(model, "default", "ok"),
        lambda model: model.when("Hi").reply(lambda prompt: "ok"),
        lambda model: model.script(*[reply("ok", delay=1)] * 4),
    ],
    ids=["default", "rule", "delay"],
)
def test_calls_overlap(fake_model, prepare):
    prepare(fake_model)
    assert asyncio.run(most_at_once(lambda: ChatClient(fake_model).acall("Hi"))) == 3


def test_an_sdk_s_calls_overlap(fake_model, fake_llm_api, idle_url):
    async def main():
        async with openai.AsyncOpenAI(base_url=f"{idle_url}/v1") as sdk:
            return await most_at_once(lambda: sdk.responses.create(model="gpt", input="Hi"))

    fake_model.default = "ok"
    assert asyncio.run(main()) == 3


def test_a_script_s_replies_stay_with_their_turns(fake_model):
    async def look_up() -> str:
        return "Found."

    async def main():
        client = ChatClient(fake_model, tools=[look_up])
        return await asyncio.gather(client.acall("1"), client.acall("2"))

    fake_model.script(tool_call("look_up"), "One", tool_call("look_up"), "Two")
    assert [response.text for response in asyncio.run(main())] == ["One", "Two"]
