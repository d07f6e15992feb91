"""Each turn gets a new conversation id, so memory never finds the last one."""

from uuid import uuid4

from pytest_advisors import (
    Advisor,
    ChatClient,
    FakeChatModel,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
)


class NewSession(Advisor):
    def before(self, request):
        return request.with_context(conversation_id=str(uuid4()))


class Session(NewSession):
    def before(self, request):
        return request if "conversation_id" in request.context else super().before(request)


def check(session):
    advisors = [session, MessageChatMemoryAdvisor(MessageWindowChatMemory())]
    trace = ChatClient(FakeChatModel("Hello"), advisors).call("Hi", conversation_id="c1").trace
    trace.assert_context("conversation_id", written_by="caller", reaches="MessageChatMemoryAdvisor")


def test_the_fault(fails_with):
    with fails_with("""
        Context key 'conversation_id' from caller did not reach MessageChatMemoryAdvisor:
        NewSession overwrote 'c1' with
    """):
        check(NewSession())


def test_the_mended_chain():
    check(Session())
