"""A window by count keeps a tool's result and drops its call."""

from pytest_advisors import Advisor, ChatClient, FakeChatModel, Message, ToolCall, assert_window

HISTORY = [
    Message.user("Weather?"),
    Message.assistant(tool_calls=[ToolCall(id="c1", name="weather")]),
    Message.tool("c1", "Rain"),
    Message.assistant("It rains."),
    Message.user("Thanks"),
]


class LastThree(Advisor):
    def before(self, request):
        return request.with_messages(request.prompt.messages[-3:])


class WholeTurns(Advisor):
    def before(self, request):
        kept = request.prompt.messages[-3:]
        return request.with_messages(kept[[each.role for each in kept].index("user") :])


def check(window):
    model = FakeChatModel("Welcome.")
    ChatClient(model, [window]).call(HISTORY)
    assert_window(model.prompts[0], max_history=2)


def test_the_fault(fails_with):
    with fails_with("""
        FakeChatModel rejects call 1, made by LastThree, as a provider would: message 1 is the
        result of tool call 'c1', but no such call comes just before it.
    """):
        check(LastThree())


def test_the_mended_chain():
    check(WholeTurns())
