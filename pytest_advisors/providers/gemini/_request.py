"""A Gemini request, and the rules that Google rejects one by."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from math import inf
from typing import Any

from pytest_advisors.providers._content import call_answered, message_of, with_calls_gathered
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import maybe, need, one_of, read_each, without
from pytest_advisors.providers._protocol import (
    Conversation,
    Fault,
    Pieces,
    Remembered,
    ToolDefinition,
    out_of_range,
    repeated_tool_names,
    split_results,
)
from pytest_advisors.providers._signatures import is_altered, signature_of
from pytest_advisors.providers.gemini._parts import (
    SIGNATURE,
    camel,
    inner,
    listed,
    parts_in,
    result_parts,
    write_parts,
)
from pytest_advisors.providers.gemini._reply import counts_so_far, streamed_parts, write_reply
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._tool import Tool

RANGES = {"temperature": (0, 2), "topP": (0, 1)}
TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
_DEMANDS_SIGNATURES = re.compile(r"gemini-([3-9]|\d\d)")
_FOREIGN_KEYS = ("messages", "input", "system", "temperature", "maxTokens", "toolChoice")
_UNEVEN = (
    "Please ensure that the number of function response parts is equal to the number of function "
    "call parts of the function call turn."
)


class GeminiRequest(Conversation):
    not_options = ("contents", "systemInstruction", "generationConfig")
    unanswered_call = _UNEVEN
    orphan_result = (
        "Please ensure that function response turn comes immediately after a function call turn."
    )

    def __init__(self, body: Json, headers: Mapping[str, str]) -> None:
        body = camel(body)
        counted = inner(body, "generateContentRequest")
        super().__init__(without(body, "generateContentRequest") | counted, headers)
        self._calling = inner(inner(self.body, "toolConfig"), "functionCallingConfig")
        self._allowed = maybe(self._calling, "allowedFunctionNames", list)

    @property
    def _is_on_vertex(self) -> bool:
        return "/projects/" in self.path or "/publishers/" in self.path

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        instructions = listed(maybe(self.body, "systemInstruction", dict), "parts")
        system = [message_of("system", parts_in(instructions))] if instructions else []
        waiting: list[ToolCall] = []
        contents = listed(self.body, "contents")
        turns = read_each("contents", contents, lambda content: _messages(content, waiting))
        return with_calls_gathered([*system, *turns])

    def tools(self) -> Iterator[Tool]:
        for entry in listed(self.body, "tools"):
            for function in listed(entry, "functionDeclarations"):
                schema = {"input_schema": function.get("parametersJsonSchema")}
                named = {"name": need(function, "name", str), **schema}
                known = {key: function.get(key) for key in ("description", "parameters")}
                yield ToolDefinition.model_validate(named | known).tool()
            for name in without(entry, "functionDeclarations"):
                yield ToolDefinition.model_validate(
                    maybe(entry, name, dict) | {"name": name}
                ).tool()

    def options(self) -> Json:
        return super().options() | inner(self.body, "generationConfig")

    def tool_choice(self) -> Any:
        names = self._allowed
        is_forced = str(self._calling.get("mode")).upper() == "ANY"
        return is_forced and ({"name": names[0]} if len(names) == 1 else "any")

    def faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        for key in _FOREIGN_KEYS:
            if key in self.body:
                words = f'Invalid JSON payload received. Unknown name "{key}": Cannot find field.'
                yield Fault(f"{key} is no field at the top of a Gemini request", words)
        contents = listed(self.body, "contents")
        if not contents:
            yield Fault("it has no contents", "contents is not specified.")
        for number, content in enumerate(contents, 1):
            if not listed(content, "parts"):
                yield Fault(f"content {number} has no parts", "contents.parts must not be empty.")
        options = prompt.options
        yield from out_of_range(options, **RANGES, candidateCount=(1, 8), maxOutputTokens=(1, inf))
        yield from out_of_range(options, frequencyPenalty=(-2, 2), presencePenalty=(-2, 2))
        for tool in prompt.tools:
            if not TOOL_NAME.fullmatch(tool.name):
                yield Fault(
                    f"tool name {tool.name!r} is not a letter or '_' and then up to 127 letters, "
                    "digits, '_', '.', ':' or '-'",
                    "Invalid function name.",
                )
        names = (tool.name for tool in prompt.tools)
        yield from repeated_tool_names(names, "Duplicate function declaration found: {name}.")
        yield from self._signature_faults(contents)
        if self._is_on_vertex:
            yield from split_results(map(_has_results, contents), _UNEVEN)

    def _signature_faults(self, contents: list[Json]) -> Iterator[Fault]:
        """Only the calls since the user last spoke are checked for a missing one."""
        missing: list[str] = []
        for content in contents:
            parts = listed(content, "parts")
            calls = [part for part in parts if "functionCall" in part]
            for part in parts:
                if is_altered(_signed_name(part), part.get(SIGNATURE)):
                    explanation = "a thought signature was altered, or moved to another part"
                    yield Fault(explanation, "Corrupted thought signature.")
            if calls and not calls[0].get(SIGNATURE):
                missing.append(_signed_name(calls[0]))
            elif content.get("role") != "model" and any("text" in part for part in parts):
                missing.clear()
        if missing and _DEMANDS_SIGNATURES.search(self.model):
            yield Fault(
                f"the call to {missing[0]} has lost its thought signature; send the model's "
                "parts back as they came",
                "Function call is missing a thought_signature in functionCall parts.",
            )

    def whole(self, number: int, response: Response) -> Json:
        parts = self._parts(response) or _closing_parts(response)
        return write_reply(parts, response) | self._label(number)

    def events(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[Json]:
        counts = counts_so_far(response.usage) if response.usage and not self._is_on_vertex else {}
        for part in streamed_parts(self._parts(response), Pieces(response, chunks)):
            yield write_reply([part], None) | counts | self._label(number)
        yield write_reply(_closing_parts(response), response) | self._label(number)

    def _parts(self, response: Response) -> list[Json]:
        parts = write_parts(response.message.parts)
        is_due = response.message.reasoning or (
            response.tool_calls and _DEMANDS_SIGNATURES.search(self.model)
        )
        if self.signs and is_due and not any(SIGNATURE in part for part in parts):
            # Gemini signs the first of a reply's calls, or else its last part.
            signed = next((part for part in parts if "functionCall" in part), parts[-1])
            signed[SIGNATURE] = signature_of(_signed_name(signed))
        return parts

    def _label(self, number: int) -> Json:
        return {"modelVersion": self.model, "responseId": f"response-{number}"}


def _closing_parts(response: Response) -> list[Json]:
    """A reply that is blocked or cut before it begins has none, so the SDK's `text` is None."""
    return [{"text": ""}] if response.message.parts or response.finish_reason == "stop" else []


def _has_results(content: Json) -> bool:
    return any("functionResponse" in part for part in listed(content, "parts"))


def _signed_name(part: Json) -> str:
    return maybe(inner(part, "functionCall"), "name", str)


def _messages(content: Json, waiting: list[ToolCall]) -> Iterator[Message]:
    """`waiting` holds the calls that have no result yet."""
    role = content.get("role") and one_of(content, "role", "user", "model", "function", "tool")
    sent = listed(content, "parts")
    for part in sent:
        if "type" in part or not part:
            raise ValueError("a part holds one field, such as 'text', and has no 'type'")
    results = [inner(part, "functionResponse") for part in sent if "functionResponse" in part]
    # Google takes a turn's results wherever they stand among its parts.
    yield from (_result(each, waiting) for each in results)
    for is_result, parts in groupby(sent, lambda part: "functionResponse" in part):
        if not is_result:
            speaker: Any = "assistant" if role == "model" else "user"
            message = message_of(speaker, parts_in(parts, len(waiting)))
            waiting += message.tool_calls
            yield message


def _result(result: Json, waiting: list[ToolCall]) -> Message:
    name, call_id = need(result, "name", str), maybe(result, "id", str)
    if call := call_answered(waiting, call_id, name):
        waiting.remove(call)
    return message_of(
        "tool",
        result_parts(result),
        tool_call_id=call.id if call else call_id or name,
        is_error=bool(maybe(result, "response", dict).get("error")),
    )
