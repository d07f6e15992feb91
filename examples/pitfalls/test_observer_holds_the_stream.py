"""An `after` hook that only observes makes the caller wait for the whole answer."""

from pytest_advisors import Advisor, ChatClient, FakeChatModel, assert_streams_live


class Length(Advisor):
    def after(self, response):
        return response.with_context(length=len(response.text))


class LiveLength(Length):
    buffered = False


def check(advisor):
    assert_streams_live(ChatClient(FakeChatModel("A long answer."), [advisor]), "Hi")


def test_the_fault(fails_with):
    with fails_with("""
        The answer did not stream live: Length held the chunks until the model had finished.
    """):
        check(Length())


def test_the_mended_chain():
    check(LiveLength())
