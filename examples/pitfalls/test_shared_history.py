"""An advisor keeps one history for all conversations."""

from pytest_advisors import Advisor, ChatClient, FakeChatModel, assert_conversations_isolated


class OneHistory(Advisor):
    def __init__(self):
        self.said = {}

    def key(self, request):
        return "everyone"

    def before(self, request):
        said = self.said.setdefault(self.key(request), [])
        said += request.prompt.messages
        return request.with_messages(said)


class History(OneHistory):
    def key(self, request):
        return request.context["conversation_id"]


def check(history):
    assert_conversations_isolated(ChatClient(FakeChatModel(), [history]))


def test_the_fault(fails_with):
    with fails_with("""
        OneHistory put text of conversation {'conversation_id': 'isolation-a'} into a request of
        {'conversation_id': 'isolation-b'}.
    """):
        check(OneHistory())


def test_the_mended_chain():
    check(History())
