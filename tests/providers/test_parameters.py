"""The fake takes a parameter in just the JSON types that the provider's SDK declares."""

from collections import abc
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import pytest
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import is_typeddict

from pytest_advisors import ModelError
from pytest_advisors.providers import _parameters
from tests.providers.support import Caller

SDKS = {
    "chat": (CompletionCreateParamsStreaming, _parameters.CHAT),
    "responses": (ResponseCreateParamsStreaming, _parameters.RESPONSES),
    "anthropic": (MessageCreateParamsStreaming, _parameters.MESSAGES),
}
IN_HEADERS = {"betas", "user_profile_id", "workspace_id"}
SAMPLES = ["a", True, 1, 0.5, {}, ["a"], [{}], [1]]
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "f"}}],
    "responses": [{"type": "function", "name": "f"}],
    "anthropic": [{"name": "f", "input_schema": {}}],
}
SCHEMA = {"name": "n", "schema": {}}


def choices(hint):
    if get_origin(hint) in (Union, UnionType):
        return [each for inner in get_args(hint) for each in choices(inner)]
    return [] if hint is NoneType else [hint]


def sdk_takes(hint, value):
    def fits(choice):
        origin, inner = get_origin(choice), get_args(choice)
        if origin is Literal:
            return type(value) is type(inner[0])
        if origin in (list, abc.Iterable, abc.Sequence):
            return isinstance(value, list) and sdk_takes(inner[0], value[0])
        if origin is dict or is_typeddict(choice):
            return isinstance(value, dict)
        return type(value) is choice or (choice, type(value)) == (float, int)

    return any(map(fits, choices(hint)))


@pytest.mark.parametrize("protocol", SDKS)
def test_the_types_are_those_of_the_sdk(protocol):
    declared, ours = SDKS[protocol]
    differences = [
        (name, value)
        for name, hint in get_type_hints(declared).items()
        for value in SAMPLES
        if name not in IN_HEADERS and sdk_takes(hint, value) == any(ours.mistyped({name: value}))
    ]
    assert differences == []


@pytest.mark.parametrize("protocol", SDKS)
def test_the_shapes_are_those_of_the_sdk(protocol):
    declared, ours = SDKS[protocol]
    for path, shape in ours.shapes.items():
        kinds = [declared]
        for key in path.split("."):
            kinds = list(filter(is_typeddict, choices(get_type_hints(kinds[0])[key])))
        required = {
            tag: {
                name
                for name, hint in get_type_hints(kind, include_extras=True).items()
                if "Required" in str(get_origin(hint)) and name != "type"
            }
            for kind in kinds
            for tag in get_args(get_type_hints(kind)["type"])
        }
        assert {tag: set(keys) for tag, keys in shape.needs.items()}.items() <= required.items()
        assert not required.keys() & set(shape.foreign)


WRONG = [
    ("chat", {"user": 5}, "^Invalid type for 'user'.* user must be a string, not an integer"),
    ("chat", {"stop": 5}, "stop must be a string or a list of strings, not an integer"),
    ("chat", {"stop": ["a", 5]}, "holds a string and an integer"),
    ("chat", {"seed": 1.5}, "seed must be an integer, not a number"),
    ("chat", {"temperature": True}, "must be a number, not a boolean"),
    ("chat", {"response_format": "json_object"}, "must be an object, not a string"),
    ("chat", {"response_format": {"properties": {}}}, "response_format has no 'type'"),
    ("chat", {"response_format": {"type": "object"}}, "the type 'object'"),
    ("chat", {"response_format": {"type": "json_schema", **SCHEMA}}, "needs 'json_schema'"),
    ("chat", {"tool_choice": {"type": "any"}}, "the type 'any', which this protocol does not"),
    ("chat", {"tool_choice": {"type": "function", "name": "f"}}, "needs 'function'"),
    ("chat", {"model": ""}, "model is empty"),
    ("responses", {"reasoning": "high"}, "must be an object"),
    ("responses", {"tool_choice": {"type": "tool", "name": "f"}}, "the type 'tool'"),
    ("responses", {"tool_choice": TOOLS["chat"][0]}, "needs 'name'"),
    ("responses", {"text": {"format": "json_object"}}, "text.format must be an object"),
    ("responses", {"text": {"format": {"type": "json_schema", "json_schema": SCHEMA}}}, "needs"),
    ("responses", {"model": ""}, "model is empty"),
    ("anthropic", {"stop_sequences": "END"}, "^stop_sequences: Input should be a valid list"),
    ("anthropic", {"thinking": True}, "^thinking: Input should be a valid dictionary"),
    ("anthropic", {"thinking": {"budget_tokens": 1024}}, "thinking has no 'type'"),
    ("anthropic", {"top_k": "5"}, "must be an integer"),
    ("anthropic", {"tool_choice": TOOLS["chat"][0]}, "the type 'function'"),
    ("anthropic", {"output_config": {"format": {"type": "json_object"}}}, "'json_object'"),
    ("anthropic", {"model": ""}, "model is empty"),
]


@pytest.mark.parametrize(("protocol", "changes", "words"), WRONG)
def test_a_wrong_type_or_shape_is_rejected_except_at_anothers_host(protocol, changes, words):
    changes = changes | {"tools": TOOLS[protocol]}
    caller = Caller(protocol)
    with pytest.raises(ModelError, match=words) as caught:
        caller.ask(changes)
    assert caught.value.status == 400
    assert caller.model._problems()
    assert Caller(protocol, host="openrouter.ai").ask(changes).text == "OK"


@pytest.mark.parametrize("protocol", SDKS)
@pytest.mark.parametrize(
    "changes",
    [
        {"of_next_year": [1, "a"]},
        {"service_tier": "of_next_year"},
        {"tool_choice": {"type": "of_next_year"}},
        {"tool_choice": None, "metadata": None},
        {"top_logprobs": 2.0, "top_k": 2.0, "temperature": 1},
        {"include": [], "mcp_servers": [], "modalities": []},
    ],
    ids=str,
)
def test_what_is_new_null_or_as_good_is_accepted(protocol, changes):
    assert Caller(protocol).ask(changes | {"tools": TOOLS[protocol]}).text == "OK"


@pytest.mark.parametrize("model", ["", None])
def test_azure_needs_no_model_beside_its_deployment(model):
    caller = Caller("chat")
    caller.path = "/openai/deployments/mine/chat/completions"
    assert caller.json({"model": model})["model"] == "mine"


@pytest.mark.parametrize(
    ("name", "bad", "good"),
    [("maxOutputTokens", 0, 1), ("presencePenalty", 2.5, 1.5), ("frequencyPenalty", -3, -2)],
)
def test_gemini_holds_a_setting_to_its_range(name, bad, good):
    with pytest.raises(ModelError, match=f"{name} is {bad}, and must be"):
        Caller("gemini").ask({"generationConfig": {name: bad}})
    assert Caller("gemini").ask({"generationConfig": {name: good}}).text == "OK"


@pytest.mark.parametrize(
    ("protocol", "changes", "words"),
    [
        ("responses", {"response_format": {"type": "json_object"}}, "here it is text.format"),
        ("chat", {"messages": [{"role": "user", "content": {"a": 1}}]}, "a string or a list"),
    ],
)
def test_a_rejection_names_the_real_mistake(protocol, changes, words):
    with pytest.raises(ModelError, match=words):
        Caller(protocol).ask(changes)


@pytest.mark.parametrize(
    "thinking", [{"type": "adaptive"}, {"type": "enabled", "budget_tokens": 1024}]
)
def test_claude_takes_no_temperature_while_it_thinks(thinking):
    with pytest.raises(ModelError, match="may only be set to 1"):
        Caller("anthropic").ask({"thinking": thinking, "temperature": 0.2})
    assert Caller("anthropic").ask({"thinking": thinking, "temperature": 1}).text == "OK"
