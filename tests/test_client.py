import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from pytest_advisors import (
    Advisor,
    ChatClient,
    ChatModel,
    FakeChatModel,
    InvalidAdvisor,
    LlmJudgeAdvisor,
    Message,
    MessageChatMemoryAdvisor,
    OutputError,
    Response,
    SafeGuardAdvisor,
    TemplateError,
    TokenUsageAdvisor,
    When,
    reply,
    tool_call,
)
from tests.support import Blocking, Pass, Writes, lines


class City(BaseModel):
    name: str


def names(client):
    return [advisor.name for advisor in client.advisors]


def test_ties_keep_their_listed_order_and_any_order_runs(fake_model, each_mode):
    advisors = [Pass(name="Last", order=sys.maxsize), Pass(name="A"), Pass(name="B")]
    client = ChatClient(fake_model.script("ok"), advisors)
    trace = each_mode(client, "hi", advisors=[Pass(name="C"), Pass(name="First", order=-1)]).trace
    assert trace.order == ["First", "A", "B", "C", "Last"]
    assert names(client) == ["A", "B", "Last"]


def test_the_second_of_one_name_as_listed_is_numbered(fake_model):
    shared = Pass()
    client = ChatClient(fake_model.script("ok"), [shared, shared, Pass(order=-1)])
    assert names(client) == client.call("hi").trace.order == ["Pass#3", "Pass", "Pass#2"]
    assert shared.name == "Pass"


def test_defaults_merge_with_a_requests_arguments(fake_model, each_mode):
    client = ChatClient(
        fake_model.script("1", "2"), system="A", options={"a": 1, "b": 1}, context={"x": 1, "y": 1}
    )
    response = each_mode(
        client, "hi", system="B", options={"b": 2}, context={"y": 2}, conversation_id="c"
    )
    assert response.context == {"x": 1, "y": 2, "conversation_id": "c"}
    assert each_mode(client, [Message.user("again")]).context == {"x": 1, "y": 1}
    assert [(p.system_text, p.options) for p in fake_model.prompts] == [
        ("B", {"a": 1, "b": 2}),
        ("A", {"a": 1, "b": 1}),
    ]


def test_a_tool_advisor_is_added_outside_the_first_judge_or_innermost(fake_model, fake_tools):
    fake_tools.add("pay", returns="paid")
    judged = [Pass(), LlmJudgeAdvisor(FakeChatModel()), Pass(name="Z")]
    assert names(ChatClient(fake_model, judged, tools=fake_tools))[1:3] == [
        "ToolCallingAdvisor",
        "LlmJudgeAdvisor",
    ]
    response = ChatClient(fake_model.script(tool_call("pay"), "ok"), [Pass()]).call(
        "hi", tools=fake_tools
    )
    assert response.trace.order == ["Pass", "ToolCallingAdvisor"]


@pytest.mark.parametrize("text", ['{"a": {b}}', "{", "{name}"])
def test_without_params_nothing_is_a_template(fake_model, text):
    ChatClient(fake_model.script("ok"), system=text).call(text)
    assert lines(fake_model.prompts[0].messages) == [f"system: {text}", f"user: {text}"]


def test_params_fill_once(fake_model):
    client = ChatClient(fake_model.script("1", "2"), system='You are {a}. {"json": 1}')
    client.call("{b}", params={"a": "{b}", "b": r"{a}\1"})
    client.call("what is {x} in Python?", params={"a": "a tutor"})
    assert lines(fake_model.prompts[0].messages) == [
        'system: You are {b}. {"json": 1}',
        r"user: {a}\1",
    ]
    assert fake_model.prompts[1].user_text == "what is {x} in Python?"


def test_a_placeholder_with_no_value_is_named(fake_model):
    with pytest.raises(TemplateError, match="user text has {nmae}.*Did you mean 'name'"):
        ChatClient(fake_model).call("Hi {nmae}", params={"name": "x"})
    with pytest.raises(TemplateError, match="system text has {who}"):
        ChatClient(fake_model, system="{who}").call("Hi", params={})


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "<think>Oslo</think>"}',
        '```json\r\n{"name": "<think>Oslo</think>"}\r\n```',
        '<THINK>hm {}\n</THINK> <reasoning>so</reasoning>\n```{"name": "<think>Oslo</think>"}```',
    ],
)
def test_output_is_read_through_fences_and_reasoning(fake_model, chat_memory, each_mode, text):
    client = ChatClient(fake_model.script(text), [MessageChatMemoryAdvisor(chat_memory)])
    response = each_mode(client, "Where?", output=City, conversation_id="c")
    assert response.output == City(name="<think>Oslo</think>")
    assert '"required": ["name"]' in fake_model.prompts[0].user_text
    assert chat_memory.get("c")[0].text == "Where?"


def test_unreadable_output_raises_and_a_refusal_leaves_none(fake_model, each_mode):
    fake_model.script(reply('{"na', finish_reason="length"), reply("No.", finish_reason="refusal"))
    client = ChatClient(fake_model, [SafeGuardAdvisor(["bomb"])])
    with pytest.raises(OutputError, match="not a valid City.*cut off") as caught:
        each_mode(client, "Where?", output=City)
    assert caught.value.text == '{"na'
    assert each_mode(client, "Where?", output=City).output is None
    assert each_mode(client, "bomb", output=City).output is None


def test_override_swaps_the_model_for_all_threads():
    client = ChatClient(FakeChatModel(default="real"))
    with client.override(model=FakeChatModel(default="fake")), ThreadPoolExecutor() as pool:
        assert pool.submit(client.call, "hi").result().text == "fake"
    assert client.call("hi").text == "real"


def test_threads_and_tasks_share_a_client():
    client = ChatClient(FakeChatModel(default=lambda p: p.user_text), [Writes(a=1), Blocking()])
    texts = [f"number {n}" for n in range(60)]

    async def streamed(text):
        return "".join([chunk.text async for chunk in client.astream(text)])

    async def together():
        return await asyncio.gather(*map(streamed, texts))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda t: "".join(c.text for c in client.stream(t)), texts)) == texts
    assert asyncio.run(together()) == texts


def test_a_model_needs_only_call(each_mode):
    class Echo(ChatModel):
        def call(self, prompt):
            return Response(message=Message.assistant(prompt.user_text))

    response = each_mode(ChatClient(Echo()), "hi")
    assert (each_mode.delivered, response.finish_reason, response.usage) == ("hi", "stop", None)
    assert response.trace.events == [("model", "Echo")]


def test_a_model_that_returns_text_is_told_what_to_return(each_mode):
    class Bare(ChatModel):
        def call(self, prompt):
            return "hi"

    with pytest.raises(TypeError, match="Bare returned str.*Response"):
        each_mode(ChatClient(Bare()), "hi")


class Misspelled(Advisor):
    def befor(self, request):
        return request


class NotAsync(Advisor):
    def advise(self, request, chain):
        return request.reply("x")


@pytest.mark.parametrize(
    ("advisors", "message"),
    [
        ([Misspelled()], "Misspelled has no hook.*'befor'. Did you mean 'before'"),
        ([NotAsync()], "NotAsync.advise must be `async def`"),
        ([Pass], r"List an instance: Pass\(\)"),
        ([object()], "object is not an advisor"),
        (Pass(), "must be a list"),
    ],
)
def test_a_bad_advisor_is_refused_when_the_client_is_built(fake_model, advisors, message):
    with pytest.raises(InvalidAdvisor, match=message):
        ChatClient(fake_model, advisors)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda client: ChatClient("gpt"), "must be a ChatModel"),
        (lambda client: client.call("hi", conversation="c"), "Did you mean 'conversation_id'"),
        (lambda client: client.stream("hi", temperature=1), "go in options="),
        (lambda client: client.call([{"role": "user"}]), "Expected a Message"),
        (lambda client: client.call([]), "nothing to send"),
        (lambda client: client.call("hi", output=dict), "pydantic model class"),
    ],
)
def test_misuse_is_named(fake_model, misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse(ChatClient(fake_model))


@pytest.mark.parametrize("kind", [Pass, Writes, Blocking])
def test_the_longest_chain_runs_and_a_longer_one_is_refused(fake_model, each_mode, kind):
    client = ChatClient(fake_model.script("ok"), [kind() for _ in range(64)])
    assert len(each_mode(client, "hi").trace.order) == 64
    with pytest.raises(ValueError, match="up to 64 advisors"):
        each_mode(client, "hi", advisors=[kind()])


def test_params_that_nothing_can_use_are_refused(fake_model):
    with pytest.raises(TemplateError, match="Message objects are data"):
        ChatClient(fake_model).call([Message.user("Hi {a}")], params={"a": 1})


async def _async_hook(self, request, chain): ...


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: type("A", (Pass,), {"advise_call": print})(), "would never run"),
        (lambda: type("A", (Advisor,), {"advise_call": _async_hook})(), "must be plain"),
        (lambda: Pass(order="1"), "order must be a number"),
        (lambda: When(True, Pass()), "a function of the request"),
        (lambda: TokenUsageAdvisor({}), "Expected a UsageStore"),
    ],
)
def test_a_mistake_in_an_advisor_is_named_before_any_request(fake_model, build, message):
    with pytest.raises(TypeError, match=message):
        ChatClient(fake_model, [build()])
