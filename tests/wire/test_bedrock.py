"""Converse through boto3, and Anthropic's own clients for Bedrock and Vertex AI."""

import json

import anthropic
import pytest
from botocore.exceptions import ClientError

from pytest_advisors import Media, Message, Tool, ToolCall, Usage, failure, reply, tool_call
from tests.wire.conftest import NO_CERTIFICATES

CLAUDE = "us.anthropic.claude-sonnet-5-v1:0"
HI = [{"role": "user", "content": [{"text": "Hi"}]}]
TOOLS = {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": {"type": "object"}}}}]}
FULL = reply(
    "Wait a bit.",
    reasoning="Look it up.",
    tool_calls=ToolCall("t1", "f", {"city": "北京"}),
    usage=Usage(20, 9, cached_tokens=5),
)


def answered(*content, **fields):
    return {
        "role": "user",
        "content": [{"toolResult": {"toolUseId": "t1", "content": list(content), **fields}}],
    }


def test_reasoning_text_calls_and_usage_plain_and_streamed(bedrock, fake_model):
    fake_model.default = FULL
    whole = bedrock.converse(modelId=CLAUDE, messages=HI)
    thought, text, use = whole["output"]["message"]["content"]
    thought = thought["reasoningContent"]["reasoningText"]
    assert (thought["text"], text) == ("Look it up.", {"text": "Wait a bit."})
    assert use == {"toolUse": {"toolUseId": "t1", "name": "f", "input": {"city": "北京"}}}
    counts = {"inputTokens": 15, "cacheReadInputTokens": 5, "outputTokens": 9, "totalTokens": 29}
    assert (whole["stopReason"], whole["usage"]) == ("tool_use", counts)

    events = list(bedrock.converse_stream(modelId=CLAUDE, messages=HI)["stream"])
    deltas = [each["contentBlockDelta"]["delta"] for each in events if "contentBlockDelta" in each]
    assert [each["text"] for each in deltas if "text" in each] == ["Wait ", "a ", "bit."]
    assert {"reasoningContent": {"signature": thought["signature"]}} in deltas
    assert (
        "".join(each["toolUse"]["input"] for each in deltas if "toolUse" in each)
        == '{"city": "北京"}'
    )
    assert events[-2:] == [
        {"messageStop": {"stopReason": "tool_use"}},
        {"metadata": {"usage": counts, "metrics": {"latencyMs": 0}}},
    ]


def test_a_request_decodes_to_a_prompt(bedrock, wire, fake_judge):
    profile = "arn:aws:bedrock:us-east-1:1:inference-profile/p"
    wire.route(profile, fake_judge.script("ok"))
    attached = [
        {"image": {"format": "png", "source": {"bytes": b"\xff"}}},
        {"guardContent": {"text": {"text": "Look"}}},
        {
            "document": {
                "format": "pdf",
                "name": "Terms",
                "source": {"s3Location": {"uri": "s3://b/a"}},
            }
        },
    ]
    use = {"toolUse": {"toolUseId": "t1", "name": "f", "input": {}}}
    bedrock.converse(
        modelId=profile,
        system=[{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        messages=[
            {"role": "user", "content": attached},
            {"role": "assistant", "content": [use]},
            answered({"json": {"a": 1}}, status="error"),
        ],
        toolConfig=TOOLS,
        inferenceConfig={"temperature": 0},
    )
    [prompt] = fake_judge.prompts
    terms = Media(mime_type="application/pdf", url="s3://b/a", name="Terms")
    assert prompt.messages == (
        Message.system("Be brief."),
        Message(role="user", parts=[Media(mime_type="image/png", data=b"\xff"), "Look", terms]),
        Message.assistant("", [ToolCall("t1", "f")]),
        Message.tool("t1", '{"a": 1}', is_error=True),
    )
    assert prompt.tools == (Tool(name="f", parameters={"type": "object"}),)
    assert prompt.options == {"temperature": 0}


@pytest.mark.advisors(verify=False)
def test_thinking_must_come_back_as_it_went(bedrock, fake_model):
    def ask(*messages):
        thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
        settings = {"toolConfig": TOOLS, "additionalModelRequestFields": thinking}
        return bedrock.converse(modelId=CLAUDE, messages=[*HI, *messages], **settings)["output"]

    fake_model.script(FULL, "Done.")
    asked, result = ask()["message"], answered({"text": "2"})
    assert ask(asked, result)["message"]["content"] == [{"text": "Done."}]
    asked["content"][0]["reasoningContent"]["reasoningText"]["text"] = "[masked]"
    with pytest.raises(ClientError, match="Invalid `signature`"):
        ask(asked, result)
    del asked["content"][0]["reasoningContent"]["reasoningText"]["signature"]
    with pytest.raises(ClientError, match="lost its signature"):
        ask(asked, result)
    with pytest.raises(ClientError, match="must start with a thinking block"):
        ask(asked | {"content": asked["content"][1:]}, result)


def test_failures_are_bedrocks_exceptions(bedrock, fake_model):
    overflow = failure(400, code="context_length_exceeded")
    fake_model.script(failure(429, "Slow."), failure(429, code="ModelNotReadyException"), overflow)
    for kind, words in [
        (bedrock.exceptions.ThrottlingException, "Slow."),
        (bedrock.exceptions.ModelNotReadyException, "429"),
        (bedrock.exceptions.ValidationException, "Input is too long for requested model"),
    ]:
        with pytest.raises(kind, match=words):
            bedrock.converse(modelId=CLAUDE, messages=HI)


def test_a_forced_call_counting_and_invoke_model(bedrock, fake_model):
    fake_model.script({"a": 1}, "Hello.")
    forced = TOOLS | {"toolChoice": {"tool": {"name": "f"}}}
    [use] = bedrock.converse(modelId=CLAUDE, messages=HI, toolConfig=forced)["output"]["message"][
        "content"
    ]
    assert use["toolUse"]["input"] == {"a": 1}
    assert (
        bedrock.count_tokens(modelId=CLAUDE, input={"converse": {"messages": HI}})["inputTokens"]
        == 1
    )
    body = {
        "anthropic_version": "v",
        "max_tokens": 9,
        "messages": [{"role": "user", "content": "Hi"}],
    }
    answer = bedrock.invoke_model(modelId=CLAUDE, body=json.dumps(body))
    assert json.load(answer["body"])["content"][0]["text"] == "Hello."


@pytest.mark.parametrize("cloud", ["Bedrock", "Vertex"])
def test_anthropics_client_for_a_cloud(cloud, base_url, wire, fake_judge):
    credentials = {
        "Bedrock": {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "r"},
        "Vertex": {"access_token": "dummy", "project_id": "p", "region": "r"},
    }[cloud]
    overflow = failure(400, code="context_length_exceeded")
    wire.route(CLAUDE, fake_judge.script(FULL, FULL, tool_call("f"), overflow))
    asked = {"model": CLAUDE, "messages": [{"role": "user", "content": "Hi"}]}
    http_client = anthropic.DefaultHttpxClient(verify=NO_CERTIFICATES)
    kind = getattr(anthropic, f"Anthropic{cloud}")
    with kind(base_url=base_url, http_client=http_client, **credentials) as claude:
        whole = claude.messages.create(**asked, max_tokens=9)
        with claude.messages.stream(**asked, max_tokens=9) as stream:
            streamed = stream.get_final_message()
        for message in (whole, streamed):
            thought, text, use = message.content
            assert (thought.thinking, text.text) == ("Look it up.", "Wait a bit.")
            assert (use.input, message.usage.cache_read_input_tokens) == ({"city": "北京"}, 5)
        assert claude.messages.count_tokens(**asked).input_tokens == 1
        assert claude.messages.create(**asked, max_tokens=9).stop_reason == "tool_use"
        with pytest.raises(anthropic.BadRequestError, match="is too long"):
            claude.messages.create(**asked, max_tokens=9)
    assert fake_judge.prompts[0].options == {"max_tokens": 9}


@pytest.mark.advisors(verify=False)
def test_another_makers_own_body_is_not_faked_and_says_so(bedrock):
    with pytest.raises(ClientError, match="is not an endpoint that pytest-advisors fakes"):
        bedrock.invoke_model(modelId="amazon.titan-embed-text-v2:0", body="{}")


@pytest.mark.advisors(verify=False)
def test_the_results_of_parallel_calls_must_share_a_message(bedrock, fake_model):
    def ask(*groups):
        results = ([{"toolResult": {"toolUseId": i, "content": []}} for i in ids] for ids in groups)
        turns = [*HI, asked, *({"role": "user", "content": each} for each in results)]
        return bedrock.converse(modelId=CLAUDE, messages=turns, toolConfig=TOOLS)["stopReason"]

    fake_model.default = "ok"
    uses = [{"toolUse": {"toolUseId": each, "name": "f", "input": {}}} for each in "ab"]
    asked = {"role": "assistant", "content": uses}
    assert ask("ab") == "end_turn"
    with pytest.raises(ClientError, match="Expected toolResult.*messages 3 and 4 both hold"):
        ask("a", "b")


@pytest.mark.advisors(verify=False)
@pytest.mark.parametrize(
    ("budget", "settings", "words"),
    [
        (1000, {}, "budget_tokens"),
        (2048, {"inferenceConfig": {"maxTokens": 2048}}, "must be greater than"),
        (2048, {"inferenceConfig": {"temperature": 0}}, "may only be set to 1"),
        (2048, {"toolConfig": TOOLS | {"toolChoice": {"any": {}}}}, "forces tool use"),
    ],
)
@pytest.mark.parametrize("key", ["thinking", "reasoning_config"])
def test_claude_keeps_its_rules_on_thinking(bedrock, fake_model, key, budget, settings, words):
    fake_model.default = tool_call("f") if "toolConfig" in settings else "Hello."
    thinking = {key: {"type": "enabled", "budget_tokens": budget}}
    request = {"messages": HI, "additionalModelRequestFields": thinking, **settings}
    with pytest.raises(ClientError, match=words):
        bedrock.converse(modelId=CLAUDE, **request)
    assert bedrock.converse(modelId="zai.glm-5", **request)["output"]


def test_an_interleaved_budget_may_pass_the_output_limit(bedrock, fake_model):
    fake_model.script("Hello.")
    own = {
        "thinking": {"type": "enabled", "budget_tokens": 4096},
        "anthropic_beta": ["interleaved-thinking-2025-05-14"],
    }
    limit = {"maxTokens": 2048}
    assert bedrock.converse(
        modelId=CLAUDE, messages=HI, inferenceConfig=limit, additionalModelRequestFields=own
    )["output"]


@pytest.mark.parametrize("limit", [None, "4096"])
def test_a_limit_that_is_no_number_is_not_compared_with_the_budget(bedrock, fake_model, limit):
    fake_model.script("Hello.")
    own = {"thinking": {"type": "enabled", "budget_tokens": 2048}, "max_tokens": limit}
    whole = bedrock.converse(modelId=CLAUDE, messages=HI, additionalModelRequestFields=own)
    assert whole["output"]["message"]["content"] == [{"text": "Hello."}]
