"""A turn is stored if, and only if, its caller got the answer and has not asked to be forgotten."""

import asyncio

import pytest

from pytest_advisors import (
    Advisor,
    ChatClient,
    FakeChatModel,
    FakeVectorStore,
    InMemoryChatMemoryRepository,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    PromptChatMemoryAdvisor,
    StoreError,
    SummarizingChatMemory,
    VectorStoreChatMemoryAdvisor,
    reply,
)
from tests.support import Chunked, RetryOnce, advisor, turn


class Kept:
    """One store, and a new advisor on it whenever one is wanted."""

    def __init__(self, kind):
        self.kind, self.vectors = kind, FakeVectorStore()
        self.repository = InMemoryChatMemoryRepository()

    def advisor(self):
        if self.kind == "vector":
            return VectorStoreChatMemoryAdvisor(self.vectors)
        if self.kind == "summary":
            memory = SummarizingChatMemory(FakeChatModel(default="s"), 9, self.repository)
            return PromptChatMemoryAdvisor(memory)
        return MessageChatMemoryAdvisor(MessageWindowChatMemory(20, self.repository))

    def texts(self):
        return [each.text for each in (*self.repository.load("c"), *self.vectors.documents)]


@pytest.fixture(params=["window", "summary", "vector"])
def kept(request):
    return Kept(request.param)


class RejectsBad(Advisor):
    def after(self, response):
        if response.text == "bad":
            raise ModelError("Rejected.")
        return response


def test_a_run_that_fails_further_out_stores_nothing(kept, each_mode):
    client = ChatClient(FakeChatModel("bad", "good"), [RejectsBad(), kept.advisor()])
    with pytest.raises(ModelError):
        each_mode(client, "q", conversation_id="c")
    each_mode(client, "q", conversation_id="c")
    assert kept.texts() == ["q", "good"]


def test_an_answer_lost_to_an_error_that_is_recovered_from_is_not_stored(kept):
    async def apologize(request, chain):
        try:
            return await chain.next(request)
        except ModelError:
            return request.reply("Sorry.")

    for outer in (advisor(apologize), RetryOnce()):
        client = ChatClient(FakeChatModel("bad", "good"), [outer, RejectsBad(), kept.advisor()])
        client.call("q", conversation_id="c")
    assert kept.texts() == ["q", "good"]


def test_a_run_cancelled_during_its_summary_stores_nothing():
    async def cancelled(prompt):
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    summarizer = Chunked()
    summarizer.acall = cancelled
    memory = SummarizingChatMemory(summarizer, 2)
    memory.add("c", turn(1))
    client = ChatClient(FakeChatModel("a2"), [MessageChatMemoryAdvisor(memory)])
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(client.acall("q2", conversation_id="c"))
    assert memory.get("c") == turn(1)


def test_a_second_question_in_one_run_is_told_the_first(kept, fake_model):
    async def twice(request, chain):
        await chain.next(request, hold=True)
        return await chain.next(request.with_user_text("q2"))

    client = ChatClient(fake_model.script("a1", "a2"), [advisor(twice), kept.advisor()])
    client.call("q1", conversation_id="c")
    assert "a1" in str(fake_model.prompts[1].messages)
    assert kept.texts() == ["q1", "a1", "q2", "a2"]


@pytest.mark.parametrize(
    "empty", ["", " \n", reply("", reasoning="Hm", finish_reason="length")], ids=repr
)
def test_an_empty_reply_is_no_turn_but_a_shortened_one_is(kept, each_mode, empty):
    model = FakeChatModel(empty, reply("Once upon", finish_reason="length"))
    for text in ("q1", "q2"):
        each_mode(ChatClient(model, [kept.advisor()]), text, conversation_id="c")
    assert kept.texts() == ["q2", "Once upon"]


def test_an_empty_reply_that_is_already_stored_is_not_sent(fake_model, chat_memory):
    chat_memory.add("c", [Message.user("q1"), Message.assistant("")])
    client = ChatClient(fake_model.script("ok"), [MessageChatMemoryAdvisor(chat_memory)])
    client.call("q2", conversation_id="c")
    assert fake_model.prompts[0].messages == (Message.user("q1"), Message.user("q2"))


def test_overlapping_turns_are_each_stored_whole_and_once(kept):
    client = ChatClient(FakeChatModel(default=lambda p: f"re {p.user_text}"), [kept.advisor()])
    first, second = (client.stream(text, conversation_id="c") for text in ("q1", "q2"))
    next(first), next(second), list(second), list(first)
    assert kept.texts() == ["q2", "re q2", "q1", "re q1"]


def test_a_turn_in_flight_does_not_undo_forget_by_any_client(kept, each_mode):
    def forgetting(conversation_id):
        return lambda _: ChatClient(model, [kept.advisor()]).forget(conversation_id) or "a"

    model = FakeChatModel(forgetting("c"), forgetting("other"))
    for text in ("q1", "q2"):
        each_mode(ChatClient(model, [kept.advisor()]), text, conversation_id="c")
    assert kept.texts() == ["q2", "a"]


def test_forgetting_in_one_store_leaves_a_turn_for_another(kept):
    other = ChatClient(FakeChatModel(), [Kept(kept.kind).advisor()])
    client = ChatClient(FakeChatModel(lambda _: other.forget("c") or "a"), [kept.advisor()])
    client.call("q", conversation_id="c")
    assert kept.texts() == ["q", "a"]


def test_a_forget_that_overtakes_the_write_still_wins(fake_model):
    class Slow(InMemoryChatMemoryRepository):
        def append(self, *arguments):
            client.forget("c")
            super().append(*arguments)

    memory = MessageWindowChatMemory(20, Slow())
    client = ChatClient(fake_model.script("a"), [MessageChatMemoryAdvisor(memory)])
    client.call("q", conversation_id="c")
    assert memory.get("c") == []


def test_a_turn_is_dropped_if_its_history_was_deleted_from_elsewhere(chat_memory, each_mode):
    chat_memory.add("c", turn(1))
    model = FakeChatModel(lambda _: chat_memory.repository.delete("c") or "You said q1.")
    each_mode(ChatClient(model, [MessageChatMemoryAdvisor(chat_memory)]), "q", conversation_id="c")
    assert chat_memory.get("c") == []


def test_a_store_that_is_down_does_not_keep_the_others_from_forgetting(chat_memory):
    class Down(Advisor):
        def before(self, request):
            return request

        def forget(self, context):
            raise StoreError("down")

    chat_memory.add("c", turn(1))
    client = ChatClient(FakeChatModel(), [Down(), MessageChatMemoryAdvisor(chat_memory)])
    with pytest.raises(StoreError, match="may remain in: Down."):
        client.forget("c")
    assert chat_memory.get("c") == []
