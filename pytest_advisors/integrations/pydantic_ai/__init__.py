"""The fakes, traces and checks for pydantic-ai agents and their capabilities."""

from pytest_advisors.integrations._extras import from_extra

with from_extra("pydantic-ai"):
    import pydantic_ai  # noqa: F401

from pytest_advisors.integrations.pydantic_ai._fakes import chat_model
from pytest_advisors.integrations.pydantic_ai._tracing import traced

__all__ = ["chat_model", "traced"]
