"""Parity and isolation on code that calls an SDK by itself."""

import sqlite3
from collections import defaultdict
from contextlib import closing, nullcontext

import openai
import pytest

from pytest_advisors import (
    ChatApp,
    FakeTools,
    Message,
    Prompt,
    assert_conversations_isolated,
    assert_stream_parity,
    reply,
    tool_call,
)


@pytest.fixture(scope="module")
def sdk(idle_url):
    with openai.OpenAI(base_url=idle_url, api_key="none") as sdk:
        yield sdk


class Bot:
    def __init__(self, sdk):
        self.create = sdk.chat.completions.create
        self.histories = defaultdict(list)

    def messages(self, text, conversation_id):
        history = self.histories[conversation_id]
        history.append({"role": "user", "content": f"{conversation_id}: {text}"})
        return history

    def chat(self, text, conversation_id):
        done = self.create(model="m", messages=self.messages(text, conversation_id))
        return self.shown(done.choices[0].message.content)

    def stream(self, text, conversation_id):
        messages = self.messages(text, conversation_id)
        for chunk in self.create(model="m", messages=messages, stream=True):
            yield self.shown(chunk.choices[0].delta.content)

    def shown(self, text):
        return text

    def app(self):
        return ChatApp(call=self.chat, stream=self.stream)


class Redacts(Bot):
    def shown(self, text):
        return text and text.replace("secret", "***")


def test_a_sound_application_passes_as_it_is_or_built_on_a_model(sdk):
    assert_stream_parity(Bot(sdk).app(), "Hi", "Again")
    assert_stream_parity(lambda model: Bot(sdk).app(), "Hi")
    assert_conversations_isolated(Bot(sdk).app())


def test_a_redactor_that_works_piece_by_piece_is_caught(sdk, fake_model, fake_llm_api):
    fake_model.default = "The secret is out."
    with pytest.raises(AssertionError, match="every character part at the application"):
        assert_stream_parity(lambda: Redacts(sdk).app(), "Hi")


def test_replies_from_a_server_are_cut_anew_too(fake_model, fake_llm_server):
    fake_model.default = "The secret is out."
    with (
        openai.OpenAI(base_url=fake_llm_server.url, api_key="none") as sdk,
        pytest.raises(AssertionError, match="every character part at the application"),
    ):
        assert_stream_parity(Redacts(sdk).app(), "Hi")


def test_a_prompt_that_differs_in_one_mode_is_caught(sdk):
    def build(model):
        model.script("Hello.")
        bot = Bot(sdk)
        return ChatApp(call=bot.chat, stream=lambda text, id: bot.stream(f"{text}!", id))

    with pytest.raises(AssertionError, match="(?s)The prompt of model call 1.*parity: Hi!"):
        assert_stream_parity(build, "Hi")


def test_a_preamble_may_precede_an_applications_answer(sdk):
    def stream(text, conversation_id):
        messages = [{"role": "user", "content": text}]
        first = sdk.chat.completions.create(model="m", messages=messages).choices[0].message
        yield first.content
        messages += [first, {"role": "tool", "tool_call_id": "call_1", "content": "Rain"}]
        yield sdk.chat.completions.create(model="m", messages=messages).choices[0].message.content

    def build(model):
        model.script(reply("Looking. ", tool_calls=tool_call("f")), "Rain.")
        return ChatApp(call=lambda *turn: [*stream(*turn)][-1], stream=stream)

    assert_stream_parity(build, "Hi")


def test_a_shared_history_is_caught(sdk):
    class Shares(Bot):
        def messages(self, text, conversation_id):
            return super().messages(text, "everyone")

    with pytest.raises(AssertionError, match="^The application put text .* into a prompt of"):
        assert_conversations_isolated(lambda model: Shares(sdk).app())


def test_state_that_threads_share_is_caught(sdk):
    class Echoes(Bot):
        def chat(self, text, conversation_id):
            self.question = text
            return f"{super().chat(text, conversation_id)} You asked: {self.question}"

    with pytest.raises(AssertionError, match="^The application put text .* into a response of"):
        assert_conversations_isolated(ChatApp(call=Echoes(sdk).chat))


def test_an_async_application(idle_url):
    async def astream(text, conversation_id):
        messages = [{"role": "user", "content": text}]
        async for chunk in await create(model="m", messages=messages, stream=True):
            kept.append(chunk.choices[0].delta.content or "")
            yield "".join(kept[-2:-1])

    async def acall(text, conversation_id):
        return "".join([piece async for piece in astream(text, conversation_id)])

    kept = []
    create = openai.AsyncOpenAI(base_url=idle_url, api_key="none").chat.completions.create
    app = ChatApp(acall=acall, astream=astream)
    assert_stream_parity(app, "Hi")
    with pytest.raises(AssertionError, match="^The application put text"):
        assert_conversations_isolated(app)


def test_an_application_that_cannot_run_on_threads_is_told_so(sdk):
    def chat(text, conversation_id):
        database.execute("select 1")
        return Bot(sdk).chat(text, conversation_id)

    with (
        closing(sqlite3.connect(":memory:")) as database,
        pytest.warns(UserWarning, match="were not checked.*ProgrammingError"),
    ):
        assert_conversations_isolated(ChatApp(call=chat))


def test_an_application_that_never_asks_the_model_is_no_pass():
    app = ChatApp(call=lambda *turn: "Sorry.", stream=lambda *turn: ["Sorry."])
    with pytest.raises(AssertionError, match="No request reached a fake model"):
        assert_stream_parity(app, "Hi")
    with pytest.raises(AssertionError, match="reached the model, so nothing was checked"):
        assert_conversations_isolated(app)


def test_a_function_of_the_wrong_kind_is_named():
    async def chat(text, conversation_id): ...

    with pytest.raises(TypeError, match="ChatApp's call must give text, not <coroutine"):
        assert_conversations_isolated(ChatApp(call=chat))


def test_an_application_that_gives_no_text_in_any_mode_has_no_parity(sdk):
    def call(text, conversation_id):
        return Bot(sdk).chat(text, conversation_id)[:0]

    with pytest.raises(AssertionError, match="gave no text, so parity checked nothing"):
        assert_stream_parity(ChatApp(call=call, stream=lambda *given: [call(*given)]), "Hi")


def test_a_mode_that_never_reaches_the_model_is_not_isolated(sdk):
    app = ChatApp(call=Bot(sdk).chat, stream=lambda *given: ["Sorry."])
    with pytest.raises(AssertionError, match="reached the model in stream.*got 'Sorry.'"):
        assert_conversations_isolated(app)


def test_a_stream_that_asks_for_another_model_has_no_parity(sdk):
    cheap = Bot(sdk)
    cheap.create = lambda **given: sdk.chat.completions.create(**given | {"model": "mini"})
    with pytest.raises(AssertionError, match=r'(?s)option model.*"m".*"mini"'):
        assert_stream_parity(ChatApp(call=Bot(sdk).chat, stream=cheap.stream), "Hi")


def test_a_stream_function_that_returns_all_its_text_is_no_stream(sdk):
    with pytest.raises(TypeError, match="stream must give pieces of text"):
        assert_stream_parity(ChatApp(call=Bot(sdk).chat, stream=Bot(sdk).chat), "Hi")


@pytest.mark.parametrize(
    ("before", "agrees"),
    [("Looking.\n\n", True), ("L***.", True), ("Looking.{}", False), ("Rain.", False)],
)
def test_a_preamble_excuses_no_other_text_before_the_answer(before, agrees):
    def build(model):
        model.script(reply("Looking.", tool_calls=tool_call("f")), "Rain.")
        first = Prompt(messages=[Message.user("Hi")], tools=[FakeTools().add("f")])

        def stream(text, conversation_id):
            asking = model.call(first).message
            result = Message.tool(asking.tool_calls[0].id, "{}")
            answer = model.call(Prompt(messages=[*first.messages, asking.with_text(""), result]))
            return [before, answer.text]

        return ChatApp(call=lambda *turn: stream(*turn)[-1], stream=stream)

    with nullcontext() if agrees else pytest.raises(AssertionError, match="The text that the call"):
        assert_stream_parity(build, "Hi")
