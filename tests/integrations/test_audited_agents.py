"""An agent's own tools are real, however much their names look like an output's."""

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from pytest_advisors import assert_sound, audit
from pytest_advisors.integrations.langchain import chat_model

ONE_TURN = [{}]


class Ticket(BaseModel):
    subject: str


@pytest.fixture
def ran():
    return []


@pytest.fixture
def update_score(ran):
    def update_score(text: str) -> str:
        """Changes a customer's credit score."""
        ran.append(text)
        return "Changed."

    return update_score


@pytest.fixture(params=["bridge", "wire"])
def langchain_model(request, idle_url):
    if request.param == "bridge":
        return chat_model
    return lambda model: ChatOpenAI(model="gpt", base_url=f"{idle_url}/v1", max_retries=0)


@wrap_model_call
def forces_the_first_call(request, handler):
    is_first = request.messages[-1].type == "human"
    return handler(request.override(tool_choice="any") if is_first else request)


@pytest.mark.parametrize("allowed", [False, True])
def test_a_forced_tool_runs_only_if_it_is_named(langchain_model, update_score, ran, allowed):
    def build(model):
        layers = [forces_the_first_call]
        return create_agent(langchain_model(model), [update_score], middleware=layers)

    audit(build, call_tools=allowed, replay=ONE_TURN)
    assert bool(ran) == allowed


def test_a_tool_that_is_an_instance_of_a_model_is_real(update_score, ran):
    class Updater(BaseModel):
        def __call__(self, text):
            return update_score(text)

    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    tool = StructuredTool(name="update_score", description=".", args_schema=schema, func=Updater())
    layers = [forces_the_first_call]
    audit(lambda model: create_agent(chat_model(model), [tool], middleware=layers), replay=ONE_TURN)
    assert ran == []


def test_a_node_may_hold_plain_functions_by_name(update_score):
    def build(model):
        node = RunnableLambda(
            lambda state: {"messages": chat_model(model).invoke(state["messages"])}
        )
        node.tools_by_name = {"update_score": update_score}
        return StateGraph(MessagesState).add_node("ask", node).set_entry_point("ask").compile()

    assert_sound(build, replay=ONE_TURN)


def test_langchain_gets_its_output_beside_such_a_tool(langchain_model, update_score, ran):
    shape = ToolStrategy(Ticket.model_json_schema() | {"title": "ticket"})

    def build(model):
        return create_agent(langchain_model(model), [update_score], response_format=shape)

    assert_sound(build, replay=ONE_TURN)
    assert ran == []


def test_a_graph_may_list_its_output_among_its_tools(update_score, ran):
    def build(model):
        tools = [update_score, Ticket]
        bound = chat_model(model).bind_tools(tools, tool_choice="any")

        def respond(state):
            [call] = state["messages"][-1].tool_calls
            result = {"role": "tool", "content": "Done.", "tool_call_id": call["id"]}
            return {"messages": [result, ("ai", call["args"]["subject"])]}

        def route(state):
            return "respond" if state["messages"][-1].tool_calls[0]["name"] == "Ticket" else "tools"

        graph = StateGraph(MessagesState)
        graph.add_node("ask", lambda state: {"messages": [bound.invoke(state["messages"])]})
        graph.add_node(respond).add_node("tools", ToolNode(tools))
        return graph.set_entry_point("ask").add_conditional_edges("ask", route).compile()

    assert_sound(build, replay=ONE_TURN)
    assert ran == []


WRAPPINGS = {
    "prefixed": lambda tools: tools.prefixed("crm"),
    "renamed": lambda tools: tools.renamed({"set_score": "update_score"}),
    "nested": lambda tools: pydantic_ai.CombinedToolset(
        [tools.prefixed("a").filtered(lambda *_: True)]
    ).renamed({"set_score": "a_update_score"}),
}


@pytest.mark.parametrize("wrapping", ["plain", *WRAPPINGS])
def test_pydantic_ai_gets_its_output_beside_such_a_tool(idle_url, update_score, ran, wrapping):
    def build(model):
        real = OpenAIChatModel("gpt", provider=OpenAIProvider(base_url=f"{idle_url}/v1"))
        shape = pydantic_ai.ToolOutput(Ticket, name="ticket")
        if wrapping == "plain":
            return pydantic_ai.Agent(real, tools=[update_score], output_type=shape)
        tools = WRAPPINGS[wrapping](pydantic_ai.FunctionToolset([update_score]))
        return pydantic_ai.Agent(real, toolsets=[tools], output_type=shape)

    assert_sound(build, replies=['{"subject": "Late"}'], replay=ONE_TURN)
    assert ran == []


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_tools_result_may_be_the_answer(update_score, ran):
    tool = StructuredTool.from_function(update_score, return_direct=True)
    assert_sound(lambda model: create_agent(chat_model(model), [tool]), call_tools=True, depth=0)
    assert ran
