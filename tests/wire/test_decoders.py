import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_advisors import FakeChatModel, reply, tool_call
from pytest_advisors.engine._stepping import finish
from pytest_advisors.providers._http import RawRequest
from pytest_advisors.wire._provider import FakeProvider

PARTS = [
    {"type": "text", "text": "Hi"},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}},
    {"type": "input_audio", "input_audio": {"data": "aGk=", "format": "wav"}},
]
SCHEMA = {"type": "object", "properties": {"a": {"anyOf": []}}, "required": ["a"], "items": {}}
FUNCTION = {"name": "f", "strict": True, "parameters": SCHEMA | {"additionalProperties": False}}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
MESSAGES = {
    "max_tokens": 2000,
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "tools": [{"name": "f", "input_schema": {}}],
    "system": "Be brief.",
    "messages": [
        {"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "u"}}]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "2"}]},
    ],
}
RESULT = {
    "functionResponse": {"name": "f", "response": {}, "parts": [{"fileData": {"fileUri": "u"}}]}
}
GEMINI = {
    "contents": [
        {"parts": [{"text": "Hi"}, {"inlineData": {"mimeType": "a/b", "data": "aGk="}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "f"}, "thoughtSignature": "s"}]},
        {"parts": [RESULT]},
    ],
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "tools": [{"functionDeclarations": [{"name": "f"}], "googleSearch": {}}],
    "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}},
    "generationConfig": {"temperature": 1},
}
DOCUMENT = {"document": {"name": "a", "format": "md", "source": {"bytes": "aGk="}}}
THOUGHT = {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "s"}}}
CONVERSE = {
    "messages": [
        {"role": "user", "content": [{"text": "Hi"}, DOCUMENT]},
        {
            "role": "assistant",
            "content": [THOUGHT, {"toolUse": {"toolUseId": "c", "name": "f", "input": {}}}],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": 1}]}}]},
    ],
    "toolConfig": {
        "tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": {}}}}],
        "toolChoice": {"tool": {"name": "f"}},
    },
}
OLLAMA = {
    "messages": [
        {"role": "assistant", "images": ["aGk="], "tool_calls": [{"function": {"name": "f"}}]},
        {"role": "tool", "tool_name": "f", "content": "2"},
    ]
}
VALID = {
    "models/m:generateContent": GEMINI,
    "models/m:batchEmbedContents": {"requests": [{"content": {"parts": [{"text": "a"}]}}]},
    "model/m/converse": CONVERSE,
    "model/m/count-tokens": {"input": {"converse": CONVERSE}},
    "api/chat": OLLAMA,
    "chat/completions": {
        "messages": [
            {"role": "user", "content": PARTS},
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c", "content": "2"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "response_format": {"type": "json_schema", "json_schema": {"strict": True, "schema": {}}},
    },
    "responses": {
        "input": [
            {"role": "user", "content": [{"type": "input_image", "image_url": "u"}]},
            {"type": "reasoning", "id": "r", "summary": [{"text": "Hm"}]},
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "2"},
        ],
        "tools": [FUNCTION],
        "text": {"format": {"type": "text"}},
    },
    "messages": MESSAGES,
    "messages/count_tokens": MESSAGES,
    "embeddings": {"input": ["a", [1, 2]], "dimensions": 4},
}
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


def status_of(endpoint, content):
    provider = FakeProvider(FakeChatModel(default=reply("a b", tool_calls=tool_call("f"))))
    answer = finish(provider._answer(RawRequest("POST", "", f"/v1/{endpoint}", {}, content), None))
    sent = answer.body if isinstance(answer.body, bytes) else b"".join(answer.body)
    assert b"The script raised" not in sent
    return answer.status


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@given(st.sampled_from(sorted(VALID)), st.booleans(), st.data())
def test_a_damaged_request_gets_an_answer_or_a_400(endpoint, stream, data):
    body = json.loads(json.dumps({"model": "m", "stream": stream, **VALID[endpoint]}))
    assert status_of(endpoint, json.dumps(body).encode()) == 200
    for _ in range(3):
        found = list(places(body))
        owner, key = found[data.draw(st.integers(0, len(found) - 1))]
        if data.draw(st.booleans()) and len(found) > 3:
            del owner[key]
        else:
            owner[key] = data.draw(ANY_JSON)
        assert status_of(endpoint, json.dumps(body).encode()) in (200, 400)


@pytest.mark.parametrize("endpoint", VALID)
def test_no_single_value_of_the_wrong_type_is_a_crash(endpoint):
    body = json.loads(json.dumps({"model": "m", **VALID[endpoint]}))
    for owner, key in list(places(body)):
        right = owner[key]
        for owner[key] in (None, 1, "x", [], [1], [{}], {}, {"type": []}):
            assert status_of(endpoint, json.dumps(body).encode()) in (200, 400), body
        owner[key] = right


@given(
    st.sampled_from(["chat/completions", "responses", "messages", "embeddings"]),
    st.binary() | ANY_JSON.map(json.dumps).map(str.encode),
)
def test_anything_else_gets_a_400(endpoint, content):
    assert status_of(endpoint, content) == 400
