"""Advice for another library's object, given where one of ours belongs."""

_LIBRARIES = {
    **dict.fromkeys(("langchain", "langchain_core", "langgraph"), "LangChain"),
    "pydantic_ai": "pydantic-ai",
    "agents": "the OpenAI Agents SDK",
    "openai": "the OpenAI SDK",
    "anthropic": "the Anthropic SDK",
}
_BRIDGED = ("LangChain", "pydantic-ai")

_AS_APP = (
    "To check it, give assert_stream_parity, assert_conversations_isolated or assert_sound a "
    "ChatApp(call=..., stream=...) whose functions call it."
)
_AS_TOOL = (
    "Pass the function that it was made from or, for a stand-in, "
    "fake_tools.like(Tool(name=..., parameters=its_schema))."
)


def foreign_advice(value: object) -> str:
    """Sentences, with a leading space, on what it is and how to use it; "" if it is not known."""
    kinds = type(value).__mro__
    packages = (kind.__module__.partition(".")[0] for kind in kinds)
    library = next((_LIBRARIES[each] for each in packages if each in _LIBRARIES), None)
    if library is None:
        return ""
    names = [kind.__name__ for kind in kinds]
    if any(name.endswith(("Tool", "Toolset")) for name in names):
        advice = _AS_TOOL
    elif library not in _BRIDGED:
        advice = f"The fake_llm_api fixture answers its calls. {_AS_APP}"
    elif "StateGraph" in names:
        advice = "Call its .compile() to get an agent."
    elif any(name.endswith(("Middleware", "Capability")) for name in names):
        advice = "It is a layer of that framework's agent: give it to the agent in traced([...])."
    elif any(name in ("BaseChatModel", "Model") for name in names):
        advice = "It is that framework's model: build an agent on it, or on chat_model(fake_model)."
    else:
        advice = (
            "An agent is not a ChatClient or a list of layers. Build it on chat_model(fake_model), "
            f"and give lint_chain and explore_orders its layers. {_AS_APP}"
        )
    return f" This {names[0]} is from {library}. {advice}"
