"""The fakes, traces and checks for LangChain agents and their middleware."""

from pytest_advisors.integrations._extras import from_extra

with from_extra("langchain"):
    import langchain.agents  # noqa: F401

from pytest_advisors.integrations.langchain._fakes import chat_model, retriever
from pytest_advisors.integrations.langchain._tracing import traced

__all__ = ["chat_model", "retriever", "traced"]
