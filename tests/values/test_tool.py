from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from pytest_advisors import ChatClient, Tool, ToolContext, tool


class Place(BaseModel):
    city: str


def test_the_schema_comes_from_the_signature():
    @tool
    def find(
        schema: Annotated[str, Field(description="Which.")],
        context: ToolContext,
        _id: "int" = 3,
        *,
        place: Place | None = None,
    ):
        """Finds it."""
        return schema

    assert (find.name, find.description, find("a", None)) == ("find", "Finds it.", "a")
    assert list(find.parameters["properties"]) == ["schema", "_id", "place"]
    assert find.parameters["properties"]["schema"] == {"type": "string", "description": "Which."}
    assert find.parameters["required"] == ["schema"]
    assert find == Tool(name="find", description="Finds it.", parameters=find.parameters)


def variadic(*args): ...
def opaque(client: ChatClient): ...


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([lambda: 1], "reject the tool name '<lambda>'"),
        ([variadic], r"only named parameters, not \*args"),
        ([opaque], "Cannot describe tool 'opaque'"),
        (["name"], "typed function or a Tool"),
        ([tool(lambda: 1, name="a"), tool(name="a")(lambda: 2)], "Two tools are named 'a'"),
    ],
)
def test_a_bad_tool_is_refused_early(fake_model, tools, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ChatClient(fake_model, tools=tools)


def test_a_definition_cannot_be_called():
    with pytest.raises(TypeError, match="only a definition"):
        Tool(name="a")()
