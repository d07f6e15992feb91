"""What OpenAI's two conversation protocols share: errors, rules, attachments and usage."""

import re
from collections.abc import Iterator
from math import inf
from typing import Any, ClassVar

from pytest_advisors.providers._codec import DUMMY_KEY, Codec
from pytest_advisors.providers._content import inline_media, linked_media
from pytest_advisors.providers._errors import retry_headers
from pytest_advisors.providers._http import Answer, Json, json_answer
from pytest_advisors.providers._json import mapping, maybe, need, objects
from pytest_advisors.providers._parameters import Parameters
from pytest_advisors.providers._protocol import (
    Conversation,
    Fault,
    Remembered,
    bad_tool_name,
    out_of_range,
)
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._parts import Media, ToolCall
from pytest_advisors.values._requests import Prompt

# Azure names the model in the path.
DEPLOYMENT = r"(?:/deployments/(?P<model>[^/]+))?"
ANTHROPIC_PARTS = ("image", "document", "tool_use", "tool_result", "thinking", "redacted_thinking")
STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "invalid_api_key": 401,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "server_error": 500,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
}
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class OpenAICodec(Codec):
    signs = re.compile(r"^api\.openai\.com |\.openai\.azure\.com | (Async)?(Azure)?OpenAI\w*/")
    credentials = {
        "OPENAI_API_KEY": DUMMY_KEY,
        "AZURE_OPENAI_API_KEY": DUMMY_KEY,
        "AZURE_OPENAI_AD_TOKEN": None,
        "OPENAI_ADMIN_KEY": None,
    }
    base_urls = {"OPENAI_BASE_URL": "/v1"}

    def _error_answer(self, error: ModelError, status: int, message: str) -> Answer:
        usual = "server_error" if status >= 500 else "invalid_request_error"
        fields = {
            "message": message,
            "type": "rate_limit_error" if status == 429 else usual,
            "param": None,
            "code": error.code or _CODES.get(status),
        }
        headers = {"x-request-id": "req_fake", **retry_headers(error)}
        return json_answer({"error": fields}, status, headers)


class OpenAIConversation(Conversation):
    parameters: ClassVar[Parameters]

    def faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        yield from super().faults(prompt, remembered)
        if self.is_for_the_original:
            yield from self.parameters.faults(self.body)
            yield from self.own_faults(prompt, remembered)

    def own_faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        """The rules that a compatible server need not share."""
        options = prompt.options
        yield from out_of_range(options, temperature=(0, 2), top_p=(0, 1), top_logprobs=(0, 20))
        yield from out_of_range(options, frequency_penalty=(-2, 2), presence_penalty=(-2, 2))
        yield from out_of_range(options, max_tokens=(1, inf), max_completion_tokens=(1, inf))
        for given, tool in zip(objects(self.body, "tools"), prompt.tools, strict=True):
            if given.get("type") in (None, "function", "custom"):
                words = "Invalid 'tools': string does not match pattern."
                yield from bad_tool_name(tool.name, 64, words, "invalid_value")
            if (mapping(given.get("function")) or given).get("strict"):
                for fault in _strictness_faults(f"tool {tool.name}", tool.parameters):
                    words = f"Invalid schema for function '{tool.name}'."
                    yield Fault(fault, words, "invalid_function_parameters")
        text = mapping(options.get("text"))
        wanted = mapping(options.get("response_format") or text.get("format"))
        shape = mapping(wanted.get("json_schema")) or wanted
        if shape.get("strict"):
            for fault in _strictness_faults("the response format", shape.get("schema")):
                yield Fault(fault, f"Invalid schema for response_format '{shape.get('name')}'.")
        if wanted.get("type") == "json_object" and not any(
            "json" in message.text.lower() for message in prompt.messages
        ):
            yield Fault(
                "it asks for json_object, but no message has the word JSON",
                "'messages' must contain the word 'json' in some form.",
            )


def custom_names(tools: list[Json]) -> set[str]:
    """A custom tool takes free text. As a ToolCall, that is its one argument, `input`."""
    customs = (each for each in tools if each.get("type") == "custom")
    return {str((mapping(each.get("custom")) or each).get("name")) for each in customs}


def custom_call(call_id: str, fields: Json) -> ToolCall:
    arguments = {"input": need(fields, "input", str)}
    return ToolCall(id=call_id, name=need(fields, "name", str), arguments=arguments)


def custom_input(call: ToolCall) -> str:
    return call.unparsed or "".join(map(str, call.arguments.values()))


def file_in(fields: Json) -> Media:
    name = maybe(fields, "filename", str)
    return linked_media(fields, "file_data", "file_url", "file_id", name=name)


def audio_in(block: Json) -> Media:
    if isinstance(block.get("input_audio"), str):  # Mistral's
        return linked_media(block, "input_audio")
    audio = need(block, "input_audio", dict)
    return inline_media(f"audio/{maybe(audio, 'format', str)}", need(audio, "data", str))


def usage_in(counts: Json, read: str, written: str) -> Usage:
    """The two protocols differ in what they call the tokens `read` and `written`."""
    cached = maybe(counts, f"{read}_details", dict).get("cached_tokens")
    others = ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens")
    return Usage(
        prompt_tokens=counts.get(read) or 0,
        completion_tokens=counts.get(written) or 0,
        total_tokens=counts.get("total_tokens") or 0,
        cached_tokens=cached or next(filter(None, map(counts.get, others)), 0),
        reasoning_tokens=maybe(counts, f"{written}_details", dict).get("reasoning_tokens") or 0,
    )


def usage_fields(usage: Usage, read: str, written: str) -> Json:
    return {
        read: usage.prompt_tokens,
        written: usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        f"{read}_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        f"{written}_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _strictness_faults(owner: str, schema: Any) -> Iterator[str]:
    schema = mapping(schema)
    properties = mapping(schema.get("properties"))
    kind = schema.get("type")
    if "object" in (kind if isinstance(kind, list) else [kind]) or (properties and not kind):
        if schema.get("additionalProperties") is not False:
            yield f"{owner} is strict, so each of its objects needs additionalProperties: false"
        required = schema.get("required")
        required = required if isinstance(required, list) else []
        for name in properties:
            if name not in required:
                yield f"{owner} is strict, so its property {name!r} must be required"
        for name in required:
            if name not in list(properties):
                yield f"{owner} is strict, and requires {name!r}, which is none of its properties"
    lists = [schema.get(key) for key in ("anyOf", "oneOf", "allOf", "prefixItems")]
    for inner in (
        *properties.values(),
        *mapping(schema.get("$defs")).values(),
        *mapping(schema.get("definitions")).values(),
        *(each for listed in lists if isinstance(listed, list) for each in listed),
        *([schema["items"]] if "items" in schema else ()),
    ):
        yield from _strictness_faults(owner, inner)
