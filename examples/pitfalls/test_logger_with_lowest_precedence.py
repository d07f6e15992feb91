"""A logger meant to see the caller's words has an order number that puts it next to the model."""

from pytest_advisors import FakeVectorStore, QuestionAnswerAdvisor, SimpleLoggerAdvisor, lint_chain

LOWEST_PRECEDENCE = 2**31 - 1


def check(logger):
    findings = lint_chain([logger, QuestionAnswerAdvisor(FakeVectorStore())])
    assert not findings, "\n".join(map(str, findings))


def test_the_fault(fails_with):
    with fails_with("""
        SimpleLoggerAdvisor is inside QuestionAnswerAdvisor: it sees the prompt with documents
        added, not as the caller sent it.
    """):
        check(SimpleLoggerAdvisor(order=LOWEST_PRECEDENCE))


def test_the_mended_chain():
    check(SimpleLoggerAdvisor())
