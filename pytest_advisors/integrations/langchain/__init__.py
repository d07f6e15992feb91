"""The fakes, traces and checks for LangChain agents and their middleware."""

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.integrations._frameworks.private import require

with from_extra("langchain"):
    import langchain.agents  # noqa: F401

require(
    "langchain-core",
    "langchain_core.language_models:BaseChatModel._get_ls_params",
    "langchain_core.tracers.event_stream:_AstreamEventsCallbackHandler",
)
require("langchain", "langchain.agents.factory:_get_can_jump_to")
require("langgraph", "langgraph.pregel._messages:StreamMessagesHandler")

from pytest_advisors.integrations.langchain._fakes import chat_model, retriever  # noqa: E402
from pytest_advisors.integrations.langchain._tracing import traced  # noqa: E402

__all__ = ["chat_model", "retriever", "traced"]
