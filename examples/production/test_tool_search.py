import pytest
from tool_search import searchable

from pytest_advisors import ChatClient, FakeTools, FakeVectorStore, assert_sound, tool_call


def bot(model, tools):
    tools.add("forecast", returns="Rain.", description="Gives the weather in a city.")
    for number in range(50):
        tools.add(f"report_{number}", description=f"Builds sales report {number}.")
    return ChatClient(model, searchable(list(tools), FakeVectorStore()))


def test_the_model_sees_only_what_it_found_in_this_turn(fake_model, fake_tools, each_mode):
    fake_model.script(
        tool_call("find_tools", need="weather"), tool_call("forecast"), "Rain.", "Hi."
    )
    client = bot(fake_model, fake_tools)
    assert each_mode(client, "Do I need a coat?").text == "Rain."
    each_mode(client, "Hello")
    assert [[each.name for each in prompt.tools] for prompt in fake_model.prompts] == [
        ["find_tools"],
        ["find_tools", "forecast"],
        ["find_tools", "forecast"],
        ["find_tools"],
    ]
    assert [call.name for call in fake_tools.calls] == ["forecast"]


@pytest.mark.filterwarnings("ignore::pytest_advisors.WeakTestWarning")
def test_a_tool_that_was_not_found_does_not_run(fake_model, fake_tools):
    bot(fake_model.script(tool_call("report_7"), "Sorry."), fake_tools).call("Hi")
    assert fake_tools.calls == []
    assert fake_model.prompts[-1].messages[-1].text.endswith("Available: find_tools.")


def test_tool_search_is_sound():
    assert_sound(lambda model: bot(model, FakeTools()), call_tools=True, depth=0)
