import json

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
CALL = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
MESSAGES = {
    "max_tokens": 9,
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
VALID = {
    "chat/completions": {
        "messages": [
            {"role": "user", "content": PARTS},
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c", "content": "2"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "response_format": {"type": "json_schema", "json_schema": {"strict": True, "schema": {}}},
        "stream_options": {"include_usage": True},
    },
    "responses": {
        "input": [
            {"role": "user", "content": PARTS},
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


@given(st.sampled_from(sorted(VALID)), st.binary() | ANY_JSON.map(json.dumps).map(str.encode))
def test_anything_else_gets_a_400(endpoint, content):
    assert status_of(endpoint, content) == 400
