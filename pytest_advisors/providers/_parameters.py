"""The top-level parameters of OpenAI's and Anthropic's requests, as their SDKs type them.

What is not listed passes, so that a provider's next field or value breaks no test.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import mapping
from pytest_advisors.providers._protocol import Fault

STRING, BOOLEAN, INTEGER, NUMBER = "a string", "a boolean", "an integer", "a number"
OBJECT, STRINGS, OBJECTS = "an object", "a list of strings", "a list of objects"
_KINDS = {str: STRING, bool: BOOLEAN, int: INTEGER, float: NUMBER, dict: OBJECT, list: "a list"}
_ITEMS = {STRINGS: str, OBJECTS: dict}


class Shape(NamedTuple):
    """An object whose `type` says what else it has."""

    needs: Mapping[str, tuple[str, ...]]
    """The keys that go with each type."""
    foreign: tuple[str, ...] = ()
    """The types that come from another protocol."""


class Parameters:
    def __init__(self, words: str, names: Mapping[str, str], shapes: Mapping[str, Shape]) -> None:
        """`words` are the provider's for a wrong type. `names` has those that take each kind."""
        self._words, self.shapes = words, shapes
        self._kinds: dict[str, list[str]] = {}
        for kind, listed in names.items():
            for name in listed.split():
                self._kinds.setdefault(name, []).append(kind)

    def faults(self, body: Json) -> Iterator[Fault]:
        yield from self.mistyped(body)
        if not body["model"]:
            yield Fault("its model is empty")
        for path, shape in self.shapes.items():
            name, *inner = path.split(".")
            value = reduce(lambda owner, key: mapping(owner).get(key), inner, body.get(name))
            if isinstance(value, dict):
                yield from _misshapen(path, value, shape)
            elif inner and value is not None:
                yield self._wrong_type(path, [OBJECT], value)

    def mistyped(self, body: Json) -> Iterator[Fault]:
        for name, value in body.items():
            kinds = self._kinds.get(name)
            if kinds and value is not None and not any(_is(kind, value) for kind in kinds):
                yield self._wrong_type(name, kinds, value)

    def _wrong_type(self, name: str, kinds: list[str], value: Any) -> Fault:
        given = _kind_of(value)
        if isinstance(value, list) and value:
            given += f" that holds {' and '.join(dict.fromkeys(map(_kind_of, value)))}"
        wanted = kinds[0].split()[1].replace("object", "dictionary")
        words = self._words.format(name=name, wanted=wanted)
        return Fault(f"{name} must be {' or '.join(kinds)}, not {given}", words)


def _kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "null")


def _is(kind: str, value: Any) -> bool:
    if kind in _ITEMS:
        return isinstance(value, list) and all(isinstance(each, _ITEMS[kind]) for each in value)
    if kind in (INTEGER, NUMBER):  # In JSON, 2.0 is 2.
        return type(value) in (int, float) and (kind == NUMBER or value % 1 == 0)
    return _kind_of(value) == kind


def _misshapen(path: str, value: Json, shape: Shape) -> Iterator[Fault]:
    kind = value.get("type")
    if not isinstance(kind, str):
        yield Fault(f"{path} has no 'type'")
    elif kind in shape.foreign:
        yield Fault(f"{path} has the type {kind!r}, which this protocol does not have")
    elif missing := [key for key in shape.needs.get(kind, ()) if value.get(key) is None]:
        yield Fault(f"a {path} of type {kind!r} needs {missing[0]!r}, and this has {list(value)}")


_OPENAI_WORDS = "Invalid type for '{name}'."
_NOT_OPENAIS_CHOICES = ("auto", "any", "tool", "none", "required")
# A bare JSON Schema has this type.
_SCHEMA = "object"

CHAT = Parameters(
    _OPENAI_WORDS,
    {
        STRING: """function_call model prompt_cache_key prompt_cache_retention reasoning_effort
            safety_identifier service_tier stop tool_choice user verbosity""",
        BOOLEAN: "logprobs parallel_tool_calls store stream",
        INTEGER: "max_completion_tokens max_tokens n seed top_logprobs",
        NUMBER: "frequency_penalty presence_penalty temperature top_p",
        OBJECT: """audio function_call logit_bias metadata moderation prediction
            prompt_cache_options response_format stream_options tool_choice web_search_options""",
        STRINGS: "modalities stop",
        OBJECTS: "functions messages tools",
    },
    {
        "tool_choice": Shape(
            {kind: (kind,) for kind in ("function", "custom", "allowed_tools")},
            _NOT_OPENAIS_CHOICES,
        ),
        "response_format": Shape({"json_schema": ("json_schema",)}, (_SCHEMA,)),
    },
)
RESPONSES = Parameters(
    _OPENAI_WORDS,
    {
        STRING: """conversation input instructions model previous_response_id prompt_cache_key
            prompt_cache_retention safety_identifier service_tier tool_choice truncation user""",
        BOOLEAN: "background parallel_tool_calls store stream",
        INTEGER: "max_output_tokens max_tool_calls top_logprobs",
        NUMBER: "temperature top_p",
        OBJECT: """access_programs background_options conversation image metadata moderation prompt
            prompt_cache_options reasoning storage_routing stream_options text tool_choice""",
        STRINGS: "include",
        OBJECTS: "context_management input tools",
    },
    {
        "tool_choice": Shape({"function": ("name",), "custom": ("name",)}, _NOT_OPENAIS_CHOICES),
        "text.format": Shape({"json_schema": ("name", "schema")}, (_SCHEMA,)),
    },
)
MESSAGES = Parameters(
    "{name}: Input should be a valid {wanted}.",
    {
        STRING: "container fallback_credit_token fallbacks inference_geo model service_tier speed "
        "system",
        BOOLEAN: "stream",
        INTEGER: "max_tokens server_timeout_minutes top_k",
        NUMBER: "temperature top_p",
        OBJECT: """billing_policy cache_control compaction container context_management diagnostics
            fallback_credit_token metadata output_config resumption thinking thread tool_choice""",
        STRINGS: "stop_sequences",
        OBJECTS: "fallbacks mcp_servers messages system tools",
    },
    {
        "tool_choice": Shape({"tool": ("name",)}, ("function", "required")),
        "output_config.format": Shape({"json_schema": ("schema",)}, ("json_object", _SCHEMA)),
        "thinking": Shape({"enabled": ("budget_tokens",)}),
    },
)
