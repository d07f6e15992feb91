"""An advisor picks tools from the conversation before history has been added to it."""

from pytest_advisors import (
    Advisor,
    ChatClient,
    FakeChatModel,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    Tool,
    explore_orders,
)


class PickTools(Advisor):
    def before(self, request):
        about_orders = any("order" in message.text for message in request.prompt.messages)
        return request.with_tools([Tool(name="order_status")] if about_orders else [])


def memory():
    return MessageChatMemoryAdvisor(MessageWindowChatMemory())


def a_follow_up_gets_the_tool(advisors):
    model = FakeChatModel(default="ok")
    client = ChatClient(model, advisors)
    client.call("I placed an order.", conversation_id="c")
    client.call("Where is it?", conversation_id="c")
    assert model.prompts[-1].tools


def check(build):
    found = explore_orders(build, a_follow_up_gets_the_tool)
    assert tuple(advisor.name for advisor in build()) in found.passing, found


def test_the_fault(fails_with):
    with fails_with("""
        Keep MessageChatMemoryAdvisor outside PickTools.
    """):
        check(lambda: [PickTools(), memory()])


def test_the_mended_chain():
    check(lambda: [memory(), PickTools()])
