"""A small support bot: guard, memory, retrieval, a tool and a judge."""

from pytest_advisors import (
    Advisor,
    ChatClient,
    LlmJudgeAdvisor,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    QuestionAnswerAdvisor,
    SafeGuardAdvisor,
    ToolCallingAdvisor,
    ToolContext,
    ToolError,
)

ORDERS = {("acme", "A-17"): "shipped"}


class Tenant(Advisor):
    provides = ("tenant",)

    def before(self, request):
        return request.with_context(tenant="acme")


def order_status(order_id: str, context: ToolContext) -> str:
    """Looks up where an order is."""
    if status := ORDERS.get((context["tenant"], order_id)):
        return status
    raise ToolError(f"There is no order {order_id}.")


def advisors(store, judge):
    return [
        Tenant(),
        SafeGuardAdvisor(["password"], refusal="Please keep your password to yourself."),
        MessageChatMemoryAdvisor(MessageWindowChatMemory(max_messages=4), scope=["tenant"]),
        QuestionAnswerAdvisor(store, top_k=1),
        ToolCallingAdvisor([order_status]),
        LlmJudgeAdvisor(judge),
    ]


def support_bot(model, chain):
    return ChatClient(
        model, chain, system="You help a shop's customers.", options={"max_tokens": 300}
    )
