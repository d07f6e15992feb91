"""Each protocol's own SDK records a tool round from a fake server, and gets the same in replay."""

import asyncio
from contextlib import suppress

import httpx
import pytest

from pytest_advisors import FakeChatModel, reply, tool_call
from pytest_advisors.wire.recording._api import RecordedLlmApi
from tests.wire.conftest import NO_CERTIFICATES

pytestmark = pytest.mark.parametrize("wire", ["server"], indirect=True)


@pytest.fixture
def check(wire, fake_model, tmp_path):
    """`conversation` calls for a tool, and then streams two answers, of which one breaks off."""

    def check(conversation):
        call = reply(tool_calls=tool_call("stock", item="bolts"), reasoning="Look it up.")
        fake_model.script(call, "Nine are left.", reply("One two three", fail_after=2))
        seen = []
        for records in (True, False):
            with RecordedLlmApi(
                FakeChatModel(), tmp_path / "a.yaml", records=records, command=""
            ) as api:
                api._client = httpx.Client(verify=NO_CERTIFICATES)
                seen.append(conversation())
                assert (api._save(), api._problems()) == (records, [])
        assert seen == [["Nine are left.", "One two "]] * 2
        assert (tmp_path / "a.yaml").read_text().count("fail_after") == 1
        assert len(wire.requests) == 3

    return check


def until_it_breaks(pieces):
    received = []
    with suppress(Exception):
        received += pieces
    return "".join(filter(None, received))


def test_responses(check, gpt):
    def conversation():
        asked = [{"role": "user", "content": "Bolts?"}]
        asked += gpt.responses.create(model="m", input=asked).output
        asked.append({"type": "function_call_output", "call_id": asked[-1].call_id, "output": "9"})
        streams = (gpt.responses.create(model="m", input=asked, stream=True) for _ in range(2))
        return [until_it_breaks(getattr(each, "delta", "") for each in s) for s in streams]

    check(conversation)


def test_messages(check, claude):
    def conversation():
        messages = [{"role": "user", "content": "Bolts?"}]
        thinking = {"type": "enabled", "budget_tokens": 1024}
        asked = {"model": "m", "max_tokens": 2000, "thinking": thinking, "messages": messages}
        with claude.messages.stream(**asked) as stream:
            first = stream.get_final_message().content
        result = {"type": "tool_result", "tool_use_id": first[-1].id, "content": "9"}
        messages += [{"role": "assistant", "content": first}, {"role": "user", "content": [result]}]
        streams = (claude.messages.create(**asked, stream=True) for _ in range(2))
        return [
            until_it_breaks(each.delta.text for each in s if each.type == "content_block_delta")
            for s in streams
        ]

    check(conversation)


@pytest.mark.filterwarnings("ignore:Inheritance class AiohttpClientSession")
def test_gemini_on_aiohttp(check, gemini):
    async def streamed(contents):
        pieces = []
        with suppress(Exception):
            stream = await gemini.aio.models.generate_content_stream(model="m", contents=contents)
            async for each in stream:
                pieces.append(each.text or "")
        return "".join(pieces)

    async def conversation():
        first = await gemini.aio.models.generate_content(model="m", contents="Bolts?")
        result = {"name": "stock", "id": first.function_calls[0].id, "response": {"left": 9}}
        answer = {"role": "user", "parts": [{"function_response": result}]}
        return [await streamed(["Bolts?", first.candidates[0].content, answer]) for _ in range(2)]

    with asyncio.Runner() as runner:
        check(lambda: runner.run(conversation()))
        runner.run(gemini.aio.aclose())


def test_bedrock(check, bedrock):
    def conversation():
        messages = [{"role": "user", "content": [{"text": "Bolts?"}]}]
        tools = {"tools": [{"toolSpec": {"name": "stock", "inputSchema": {"json": {}}}}]}
        model = "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-v1:0"
        asked = {"modelId": model, "messages": messages, "toolConfig": tools}
        messages.append(bedrock.converse(**asked)["output"]["message"])
        call = messages[-1]["content"][-1]["toolUse"]
        result = {"toolUseId": call["toolUseId"], "content": [{"text": "9"}]}
        messages.append({"role": "user", "content": [{"toolResult": result}]})
        streams = (bedrock.converse_stream(**asked)["stream"] for _ in range(2))
        return [
            until_it_breaks(
                e["contentBlockDelta"]["delta"]["text"] for e in s if "contentBlockDelta" in e
            )
            for s in streams
        ]

    check(conversation)


def test_ollama(check, llama):
    def conversation():
        messages = [{"role": "user", "content": "Bolts?"}]
        messages += [llama.chat("m", messages).message, {"role": "tool", "content": "9"}]
        streams = (llama.chat("m", messages, stream=True) for _ in range(2))
        return [until_it_breaks(each.message.content for each in s) for s in streams]

    check(conversation)


def test_a_named_call_keeps_the_finish_reason_that_was_recorded(wire, tmp_path):
    tool = {"type": "function", "function": {"name": "f"}}
    said = {"role": "assistant", "tool_calls": [{"id": "c", **tool}]}
    choice = {"index": 0, "message": said, "finish_reason": "tool_calls"}
    wire.router.post(path__regex="completions").respond(json={"choices": [choice]})
    asked = {"messages": [{"role": "user", "content": "Hi"}], "tools": [tool], "tool_choice": tool}
    for records in (True, False):
        path = tmp_path / "a.yaml"
        with RecordedLlmApi(FakeChatModel(), path, records=records, command="") as api:
            sent = httpx.post(f"{wire.url}/v1/chat/completions", json={"model": "gpt-4o", **asked})
            assert api._save() == records
        assert sent.json()["choices"][0]["finish_reason"] == "tool_calls"
