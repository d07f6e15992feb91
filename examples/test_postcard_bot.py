"""`fake_llm_api.router` answers what the script cannot, whichever HTTP library asks."""

import socket

import httpx
import pytest
from postcard_bot import postcard_bot

from pytest_advisors import tool_call


@pytest.fixture
def bot(fake_model):
    with socket.socket() as idle:  # Nothing listens here, so only a route can answer.
        idle.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{idle.getsockname()[1]}"
        yield postcard_bot(fake_model, weather_url=url, openai_url=f"{url}/v1")


def test_a_postcard_shows_todays_weather(bot, fake_model, fake_llm_api):
    fake_llm_api.router.get("/today", params={"city": "Oslo"}).respond(json={"summary": "snow"})
    images = fake_llm_api.router.post("/v1/images/generations", json__prompt="Oslo in snow")
    images.respond(json={"created": 0, "data": [{"url": "https://images.test/oslo.png"}]})
    fake_model.script(
        tool_call("weather", city="Oslo"),
        lambda prompt: tool_call("draw", scene=f"Oslo in {prompt.messages[-1].text}"),
        lambda prompt: f"Here it is: {prompt.messages[-1].text}",
    )

    assert bot.call("A postcard from Oslo").text == "Here it is: https://images.test/oslo.png"
    assert images.call_count == 1


def test_the_model_is_told_when_the_weather_service_is_down(bot, fake_model, fake_llm_api):
    fake_llm_api.router.get("/today").mock(side_effect=httpx.ReadTimeout)
    fake_model.script(tool_call("weather", city="Oslo"), "I cannot see the weather.")

    bot.call("A postcard from Oslo")
    assert "does not answer" in fake_model.prompts[-1].messages[-1].text
