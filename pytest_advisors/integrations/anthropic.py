"""A chat model on Anthropic's SDK."""

from collections.abc import Callable, Mapping
from typing import Any

from pytest_advisors.integrations._extras import from_extra
from pytest_advisors.integrations._sdk import SdkChatModel
from pytest_advisors.providers._output_schema import is_open
from pytest_advisors.providers.anthropic import ANTHROPIC
from pytest_advisors.providers.anthropic._blocks import sendable, write_turns
from pytest_advisors.values._requests import Prompt

with from_extra("anthropic"):
    import anthropic

__all__ = ["AnthropicChatModel"]
__tracebackhide__ = True

_MAX_TOKENS = 4096


class AnthropicChatModel(SdkChatModel):
    """`AnthropicChatModel("claude-sonnet-5", options={"max_tokens": 1024}, api_key=...)`.

    Other keywords go to the SDK's clients; or pass your own as `client` and `async_client`.
    """

    _sdk = anthropic
    _codec = ANTHROPIC
    _client_types = anthropic.Anthropic, anthropic.AsyncAnthropic

    def _create(self, client: Any) -> Callable[..., Any]:
        create: Callable[..., Any] = client.messages.create
        return create

    def _arguments(self, prompt: Prompt, stream: bool = False) -> dict[str, Any]:
        arguments = super()._arguments(prompt, stream)
        # The limit includes the thinking, and must be above its budget.
        budget = arguments.get("thinking", {}).get("budget_tokens", 0)
        return {"max_tokens": _MAX_TOKENS + budget} | arguments

    def _native_output(self, schema: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
        if is_open(schema):  # The SDK would close it, and the field would always come back empty.
            raise TypeError(
                f"Anthropic cannot enforce {schema.get('title', 'this output')}: it has a field "
                "that takes any keys or any value. Give that field a model of its own as its type, "
                "or pass native_output=False."
            )
        wanted = {"type": "json_schema", "schema": anthropic.transform_schema(schema)}
        return {"output_config": {**(options.get("output_config") or {}), "format": wanted}}

    def _conversation(self, prompt: Prompt, hosted: list[Any]) -> dict[str, Any]:
        system = [b for each in prompt.messages if each.role == "system" for b in sendable(each)]
        tools = [
            {"name": each.name, "description": each.description, "input_schema": each.parameters}
            for each in prompt.tools
        ]
        turns = write_turns(each for each in prompt.messages if each.role != "system")
        return {
            "messages": turns,
            "tools": tools + hosted,
            **({"system": system} if system else {}),
        }
