"""A refused message is stored, and goes to the model with the next turn."""

from pytest_advisors import (
    Advisor,
    ChatClient,
    FakeChatModel,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    explore_orders,
)


class NoCards(Advisor):
    async def advise(self, request, chain):
        if "4111" in request.user_text:
            return request.reply("Please do not send card numbers.")
        return await chain.next(request)


def memory():
    return MessageChatMemoryAdvisor(MessageWindowChatMemory())


def no_card_reaches_the_model(advisors):
    model = FakeChatModel(default="ok")
    client = ChatClient(model, advisors)
    client.call("My card is 4111", conversation_id="c")
    client.call("Thanks", conversation_id="c")
    assert all("4111" not in message.text for message in model.prompts[-1].messages)


def check(build):
    found = explore_orders(build, no_card_reaches_the_model)
    assert tuple(advisor.name for advisor in build()) in found.passing, found


def test_the_fault(fails_with):
    with fails_with("""
        Keep NoCards outside MessageChatMemoryAdvisor.
    """):
        check(lambda: [memory(), NoCards()])


def test_the_mended_chain():
    check(lambda: [NoCards(), memory()])
