"""An advisor builds a new request, and the context is lost."""

from pytest_advisors import Advisor, ChatClient, FakeChatModel, Message, Prompt, Request


class Rebuild(Advisor):
    def before(self, request):
        return Request(prompt=Prompt(messages=[Message.user(request.user_text.strip())]))


class Tidy(Advisor):
    def before(self, request):
        return request.with_user_text(request.user_text.strip())


def check(advisor):
    response = ChatClient(FakeChatModel("Hello"), [advisor]).call(
        " Hi ", context={"tenant": "acme"}
    )
    response.trace.assert_context("tenant", reaches="model")


def test_the_fault(fails_with):
    with fails_with("""
        Context key 'tenant' from caller did not reach model: Rebuild dropped it from the request.
    """):
        check(Rebuild())


def test_the_mended_chain():
    check(Tidy())
