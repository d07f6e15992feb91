"""A redactor runs on a stream, but only after the caller has read the secret."""

from pytest_advisors import Advisor, ChatClient, FakeChatModel, assert_stream_parity


class LateRedactor(Advisor):
    async def advise(self, request, chain):
        response = await chain.next(request)
        return response.with_text(response.text.replace("hunter2", "***"))


class Redactor(Advisor):
    def after(self, response):
        return response.with_text(response.text.replace("hunter2", "***"))


def check(redactor):
    assert_stream_parity(lambda: ChatClient(FakeChatModel("It is hunter2."), [redactor]), "Key?")


def test_the_fault(fails_with):
    with fails_with("""
        call and stream part at LateRedactor, on turn 1 ('Key?').
        The text that the caller received:
          call:   'It is ***.'
          stream: 'It is hunter2.It is ***.'
        LateRedactor ran, but changed or retried the reply after its chunks had reached the caller.
    """):
        check(LateRedactor())


def test_the_mended_chain():
    check(Redactor())
