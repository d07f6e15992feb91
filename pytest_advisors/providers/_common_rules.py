"""What OpenAI, Anthropic, Gemini and Bedrock all reject, for a fake that may stand for any."""

from collections.abc import Iterator

from pytest_advisors.providers._json import mapping
from pytest_advisors.providers._protocol import (
    Fault,
    bad_tool_name,
    no_messages,
    out_of_range,
    unknown_choice,
)
from pytest_advisors.providers.anthropic._rules import LONGEST_TOOL_NAME
from pytest_advisors.providers.gemini._request import RANGES, TOOL_NAME
from pytest_advisors.values._requests import Prompt

_MODES = ("auto", "none", "any", "required", "validated")


def common_faults(prompt: Prompt) -> Iterator[Fault]:
    """Gemini's ranges are as wide as any, and it and Anthropic take the most tool names."""
    yield from no_messages(prompt)
    yield from out_of_range(prompt.options, top_p=RANGES["topP"], **RANGES)
    # The frameworks choose a hosted tool by its type, which need not be its name.
    if prompt.tools and all("properties" in tool.parameters for tool in prompt.tools):
        yield from unknown_choice(_chosen(prompt.options.get("tool_choice")), prompt)
    for tool in prompt.tools:
        # A hosted tool may have no name.
        if tool.name and not TOOL_NAME.fullmatch(tool.name):
            yield from bad_tool_name(tool.name, LONGEST_TOOL_NAME, "")


def _chosen(choice: object) -> object:
    if isinstance(choice, str):
        return None if choice.lower() in _MODES else choice
    return mapping(mapping(choice).get("function") or choice).get("name")
