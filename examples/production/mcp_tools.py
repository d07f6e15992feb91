"""An MCP server's tools, as tools that work in all four modes."""

import re
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client

from pytest_advisors import Tool, ToolError


@contextmanager
def mcp_tools(server, *, trusted=(), timeout=30):
    """Keeps the connection open for the block, on a thread of its own.

    Args:
        server: A URL, StdioServerParameters, or a server object in this process.
        trusted: The names of the tools that run without approval. The server's own word that a
            tool only reads is a hint, and is not taken.
        timeout: How many seconds a call may take.
    """
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, read_timeout_seconds=timeout)) as client,
    ):

        def as_tool(listed):
            def call(**arguments):
                return text_of(portal.call(client.call_tool, listed.name, arguments))

            return Tool(
                name=re.sub(r"[^A-Za-z0-9_-]", "_", listed.name)[:64],  # What providers accept.
                description=listed.description or "",
                parameters=listed.input_schema,
                function=call,
                needs_approval=listed.name not in trusted,
            )

        yield [as_tool(each) for each in portal.call(all_tools, client)]


async def all_tools(client):
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def text_of(result):
    text = "\n".join(
        each.text if each.type == "text" else f"[{each.type} left out]" for each in result.content
    )
    if result.is_error:
        raise ToolError(text)
    return text or result.structured_content
