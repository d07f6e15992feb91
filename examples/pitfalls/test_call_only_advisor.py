"""An advisor written for calls alone is left out of streams."""

from pytest_advisors import Advisor, CallAdvisor, ChatClient, FakeChatModel, assert_stream_parity


class CallOnlyPolicy(CallAdvisor):
    def advise_call(self, request, chain):
        return chain.next_call(request.with_system_text("Never name prices."))


class Policy(Advisor):
    def before(self, request):
        return request.with_system_text("Never name prices.")


def check(policy):
    assert_stream_parity(lambda: ChatClient(FakeChatModel("Ask our staff."), [policy]), "Cost?")


def test_the_fault(fails_with):
    with fails_with("""
        CallOnlyPolicy was skipped in stream: it has no advise_stream.
    """):
        check(CallOnlyPolicy())


def test_the_mended_chain():
    check(Policy())
