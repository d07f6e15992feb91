"""A bot whose tools make HTTP calls of their own: to a weather service, and for an image."""

import json
from urllib.parse import urlencode
from urllib.request import urlopen

import httpx

from pytest_advisors import ChatClient, ToolCallingAdvisor, ToolError


def postcard_bot(model, *, weather_url, openai_url):
    def weather(city: str) -> str:
        """Tells today's weather in a city."""
        try:
            with urlopen(f"{weather_url}/today?{urlencode({'city': city})}", timeout=5) as answer:
                return json.load(answer)["summary"]
        except OSError:
            raise ToolError("The weather service does not answer.") from None

    def draw(scene: str) -> str:
        """Draws a scene, and gives the picture's address."""
        asked = {"model": "dall-e-3", "prompt": scene}
        answer = httpx.post(f"{openai_url}/images/generations", json=asked).raise_for_status()
        return answer.json()["data"][0]["url"]

    return ChatClient(model, [ToolCallingAdvisor([weather, draw])])
