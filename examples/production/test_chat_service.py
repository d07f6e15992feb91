import asyncio
import json
import socket

import pytest

pytest.importorskip("fastapi", reason="needs: pip install fastapi uvicorn")
pytest.importorskip("uvicorn", reason="needs: pip install fastapi uvicorn")

import httpx
import uvicorn
from chat_service import create_app, get_bot, make_bot

from pytest_advisors import (
    ChatApp,
    Chunk,
    FakeChatModel,
    InMemoryUsageStore,
    MessageWindowChatMemory,
    assert_sound,
    failure,
    reply,
    tool_call,
)


def service(model, memory=None, usage=None):
    bot = make_bot(model, memory or MessageWindowChatMemory(), usage or InMemoryUsageStore())
    app = create_app()
    app.dependency_overrides[get_bot] = lambda: bot
    return app


async def events(http, text, conversation_id="c1", user="ada"):
    question = {"text": text, "conversation_id": conversation_id}
    async with http.stream("POST", "/chat", json=question, headers={"X-User": user}) as response:
        response.raise_for_status()
        async for line in response.aiter_lines():
            field, _, value = line.partition(": ")
            if field == "event":
                name = value
            elif field == "data":
                yield name, json.loads(value)


async def post(app, *arguments, **named):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as http:
        return [event async for event in events(http, *arguments, **named)]


def test_tools_and_text_arrive_as_events(fake_model, fake_clock):
    answer = reply(chunks=["Shipped.", "\n\nevent: done"])
    fake_model.script(tool_call("order_status", order_id="A-17"), failure(503), answer)
    assert asyncio.run(post(service(fake_model), "Where is A-17?")) == [
        ("tool", {"id": "call_1", "name": "order_status"}),
        ("tool_done", {"id": "call_1", "failed": False}),
        ("text", "Shipped."),
        ("text", "\n\nevent: done"),
        ("done", "stop"),
    ]


def test_a_broken_reply_ends_with_an_error_event(fake_model):
    fake_model.script(reply("It has shipped.", fail_after=1))
    assert [name for name, _ in asyncio.run(post(service(fake_model), "Hi"))] == ["text", "error"]


def test_users_with_the_same_conversation_id_stay_apart(fake_model):
    app = service(fake_model.script("Noted.", "No."))
    asyncio.run(post(app, "My address is 4 Elm Street.", user="ada"))
    asyncio.run(post(app, "Do you know my address?", user="bob"))
    assert "Elm" not in str(fake_model.prompts[-1])


class Stalling(FakeChatModel):
    """Writes one word, then waits until it is stopped."""

    stopped = False

    async def astream(self, prompt):
        try:
            yield Chunk(text="Once")
            await asyncio.Event().wait()
        finally:
            self.stopped = True


def test_a_client_that_hangs_up_stops_the_model_and_is_still_counted(chat_memory):
    """This needs a real server: an in-process transport reads the whole response first."""
    model, usage = Stalling(), InMemoryUsageStore()
    config = uvicorn.Config(service(model, chat_memory, usage), log_config=None, ws="none")
    server = uvicorn.Server(config)

    async def hang_up(listener):
        serving = asyncio.create_task(server.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with httpx.AsyncClient(base_url=url, trust_env=False) as http:
            answer = events(http, "Tell me a story.")
            assert await anext(answer) == ("text", "Once")
            await answer.aclose()
        server.should_exit = True
        await asyncio.wait_for(serving, 30)  # It waits for its requests to end.
        assert model.stopped

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(hang_up(listener))
    assert (chat_memory.get("ada/c1"), usage.daily("ada").requests) == ([], 1)


def test_the_service_is_sound():
    def build(model):
        app = service(model)

        async def astream(text, conversation_id):
            for name, data in await post(app, text, conversation_id):
                if name == "error":
                    raise RuntimeError(data)
                if name == "text":
                    yield data

        return ChatApp(astream=astream)

    assert_sound(build, call_tools=["order_status"], depth=0)
