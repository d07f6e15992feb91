import pytest
from openai import pydantic_function_tool
from pydantic import BaseModel, Field

from pytest_advisors import ChatClient
from pytest_advisors.integrations.anthropic import AnthropicChatModel
from pytest_advisors.integrations.openai import OpenAIChatModel


class City(BaseModel):
    name: str
    people: int | None = Field(None, ge=0)


class Trip(BaseModel):
    stops: list[City]


class 旅程(BaseModel):
    start: City = Field(description="Where it begins.")
    then: "旅程 | None" = None


class Tagged(BaseModel):
    tags: dict[str, str]


class Unique(BaseModel):
    tags: set[str]


@pytest.fixture
def ask(fake_model, fake_llm_api, idle_url):
    def ask(adapter, shape, answer, mode=ChatClient.call, **options):
        fake_model.script(answer)
        client = ChatClient(adapter("m", base_url=idle_url, options=options), native_output=True)
        return mode(client, "Where?", output=shape).output, fake_model.prompts[-1].options

    return ask


def test_openai_gets_the_strict_schema_that_its_sdk_would_make(ask, each_mode):
    output, sent = ask(OpenAIChatModel, Trip, {"stops": [{"name": "Oslo"}]}, each_mode)
    assert output == Trip(stops=[City(name="Oslo")])
    expected = pydantic_function_tool(Trip)["function"]["parameters"]
    for shape in (expected, expected["$defs"]["City"]):
        for field in shape["properties"].values():
            del field["title"]
    wanted = {"name": "Trip", "schema": expected, "strict": True}
    assert sent == {"response_format": {"type": "json_schema", "json_schema": wanted}}


def test_a_model_that_contains_itself_is_sent_as_an_object(ask):
    _, sent = ask(OpenAIChatModel, 旅程, {"start": {"name": "Oslo"}})
    wanted = sent["response_format"]["json_schema"]
    assert (wanted["name"], wanted["strict"], wanted["schema"]["type"]) == ("__", True, "object")
    assert wanted["schema"]["properties"]["start"]["anyOf"] == [{"$ref": "#/$defs/City"}]


@pytest.mark.parametrize(("shape", "tags"), [(Tagged, {"a": "b"}), (Unique, ["a"])])
def test_what_strict_mode_cannot_take_is_sent_without_it(ask, shape, tags):
    output, sent = ask(OpenAIChatModel, shape, {"tags": tags})
    assert (output, sent["response_format"]["json_schema"]["strict"]) == (shape(tags=tags), False)


def test_anthropic_gets_its_format_beside_the_users_settings(ask, each_mode):
    answer, config = {"items": [{"name": "Oslo"}]}, {"effort": "low"}
    output, sent = ask(AnthropicChatModel, list[City], answer, each_mode, output_config=config)
    assert (output, sent["output_config"]["effort"]) == ([City(name="Oslo")], "low")
    schema = sent["output_config"]["format"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["items"], False)


def test_anthropic_refuses_a_field_that_it_would_leave_empty(idle_url, fake_llm_api):
    client = ChatClient(AnthropicChatModel("m", base_url=idle_url), native_output=True)
    with pytest.raises(TypeError, match="cannot enforce Tagged.*native_output=False"):
        client.call("Where?", output=Tagged)
