"""Rejected drafts, and their feedback, are stored as history."""

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    LlmJudgeAdvisor,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    assert_window,
)


def judge():
    return LlmJudgeAdvisor(FakeChatModel({"score": 0.2}, default={"score": 0.9}))


def memory():
    return MessageChatMemoryAdvisor(MessageWindowChatMemory())


def check(*advisors):
    model = FakeChatModel("A draft.", "The answer.", default="Bye.")
    client = ChatClient(model, advisors)
    client.call("A question", conversation_id="c")
    client.call("Thanks", conversation_id="c")
    assert_window(model.prompts[-1], max_history=2)


def test_the_fault(fails_with):
    with fails_with("""
        the history has 4 messages, over max_history=2.
        Prompt:
          [user]
            A question
          [assistant]
            A draft.
    """):
        check(judge(), memory())


def test_the_mended_chain():
    check(memory(), judge())
