"""A support bot on LangChain: guard, retrieval and a tool, with a redactor and retries to try."""

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRetryMiddleware, hook_config
from langchain_core.messages import AIMessage, HumanMessage


def order_status(order_id: str) -> str:
    """Looks up where an order is."""
    return f"{order_id} has shipped"


class Guard(AgentMiddleware):
    @hook_config(can_jump_to=["end"])
    def before_agent(self, state, runtime):
        if "password" in state["messages"][-1].text:
            return {"messages": [AIMessage("Please keep that to yourself.")], "jump_to": "end"}


class Retrieval(AgentMiddleware):
    def __init__(self, retriever):
        self.retriever = retriever

    def before_agent(self, state, runtime):
        question = state["messages"][-1]
        found = [each.page_content for each in self.retriever.invoke(question.text)]
        return {"messages": [HumanMessage("\n".join([question.text, *found]), id=question.id)]}


class Redactor(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return AIMessage(handler(request).result[0].text.replace("hunter2", "***"))


def retries():
    return ModelRetryMiddleware(initial_delay=0)


def support_bot(model, layers):
    return create_agent(model, [order_status], system_prompt="Be brief.", middleware=layers)


def ask(bot, question):
    return bot.invoke({"messages": [HumanMessage(question)]})["messages"][-1].text
