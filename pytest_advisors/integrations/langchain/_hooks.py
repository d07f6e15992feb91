"""The hooks that LangChain middleware can have."""

from langchain.agents.middleware import AgentMiddleware
from langgraph.pregel import Pregel

from pytest_advisors.checks._bridges import described
from pytest_advisors.integrations._frameworks.hooks import elsewhere, overridden

__tracebackhide__ = True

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
        raise misplaced(layer, "Expected an instance of LangChain's AgentMiddleware")
    return overridden(type(layer), AgentMiddleware, HOOKS)


def misplaced(thing: object, expected: str) -> TypeError:
    advice = elsewhere(thing, "langchain")
    if isinstance(thing, AgentMiddleware):
        advice = " Put it in a list."
    elif isinstance(thing, Pregel):
        advice = (
            " A compiled graph does not show its middleware. Pass the list that create_agent gets "
            "or, if a library assembles that, build the agent with traced(build)(...), as in "
            "traced(create_deep_agent)(model, tools)."
        )
    return TypeError(f"{expected}; got {described(thing)}.{advice}")


def stage_of(hook: str) -> str:
    return hook if hook in STAGES else hook[1:]
