"""What a codec writes, it reads back. tests/wire holds what it writes to the real SDKs."""

import json
from email.utils import formatdate
from time import time

import pytest

from pytest_advisors import (
    Media,
    Message,
    ModelError,
    Opaque,
    Reasoning,
    ToolCall,
    Usage,
    failure,
    reply,
)
from pytest_advisors.providers._framing import amazon_events, json_lines, server_sent_events
from pytest_advisors.providers._http import Answer, json_answer
from tests.providers.support import PROTOCOLS, Caller

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
each_way = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
CALLS = (ToolCall("a", "f", {"city": "北京 Oslo"}), ToolCall("b", "g"))
PICTURE = Media(mime_type="image/png", data=b"\xff")


def streamed_events(protocol, *events, framing=server_sent_events):
    answer = framing(events)
    return Caller(protocol).read(answer._replace(body=b"".join(answer.body)))


@each_way
@each_protocol
def test_text_reasoning_calls_and_token_details_come_back(protocol, streamed):
    usage = Usage(20, 9, cached_tokens=5, reasoning_tokens=4)
    scripted = reply("Wait\n\na bit.", reasoning="Look it up.", tool_calls=CALLS, usage=usage)
    response = Caller(protocol, scripted).ask(streamed=streamed)
    assert (response.text, response.message.reasoning) == ("Wait\n\na bit.", "Look it up.")
    assert (response.tool_calls, response.finish_reason) == (CALLS, "tool_calls")
    carried = {"bedrock": Usage(20, 9, cached_tokens=5), "ollama": Usage(20, 9)}
    assert response.usage == carried.get(protocol, usage)


@each_way
@each_protocol
@pytest.mark.parametrize("reason", ["stop", "length"])
def test_an_empty_reply_with_no_usage_keeps_its_finish_reason(protocol, streamed, reason):
    response = Caller(protocol, reply("", finish_reason=reason, usage=None)).ask(streamed=streamed)
    assert (response.message.parts, response.finish_reason, response.usage) == ((), reason, None)


def blocks(provider, *parts):
    return [Opaque(provider, part) if isinstance(part, dict) else part for part in parts]


SEARCH = {"toolUseId": "s", "name": "search", "type": "server_tool_use", "input": {"q": 1}}
OWN_PARTS = {
    "chat": blocks(
        "openai",
        *(Reasoning("Hm"), "So", PICTURE, CALLS[0], {"call": "a", "extra_content": {"g": "s"}}),
        {
            "reasoning_in": "thinking",
            "annotations": [{"url": "u"}],
            "reasoning_details": [{"data": "d"}],
        },
    ),
    "responses": blocks(
        "openai-responses",
        *({"type": "reasoning", "id": "r0"}, {"type": "web_search_call", "id": "w"}),
        *(Reasoning("Hm"), {"type": "reasoning", "id": "r1", "encrypted_content": "e"}),
        *("So", {"annotations": [{"url": "u"}]}, CALLS[0], {"namespace": "n"}),
    ),
    "anthropic": blocks(
        "anthropic",
        *({"signature": "alone"}, Reasoning("Hm"), {"signature": "s"}),
        {"type": "server_tool_use", "id": "w", "name": "search", "input": {"q": 1}},
        *("It says soon", {"citations": [{"url": "u"}], "length": 4}, "."),
        *(CALLS[0], {"caller": {"type": "code"}}),
    ),
    "gemini": blocks(
        "gemini",
        *({"thoughtSignature": "YQ=="}, Reasoning("Hm"), {"executableCode": {"code": "1"}}),
        *("So it is", {"thoughtSignature": "+/+/"}, PICTURE, Media(mime_type="a/b", url="gs://b")),
        *(ToolCall("f-1", "f"), {"groundingMetadata": {"queries": ["q"]}}),
    ),
    "bedrock": blocks(
        "bedrock",
        *(Reasoning("Hm"), {"signature": "s"}, {"reasoningContent": {"redactedContent": "YQ=="}}),
        *({"toolUse": SEARCH}, {"toolResult": {"toolUseId": "s", "content": [{"text": "r"}]}}),
        *("Soon", {"citationsContent": {"citations": [{"title": "t"}]}}, CALLS[0]),
    ),
}


@each_way
@pytest.mark.parametrize("protocol", OWN_PARTS)
def test_a_providers_own_blocks_keep_their_places(protocol, streamed):
    message = Message(role="assistant", parts=OWN_PARTS[protocol])
    assert Caller(protocol, message).ask(streamed=streamed).message == message


@each_protocol
def test_another_providers_blocks_are_not_sent(protocol):
    message = Message(role="assistant", parts=["So", Opaque("other", {"type": "secret"})])
    assert b"secret" not in Caller(protocol, message).send().body


@each_way
@pytest.mark.parametrize(
    ("protocol", "tool"), [("chat", {"custom": {"name": "sql"}}), ("responses", {"name": "sql"})]
)
def test_a_custom_tool_is_called_with_free_text(protocol, tool, streamed):
    call = ToolCall("a", "sql", {"input": "select 1"})
    caller = Caller(protocol, call)
    answer = caller.send({"tools": [{"type": "custom", **tool}]}, streamed=streamed)
    assert b'"input": "select 1"' in answer.body
    assert caller.read(answer).tool_calls == (call,)


@each_protocol
def test_a_failure_keeps_its_status_code_and_wait(protocol):
    caller = Caller(protocol, failure(429, "Slow.", code="quota", retry_after=1.5), failure(503))
    with pytest.raises(ModelError, match="^Slow.$") as caught:
        caller.ask()
    code = None if protocol == "ollama" else "quota"
    assert (caught.value.status, caught.value.code, caught.value.retry_after) == (429, code, 1.5)
    with pytest.raises(ModelError) as caught:
        caller.ask()
    assert (caught.value.status, caught.value.retry_after) == (503, None)


@each_protocol
def test_an_overflow_is_known_by_the_providers_words_and_is_worded_once(protocol):
    scripted = Caller(protocol, failure(400, "Too much.", code="context_length_exceeded"))
    with pytest.raises(ModelError, match=". Too much.$") as caught:
        scripted.ask()
    error = caught.value
    assert error.code == "context_length_exceeded"
    with pytest.raises(ModelError) as caught:
        Caller(protocol, error).ask()
    assert str(caught.value) == str(error)


def test_an_overflow_of_the_window_has_its_real_sizes():
    long = {"messages": [{"role": "user", "content": "word " * 8}]}
    with pytest.raises(ModelError, match="^prompt is too long: 10 tokens > 5 maximum. FakeChat"):
        Caller("anthropic", context_window=5).ask(long)


@each_protocol
def test_a_stream_that_is_cut_anywhere_is_an_error_with_no_status(protocol):
    caller = Caller(protocol, "one two three")
    answer = caller.send(streamed=True)
    for size in range(0, answer.body.index(b"three") if b"three" in answer.body else 900, 37):
        with pytest.raises(ModelError, match="cut short") as caught:
            caller.read(answer._replace(body=answer.body[:size]))
        assert caught.value.status is None


@each_protocol
@pytest.mark.parametrize("body", [b"<p>Log in", b"{}"])
def test_something_that_is_no_reply_is_an_error(protocol, body):
    with pytest.raises(ModelError, match="Is the base URL right"):
        Caller(protocol).read(Answer(200, {}, body))


@pytest.mark.parametrize(
    ("protocol", "event", "framing", "status"),
    [
        ("chat", {"error": {"code": 502, "message": "No."}}, server_sent_events, 502),
        ("chat", {"error": {"type": "server_error", "message": "No."}}, server_sent_events, 500),
        (
            "responses",
            {
                "type": "response.failed",
                "response": {"error": {"code": "rate_limit_exceeded", "message": "No."}},
            },
            server_sent_events,
            429,
        ),
        ("gemini", {"error": {"code": 503, "message": "No."}}, server_sent_events, 503),
        ("bedrock", {"throttlingException": {"message": "No."}}, amazon_events, 429),
        ("ollama", {"error": "No."}, json_lines, None),
    ],
)
def test_an_error_inside_a_stream_has_its_status(protocol, event, framing, status):
    with pytest.raises(ModelError, match="^No.$") as caught:
        streamed_events(protocol, event, framing=framing)
    assert caught.value.status == status


@pytest.mark.parametrize(
    ("headers", "error", "wait"),
    [
        ({"retry-after": "2", "retry-after-ms": "1500"}, {}, 1.5),
        ({}, {"details": [{"reason": "r"}, {"retryDelay": "7s"}]}, 7),
        ({"retry-after": "in a minute"}, {}, pytest.approx(60, abs=30)),
        ({"retry-after": "soon"}, {}, None),
    ],
)
def test_the_wait_is_read_in_each_form(headers, error, wait):
    if headers.get("retry-after") == "in a minute":
        headers = {"retry-after": formatdate(time() + 60, usegmt=True)}
    with pytest.raises(ModelError) as caught:
        Caller("chat").read(json_answer([{"error": error}], 429, headers))
    assert caught.value.retry_after == wait


def test_a_damaged_amazon_event_is_no_reply():
    caller = Caller("bedrock")
    answer = caller.send(streamed=True)
    with pytest.raises(ModelError, match="no reply"):
        caller.read(answer._replace(body=answer.body.replace(b"assistant", b"assistent")))


def test_reasoning_details_that_come_in_pieces_are_joined():
    pieces = [{"text": "Look "}, {"text": "it up.", "signature": ""}, {"signature": "s"}]
    deltas = [
        {"reasoning": p.get("text"), "reasoning_details": [{"index": 0, **p}]} for p in pieces
    ]
    events = [{"choices": [{"delta": each, "finish_reason": "stop"}]} for each in deltas]
    details = [{"index": 0, "text": "Look it up.", "signature": "s"}]
    assert streamed_events("chat", *events).message.parts == (
        Reasoning("Look it up."),
        Opaque("openai", {"reasoning_in": "reasoning", "reasoning_details": details}),
    )


def test_a_hosted_tools_streamed_input_is_put_in_its_block():
    block = {"type": "server_tool_use", "id": "w", "name": "search", "input": {}}
    pieces = [{"type": "input_json_delta", "partial_json": each} for each in ('{"q"', ": 1}")]
    response = streamed_events(
        "anthropic",
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": each} for each in pieces),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_stop"},
    )
    assert response.message.parts == (Opaque("anthropic", block | {"input": {"q": 1}}),)


def test_items_that_end_out_of_order_are_read_once():
    thought = {"type": "reasoning", "id": "r", "summary": [{"text": "A"}, {"text": "B"}]}
    text = {"type": "message", "content": [{"type": "output_text", "text": "So"}]}
    events = [
        ("reasoning_summary_text.delta", {"output_index": 0, "delta": "A"}),
        ("reasoning_summary_part.added", {"output_index": 0, "summary_index": 1}),
        ("reasoning_summary_text.delta", {"output_index": 0, "delta": "B"}),
        ("output_item.done", {"output_index": 1, "item": text}),
        ("completed", {"response": {"output": [thought, text]}}),
    ]
    response = streamed_events("responses", *({"type": f"response.{n}", **f} for n, f in events))
    assert (response.message.reasoning, response.text) == ("A\n\nB", "So")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "content_filter"),
        ({"candidates": [{"finishReason": 2}]}, "length"),
        ({"candidates": [{"finishReason": "RECITATION"}]}, "RECITATION"),
    ],
)
def test_geminis_replies_with_no_content(body, reason):
    assert Caller("gemini").read(Answer(200, {}, json.dumps(body).encode())).finish_reason == reason


@pytest.mark.parametrize(
    ("host", "key"), [("api.deepseek.com", "reasoning_content"), ("api.groq.com", "reasoning")]
)
def test_a_compatible_server_puts_reasoning_under_its_own_key(host, key):
    body = Caller("chat", reply("So", reasoning="Hm"), host=host).json()
    assert body["choices"][0]["message"][key] == "Hm"
