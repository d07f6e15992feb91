"""The hooks that LangChain middleware can have."""

from langchain.agents.middleware import AgentMiddleware

from pytest_advisors.integrations._frameworks.hooks import overridden

# In the order of a run. Each has an async twin, with an "a" in front.
STAGES = (
    "before_agent",
    "before_model",
    "wrap_model_call",
    "after_model",
    "wrap_tool_call",
    "after_agent",
)
HOOKS = (*STAGES, *(f"a{hook}" for hook in STAGES))


def hooks_of(layer: object) -> list[str]:
    if not isinstance(layer, AgentMiddleware):
        raise TypeError(f"Expected an instance of LangChain's AgentMiddleware; got {layer!r}.")
    return overridden(type(layer), AgentMiddleware, HOOKS)


def stage_of(hook: str) -> str:
    return hook if hook in STAGES else hook[1:]
