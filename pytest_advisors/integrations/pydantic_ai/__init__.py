"""The fakes, traces and checks for pydantic-ai agents and their capabilities."""

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.integrations._frameworks.private import require

with from_extra("pydantic-ai"):
    import pydantic_ai  # noqa: F401

require(
    "pydantic-ai-slim",
    "pydantic_ai._model_errors:openai_compatible_category",
    "pydantic_ai._run_context:get_current_run_context",
    "pydantic_ai.capabilities:Hooks._get",
    "pydantic_ai.models._tool_choice:resolve_tool_choice",
    "pydantic_ai.models:StreamedResponse._get_event_iterator",
    "pydantic_ai.models:StreamedResponse._parts_manager",
    "pydantic_ai.models:StreamedResponse._add_usage",
    "pydantic_ai.models:StreamedResponse._usage_received",
)

from pytest_advisors.integrations.pydantic_ai._fakes import chat_model  # noqa: E402
from pytest_advisors.integrations.pydantic_ai._tracing import traced  # noqa: E402

__all__ = ["chat_model", "traced"]
