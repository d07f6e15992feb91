"""Every kind of part goes through each framework's model, and comes back in the next prompt."""

import asyncio

import pydantic_ai
import pytest
from langchain.agents import create_agent

from pytest_advisors import Media, Message, Opaque, Reasoning, ToolCall, tool_call
from pytest_advisors.integrations import langchain as langchain_bridge
from pytest_advisors.integrations import pydantic_ai as pydantic_ai_bridge

CALL = ToolCall("c1", "weather", {"city": "Oslo"})
SIGNATURE = Opaque("anthropic", {"type": "signature", "signature": "abc"})
PARTS = {
    "reasoning": [Reasoning("It may rain there."), "Let me look.", CALL],
    "signed": [Reasoning("Hm, well."), SIGNATURE, SIGNATURE, Reasoning("So then."), CALL],
    "text after a call": ["One two.", CALL, "Three four.", ToolCall("c2", "weather", {"city": ""})],
    "media": ["A map.", Media(mime_type="image/png", data=b"png"), CALL],
}


def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}"


def on_langchain(fake, stream):
    agent, given = create_agent(langchain_bridge.chat_model(fake), [weather]), {"messages": "Hi"}
    return list(agent.stream(given, stream_mode="messages")) if stream else agent.invoke(given)


def on_pydantic_ai(fake, stream):
    async def run():
        agent = pydantic_ai.Agent(pydantic_ai_bridge.chat_model(fake), tools=[weather])
        if not stream:
            return await agent.run("Hi")
        async with agent.run_stream_events("Hi") as events:
            return [event async for event in events]

    return asyncio.run(run())


each_framework = pytest.mark.parametrize("run", [on_langchain, on_pydantic_ai])
pytestmark = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@each_framework
@pytest.mark.parametrize("kind", PARTS)
def test_a_reply_comes_back_whole_and_in_order(fake_model, run, stream, kind):
    message = Message(role="assistant", parts=PARTS[kind])
    run(fake_model.script(message, "Rain."), stream)
    assert fake_model.prompts[1].messages[1] == message


@each_framework
def test_a_failed_tool_call_is_marked(fake_model, run, stream):
    run(fake_model.script(tool_call("weather"), tool_call("weather", city="Oslo"), "Rain."), stream)
    results = [each for each in fake_model.prompts[-1].messages if each.role == "tool"]
    assert [each.is_error for each in results] == [True, False]


@pytest.mark.parametrize(
    ("run", "provider", "block"),
    [
        (
            on_langchain,
            "langchain",
            {"type": "server_tool_call", "name": "web_search", "id": "s", "args": {"q": "Oslo"}},
        ),
        (
            on_pydantic_ai,
            "pydantic-ai",
            {"part_kind": "builtin-tool-call", "tool_name": "web_search", "tool_call_id": "s"},
        ),
    ],
)
def test_a_frameworks_own_block_can_be_scripted(fake_model, stream, run, provider, block):
    message = Message(role="assistant", parts=[Opaque(provider, block), CALL])
    result = run(fake_model.script(message, "Rain."), stream)
    assert fake_model.prompts[1].messages[1] == message
    if not stream and run is on_langchain:
        assert result["messages"][1].content_blocks[0] == block
    elif not stream:
        assert isinstance(result.all_messages()[1].parts[0], pydantic_ai.NativeToolCallPart)


def test_pydantic_ai_has_no_reply_with_an_address(fake_model, stream):
    fake_model.script(Message(role="assistant", media=[Media(url="https://example.com/a.png")]))
    with pytest.raises(ValueError, match=r"Script Media\(mime_type"):
        on_pydantic_ai(fake_model, stream)
