"""A retry searches for the judge's feedback, and fetches the wrong documents."""

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    FakeVectorStore,
    LlmJudgeAdvisor,
    QuestionAnswerAdvisor,
)


def judge():
    return LlmJudgeAdvisor(FakeChatModel({"score": 0.2, "feedback": "Be exact."}, {"score": 1}))


def retrieval():
    return QuestionAnswerAdvisor(FakeVectorStore(["Refunds take 5 days."]))


def check(*advisors):
    trace = ChatClient(FakeChatModel("Soon.", "In 5 days."), advisors).call("Refunds?").trace
    trace.assert_attempts("QuestionAnswerAdvisor", 1)


def test_the_fault(fails_with):
    with fails_with("""
        QuestionAnswerAdvisor ran the inner chain 2 times, not 1.
    """):
        check(judge(), retrieval())


def test_the_mended_chain():
    check(retrieval(), judge())
