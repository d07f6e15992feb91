import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_advisors import (
    ChatApp,
    ChatClient,
    ChatModel,
    FakeChatModel,
    InvalidPrompt,
    LlmJudgeAdvisor,
    Media,
    Message,
    MessageChatMemoryAdvisor,
    Prompt,
    SafeGuardAdvisor,
    StreamAdvisor,
    TokenWindowChatMemory,
    WeakTestWarning,
    assert_conversations_isolated,
    assert_streams_live,
    assert_window,
    reference_chain,
    reply,
)
from pytest_advisors.strategies import awkward_text, chunkings, conversations
from tests.support import Blocking, Pass, Redact, Shout, turn


class Gathers(StreamAdvisor):
    def advise_stream(self, request, chain):
        yield from list(chain.next_stream(request))


def test_a_live_chain_passes(chat_memory):
    chain = [*reference_chain(blocked=["x"], memory=chat_memory), Shout(), Blocking()]
    client = ChatClient(FakeChatModel("a b"), chain)
    assert assert_streams_live(client, "Hi", conversation_id="c").text == "A B"


@pytest.mark.parametrize(
    ("advisor", "text", "cause"),
    [
        (Redact(), "a b", "Redact held the chunks"),
        (Gathers(), "a b", "Gathers held the chunks"),
        (LlmJudgeAdvisor(FakeChatModel({"score": 1})), "a b", "LlmJudgeAdvisor held the chunks"),
        (SafeGuardAdvisor(["Hi"]), "a b", "SafeGuardAdvisor answered without the model"),
        (Shout(), "", "the model's last reply had no text"),
    ],
)
def test_whoever_holds_the_stream_is_named(advisor, text, cause):
    with pytest.raises(AssertionError, match=f"did not stream live: {cause}"):
        assert_streams_live(ChatClient(FakeChatModel(text), [Pass(), advisor, Pass()]), "Hi")


def test_reasoning_that_arrives_early_is_not_the_answer():
    class HoldsText(StreamAdvisor):
        def advise_stream(self, request, chain):
            held = []
            for chunk in chain.next_stream(request):
                if chunk.reasoning:
                    yield chunk
                else:
                    held.append(chunk)
            yield from held

    client = ChatClient(FakeChatModel(reply("a b", reasoning="Let me see.")), [HoldsText()])
    with pytest.raises(AssertionError, match="did not stream live: HoldsText"):
        assert_streams_live(client, "Hi")


def test_a_chat_app_is_turned_away():
    with pytest.raises(TypeError, match="assert_streams_live takes a ChatClient. Call a ChatApp's"):
        assert_streams_live(ChatApp(stream=lambda text, conversation_id: ["a"]), "Hi")


WINDOW = [Message.system("s"), Message.system("t"), *turn(1), Message.user("q")]


def test_a_window_at_its_limits_passes():
    assert_window(Prompt(messages=[*WINDOW, Message.assistant("")]), max_history=2, max_tokens=5)


@pytest.mark.parametrize(
    ("messages", "limits", "fault"),
    [
        (WINDOW, {"max_history": 1}, "the history has 2 messages, over max_history=1"),
        (WINDOW, {"max_tokens": 6, "counter": len}, "the prompt has 7 tokens, over max_tokens=6"),
        ([*turn(1), *WINDOW], {}, "message 3 is a system message"),
        ([], {}, "it has no messages"),
        ([Message.tool("1", "r")], {}, "no such call"),
    ],
)
def test_a_bad_window_is_explained(messages, limits, fault):
    with pytest.raises(AssertionError, match=fault):
        assert_window(Prompt(messages=messages), **limits)


def test_misuse_is_named():
    with pytest.raises(TypeError, match="takes one Prompt"):
        assert_window([Prompt()])


@given(conversations(min_turns=2), awkward_text(), st.data())
def test_the_strategies_make_valid_values(history, text, data):
    assert_window(Prompt(messages=history))
    assert [message.role for message in history].count("user") >= 2
    pieces = data.draw(chunkings(text))
    assert ("".join(pieces), all(pieces), bool(text.strip())) == (text, True, True)


def test_a_model_that_cannot_stream_is_not_live():
    class OnlyCalls(ChatModel):
        def call(self, prompt):
            return FakeChatModel("a b").call(prompt)

    with pytest.raises(AssertionError, match="OnlyCalls has no `stream` method"):
        assert_streams_live(ChatClient(OnlyCalls()), "Hi")


@pytest.mark.parametrize(("mime_type", "tokens"), [("image/png", 1001), ("text/plain", 5001)])
def test_a_window_counts_attachments(mime_type, tokens):
    file = Media(mime_type=mime_type, data=b"word" * 5000)
    prompt = Prompt(messages=[Message.user("Read", media=[file])])
    assert_window(prompt, max_tokens=tokens)
    with pytest.raises(AssertionError, match=f"has {tokens} tokens"):
        assert_window(prompt, max_tokens=tokens - 1)


def test_a_text_file_fills_the_fakes_window():
    file = Media(mime_type="text/plain", data=b"word" * 5000)
    client = ChatClient(FakeChatModel("ok", context_window=5000))
    with pytest.raises(InvalidPrompt, match="has 5001 tokens"):
        client.call(Message.user("Read", media=[file]))


@pytest.mark.parametrize("limit", ["max_history", "max_tokens"])
def test_a_window_s_limit_that_is_text_is_named(limit):
    with pytest.raises(TypeError, match=f"{limit} must be a number; got '4'"):
        assert_window(Prompt(messages=[Message.user("Hi")]), **{limit: "4"})


def test_a_window_takes_the_true_cost_of_a_picture():
    prompt = Prompt(messages=[Message.user("Hi", media=[Media(data=b"x", mime_type="image/png")])])
    assert_window(prompt, max_tokens=100, media_counter=lambda media: 85)
    with pytest.raises(AssertionError, match=r"1001 tokens \(1000 for attachments"):
        assert_window(prompt, max_tokens=100)


def test_a_token_window_keeps_long_text_files_within_the_model_s(fake_model):
    fake_model.default, fake_model.context_window = "Read.", 4000
    client = ChatClient(fake_model, [MessageChatMemoryAdvisor(TokenWindowChatMemory(2500))])
    file = Media(data=b"x" * 6000, mime_type="text/plain")
    for _ in range(3):
        client.call([Message.user("Read this", media=[file])], conversation_id="c")
    assert len(fake_model.prompts[-1].messages) == 3


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_an_app_that_is_built_anew_for_each_turn_makes_a_weak_check():
    def new(model):
        return ChatClient(model, [MessageChatMemoryAdvisor(TokenWindowChatMemory(500))])

    def build(model, kept=None):
        return ChatApp(
            call=lambda text, key: (kept or new(model)).call(text, conversation_id=key).text
        )

    assert_conversations_isolated(lambda model: build(model, new(model)))
    with pytest.warns(WeakTestWarning, match="No prompt held an earlier turn"):
        assert_conversations_isolated(lambda model: build(model))


def test_a_conversation_that_is_listed_twice_is_named(fake_model):
    client = ChatClient(fake_model, [MessageChatMemoryAdvisor(TokenWindowChatMemory(500))])
    with pytest.raises(ValueError, match="listed twice"):
        assert_conversations_isolated(client, [{"conversation_id": "a"}] * 2)
    with pytest.raises(AssertionError, match="'a'} is listed twice"):
        assert_conversations_isolated(client, [{"conversation_id": c} for c in "aba"])
    assert_conversations_isolated(ChatClient(fake_model), [{"context": {"tenant": "acme"}}] * 2)
    assert_conversations_isolated(ChatClient(fake_model), [{"conversation_id": c} for c in "aba"])


def test_a_counter_that_gives_the_tokens_is_told_to_count_them():
    with pytest.raises(TypeError, match="counter must give the number"):
        assert_window(Prompt(messages=[Message.user("Hi")]), max_tokens=9, counter=str.split)
