"""Documents are stored as history, and sent again with every later turn."""

from pytest_advisors import Advisor, MessageChatMemoryAdvisor, MessageWindowChatMemory, lint_chain


class Handbook(Advisor):
    role = "retrieval"

    def before(self, request):
        return request.with_user_text(f"{request.user_text}\nRefunds take 5 days.")


def memory():
    return MessageChatMemoryAdvisor(MessageWindowChatMemory())


def check(*advisors):
    findings = lint_chain(advisors)
    assert not findings, findings


def test_the_fault(fails_with):
    with fails_with("""
        MessageChatMemoryAdvisor is inside Handbook: the documents are stored as history, and sent
        again with every turn. List MessageChatMemoryAdvisor before Handbook.
    """):
        check(Handbook(), memory())


def test_the_mended_chain():
    check(memory(), Handbook())
