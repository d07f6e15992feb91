import pytest
from pydantic import BaseModel

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    LlmJudgeAdvisor,
    OutputError,
    StructuredOutputValidationAdvisor,
)


class City(BaseModel):
    name: str


def read(text, shape=City):
    return ChatClient(FakeChatModel(text)).call("Where?", output=shape).output


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('好的：\n```json\n{"name": "Oslo"}\n```\n还有吗？', "Oslo"),
        ('Run ```ls```, then:\n```JSON\n{"name": "Oslo"}\n```', "Oslo"),
        ('```{"name": "Oslo"}``` That is: ```{"name":"Oslo"}```', "Oslo"),
        ('Here:\n```json\n{"name": "```a```"}\n```', "```a```"),
        ('{"name": "```{}```"}', "```{}```"),
    ],
)
def test_a_fence_with_words_around_it_is_read(text, name):
    assert read(text) == City(name=name)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('Either ```{"name": "Oslo"}``` or ```{"name": "Rome"}```', "Several code blocks fit"),
        ("Here: ```json\n{}\n```", "name: Field required"),
        ('Here: ```json\n{"name": "Os', "Invalid JSON"),
    ],
)
def test_an_unreadable_fence_is_an_error_that_says_why(text, problem):
    with pytest.raises(OutputError, match=problem):
        read(text)


def test_output_may_be_a_list(fake_model, each_mode):
    fake_model.script([{}], [{"name": "Oslo"}])
    client = ChatClient(fake_model, [StructuredOutputValidationAdvisor(list[City])])
    assert each_mode(client, "Where?", output=list[City]).output == [City(name="Oslo")]
    assert fake_model.prompts[0].user_text.endswith('"type": "array"}')
    assert "0.name: Field required" in fake_model.prompts[1].user_text


def test_an_empty_list_is_an_answer_and_an_object_is_not():
    assert read("[]", list[City]) == []
    with pytest.raises(OutputError, match=r"not a valid list\[City\]"):
        read('{"name": "Oslo"}', list[City])


@pytest.mark.parametrize("shape", [list, list[str], [City], dict[str, City]], ids=str)
def test_other_shapes_are_refused(shape):
    with pytest.raises(TypeError, match=r"pydantic model class.*list\[Model\]"):
        ChatClient(FakeChatModel()).call("Where?", output=shape)


def test_native_output_sends_the_schema_as_an_option(fake_model, each_mode):
    fake_model.script({"name": "Oslo"}, {"items": [{"name": "Rome"}]}, {"name": "Bern"}, "Hello")
    client = ChatClient(fake_model, native_output=True)
    assert each_mode(client, "Where?", output=City).output == City(name="Oslo")
    assert each_mode(client, "Where?", output=list[City]).output == [City(name="Rome")]
    each_mode(client, "Where?", output=City, native_output=False)
    each_mode(client, "Hi")
    one, many, prompted, plain = fake_model.prompts
    assert (one.user_text, one.options["output_schema"]["required"]) == ("Where?", ["name"])
    assert many.options["output_schema"]["properties"]["items"]["type"] == "array"
    assert (prompted.options, plain.options, "JSON Schema" in prompted.user_text) == ({}, {}, True)


@pytest.mark.parametrize(
    "build",
    [
        lambda model: LlmJudgeAdvisor(model, native_output=True),
        lambda model: LlmJudgeAdvisor(ChatClient(model), native_output=True),
        lambda model: LlmJudgeAdvisor(ChatClient(model, native_output=True)),
    ],
)
def test_a_judge_can_use_native_output(fake_judge, build):
    ChatClient(FakeChatModel("Oslo"), [build(fake_judge.script({"score": 1}))]).call("Where?")
    [prompt] = fake_judge.prompts
    assert prompt.user_text.endswith("</answer>")
    assert prompt.options["output_schema"]["title"] == "Verdict"
