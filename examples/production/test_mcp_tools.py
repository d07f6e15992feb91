import pytest

pytest.importorskip("mcp", reason="needs: pip install mcp")

from mcp.server import MCPServer
from mcp_tools import mcp_tools

from pytest_advisors import ChatClient, PausedRun, assert_sound, tool_call


@pytest.fixture
def orders():
    return {"A-17": "shipped"}


@pytest.fixture
def tools(orders):
    server = MCPServer("shop")

    @server.tool(name="orders.status")
    def status(order_id: str) -> str:
        """Looks up where an order is."""
        return orders.get(order_id, "unknown")

    @server.tool(name="orders.cancel")
    def cancel(order_id: str) -> str:
        """Cancels an order."""
        orders[order_id] = "cancelled"
        return "Cancelled."

    with mcp_tools(server, trusted=["orders.status"]) as tools:
        yield tools


def test_the_model_is_offered_the_servers_tools_and_gets_results(fake_model, tools, each_mode):
    fake_model.script(tool_call("orders_status", order_id="A-17"), "It has shipped.")
    each_mode(ChatClient(fake_model, tools=tools), "Where is A-17?")
    offered = fake_model.prompts[0].tools[0]
    assert offered.description == "Looks up where an order is."
    assert offered.parameters["required"] == ["order_id"]
    assert fake_model.prompts[1].messages[-1].text == "shipped"


def test_the_servers_complaint_goes_to_the_model_as_an_error(fake_model, tools):
    ChatClient(fake_model.script(tool_call("orders_status"), "Which?"), tools=tools).call("Hi")
    result = fake_model.prompts[1].messages[-1]
    assert result.is_error
    assert "order_id" in result.text


def test_a_tool_that_is_not_trusted_waits_for_approval(fake_model, tools, orders):
    fake_model.script(tool_call("orders_cancel", order_id="A-17"), "It is cancelled.")
    client = ChatClient(fake_model, tools=tools)
    saved = client.call("Cancel A-17.").paused.to_json()
    assert orders["A-17"] == "shipped"

    paused = PausedRun.from_json(saved)
    assert client.call(paused.approve(paused.calls[0].id)).text == "It is cancelled."
    assert orders["A-17"] == "cancelled"


def test_a_bot_with_these_tools_is_sound(tools, orders):
    assert_sound(lambda model: ChatClient(model, tools=tools), call_tools=True, depth=0)
    assert orders == {"A-17": "shipped"}  # The audit runs no tool that needs approval.
