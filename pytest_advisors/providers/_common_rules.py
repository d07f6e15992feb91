"""What OpenAI, Anthropic, Gemini and Bedrock all reject, for a fake that may stand for any."""

from collections.abc import Iterator

from pytest_advisors.providers._protocol import Fault, bad_tool_name, no_messages, out_of_range
from pytest_advisors.providers.anthropic._rules import LONGEST_TOOL_NAME
from pytest_advisors.providers.gemini._request import RANGES, TOOL_NAME
from pytest_advisors.values._requests import Prompt


def common_faults(prompt: Prompt) -> Iterator[Fault]:
    """Gemini's ranges are as wide as any, and it and Anthropic take the most tool names."""
    yield from no_messages(prompt)
    yield from out_of_range(prompt.options, top_p=RANGES["topP"], **RANGES)
    for tool in prompt.tools:
        # A hosted tool may have no name.
        if tool.name and not TOOL_NAME.fullmatch(tool.name):
            yield from bad_tool_name(tool.name, LONGEST_TOOL_NAME, "")
