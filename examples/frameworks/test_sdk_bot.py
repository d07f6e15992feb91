"""The audit needs nothing of ours in the application. It answers the SDK itself."""

import pytest

from pytest_advisors import ChatApp, assert_sound

pytest.importorskip("openai")

from sdk_bot import Bot


def build(model):
    bot = Bot()
    return ChatApp(call=bot.chat, stream=bot.stream)


def test_the_sdk_bot_is_sound():
    assert_sound(build, call_tools=["order_status"])
