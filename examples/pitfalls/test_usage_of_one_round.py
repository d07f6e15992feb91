"""A meter inside the tool loop sees each round alone, and keeps only the last."""

from pytest_advisors import (
    Advisor,
    ChatClient,
    FakeChatModel,
    FakeTools,
    ToolCallingAdvisor,
    lint_chain,
    reply,
    tool_call,
)


class Meter(Advisor):
    role = "observer"
    buffered = False

    def after(self, response):
        return response.with_context(tokens=response.usage.total_tokens)


def tools():
    return ToolCallingAdvisor([FakeTools().add("clock", returns="noon")])


def check(*advisors):
    model = FakeChatModel(
        reply(tool_calls=tool_call("clock"), usage=(10, 2)), reply("Noon.", usage=(20, 5))
    )
    response = ChatClient(model, advisors).call("Time?")
    assert response.context["tokens"] == response.usage.total_tokens, lint_chain(advisors)


def test_the_fault(fails_with):
    with fails_with("""
        Meter is inside ToolCallingAdvisor: it sees each model round as a request of its own.
        List Meter before ToolCallingAdvisor.
    """):
        check(tools(), Meter())


def test_the_mended_chain():
    check(Meter(), tools())
