"""A user's tests. The release wrote their prompt snapshots and their coverage JSON."""

import pytest
from samples import MESSAGES, TEXT

from pytest_advisors import (
    Advisor,
    AdvisorSkippedWarning,
    CallAdvisor,
    ChatClient,
    FakeChatModel,
    Message,
    Prompt,
    tool,
)


@tool
def weather(city: str, days: int = 1) -> str:
    """The forecast for a city, such as Tromsø."""
    return city


class Everywhere(Advisor):
    def before(self, request):
        return request


class CallsOnly(CallAdvisor):
    def advise_call(self, request, chain):
        return chain.next_call(request)


def test_every_part(prompt_snapshot):
    options = {"temperature": 0.2, "stop": ["终"]}
    assert Prompt(messages=tuple(MESSAGES), tools=(weather,), options=options) == prompt_snapshot


def test_several_in_one_test(fake_model, prompt_snapshot):
    client = ChatClient(fake_model.script("One.", "Two."), [Everywhere(name="Bare kall ø")])
    client.call("First\n\n")
    client.call("Second\u200b ⟦")
    assert fake_model.prompts == prompt_snapshot
    assert fake_model.prompts[0] == prompt_snapshot
    assert fake_model.prompts[1] == prompt_snapshot(name="named")


@pytest.mark.parametrize("text", ["plain", "a/b", "long " * 20])
def test_file_names(text, prompt_snapshot):
    assert Prompt(messages=(Message.user(text),)) == prompt_snapshot


def test_all_modes(each_mode, fake_model):
    assert each_mode(ChatClient(fake_model.script(TEXT), [Everywhere()]), "Hi").text == TEXT


def test_a_skipped_advisor():
    with pytest.warns(AdvisorSkippedWarning):
        list(ChatClient(FakeChatModel("Hello"), [CallsOnly()]).stream("Hi"))
