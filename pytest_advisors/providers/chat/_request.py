"""A Chat Completions request, and the rules that OpenAI rejects one by."""

import re
from collections.abc import Iterator

from pytest_advisors.providers._content import blocks_in
from pytest_advisors.providers._framing import DONE
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import mapping, maybe, need, objects, read_each
from pytest_advisors.providers._openai import (
    ANTHROPIC_PARTS,
    OpenAIConversation,
    custom_names,
    usage_fields,
)
from pytest_advisors.providers._parameters import CHAT
from pytest_advisors.providers._protocol import (
    CREATED,
    Fault,
    Remembered,
    out_of_range,
    unknown_choice,
)
from pytest_advisors.providers.chat._messages import OTHER_KEY, USUAL_KEY, read_message
from pytest_advisors.providers.chat._reply import COUNTS, finish_reason, write_choice, write_deltas
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Prompt, Response

_WITH_THE_OTHER_KEY = re.compile(r"openrouter\.ai|groq\.com|cerebras\.ai|ollama\.com|:11434")
_AZURE = re.compile(r"\.openai\.azure\.com|/openai/deployments/")
_OLDER_GPT = re.compile("gpt-[34]")
_FOREIGN_PARTS = {
    **dict.fromkeys(["input_text", "output_text", "input_image", "input_file"], "Responses'"),
    **dict.fromkeys(ANTHROPIC_PARTS, "Anthropic's"),
}
_FOREIGN_KEYS = ("input", "instructions", "max_output_tokens", "system", "stop_sequences")
_CALLED = re.compile("[A-Za-z0-9_-]+")
_MOST_TOOLS = 128


class ChatRequest(OpenAIConversation):
    parameters = CHAT
    not_options = ("messages",)
    unanswered_call = (
        "An assistant message with 'tool_calls' must be followed by tool messages responding to "
        "each 'tool_call_id'. The following tool_call_ids did not have response messages: {id}."
    )
    orphan_result = (
        "Invalid parameter: messages with role 'tool' must be a response to a preceeding message "
        "with 'tool_calls'."
    )

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        need(self.body, "messages", list)
        maybe(self.body, "stream_options", dict)
        sent = objects(self.body, "messages")
        return tuple(read_each("messages", sent, lambda each: [read_message(each)]))

    def own_faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        tools = objects(self.body, "tools")
        for number, tool in enumerate(tools, 1):
            kind = str(tool.get("type") or "function")
            if kind in ("function", "custom") and not (tool.get("type") and tool.get(kind)):
                yield Fault(
                    f"tool {number} must be {{'type': '{kind}', '{kind}': {{'name': ...}}}}",
                    f"Missing required parameter: 'tools[{number - 1}].{kind}'.",
                    "missing_required_parameter",
                )
        if len(tools) > _MOST_TOOLS:
            explanation = f"it has {len(tools)} tools, and the most is {_MOST_TOOLS}"
            yield Fault(explanation, "Invalid 'tools': array too long.", "array_above_max_length")
        yield from super().own_faults(prompt, remembered)
        yield from self._option_faults(prompt)
        for index, message in enumerate(self.body["messages"]):
            yield from _message_faults(index, message)

    def _option_faults(self, prompt: Prompt) -> Iterator[Fault]:
        options = prompt.options
        yield from out_of_range(options, n=(1, 128))
        for key in _FOREIGN_KEYS:
            if key in options:
                words = f"Unknown parameter: '{key}'."
                yield Fault(f"{key} is another protocol's parameter", words, "unknown_parameter")
        for key in ("tool_choice", "parallel_tool_calls"):
            if key in options and not prompt.tools:
                words = f"'{key}' is only allowed when 'tools' are specified."
                yield Fault(f"it has {key}, and no tools", f"Invalid value for '{key}': {words}")
        yield from unknown_choice(self._named_tool(), prompt, "Invalid value for 'tool_choice'.")
        if self.body.get("stream_options") and not self.stream:
            words = "The 'stream_options' parameter is only allowed when 'stream' is enabled."
            yield Fault("it has stream_options, and is not streamed", words)

    def whole(self, number: int, response: Response) -> Json:
        choice = write_choice(self._as_ended(response), *self._style())
        return self._body(number, "chat.completion", [choice]) | _usage(response)

    def events(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[Json]:
        def event(delta: Json, reason: str | None = None) -> Json:
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return self._body(number, "chat.completion.chunk", [choice])

        if _AZURE.search(self.host + self.path):  # It starts with its filter's view of the prompt.
            passed = {"prompt_filter_results": [{"prompt_index": 0, "content_filter_results": {}}]}
            yield {"id": "", "object": "", "created": 0, "model": "", "choices": [], **passed}
        yield from map(event, write_deltas(response, chunks, *self._style()))
        yield event({}, finish_reason(self._as_ended(response)))
        if response.usage and maybe(self.body, "stream_options", dict).get("include_usage"):
            yield self._body(number, "chat.completion.chunk", []) | _usage(response)
        yield DONE

    def _named_tool(self) -> object:
        return mapping(mapping(self.body.get("tool_choice")).get("function")).get("name")

    def _as_ended(self, response: Response) -> Response:
        """These models end a call that `tool_choice` names as they end text."""
        stops = self._named_tool() and self.is_for_the_original and _OLDER_GPT.match(self.model)
        is_call = response.finish_reason == "tool_calls" and not self.is_replayed
        return response._with(finish_reason="stop") if stops and is_call else response

    def _style(self) -> tuple[set[str], str]:
        key = OTHER_KEY if _WITH_THE_OTHER_KEY.search(self.host) else USUAL_KEY
        return custom_names(objects(self.body, "tools")), key

    def _body(self, number: int, kind: str, choices: list[Json]) -> Json:
        return {
            "id": f"chatcmpl-{number}",
            "object": kind,
            "created": CREATED,
            "model": self.model,
            "choices": choices,
        }


def _usage(response: Response) -> Json:
    return {"usage": usage_fields(response.usage, *COUNTS)} if response.usage else {}


def _message_faults(index: int, message: Json) -> Iterator[Fault]:
    name, place, role = f"message {index + 1}", f"messages[{index}]", message["role"]
    if message.get("tool_calls") == []:
        explanation = f"{name} has an empty tool_calls array; leave the key out"
        yield Fault(explanation, f"Invalid '{place}.tool_calls': empty array.", "empty_array")
    for number, call in enumerate(objects(message, "tool_calls")):
        field = f"'{place}.tool_calls[{number}].type'"
        if not (typed := call.get("type")):
            explanation = f"{name} has a call with no type; give it 'type': 'function'"
            words = f"Missing required parameter: {field}."
            yield Fault(explanation, words, "missing_required_parameter")
        elif typed not in ("function", "custom"):
            explanation = f"{name} has a call of type {typed!r}; give it 'type': 'function'"
            yield Fault(explanation, f"Invalid value for {field}.", "invalid_value")
        called = mapping(call.get("function")).get("name")
        if isinstance(called, str) and not _CALLED.fullmatch(called):
            yield Fault(
                f"{name} calls {called!r}, which is not all ASCII letters, digits, '_' or '-'",
                f"Invalid '{place}.tool_calls': string does not match pattern.",
                "invalid_value",
            )
    instead = ("tool_calls", "function_call", "audio", "refusal")
    if message.get("content") is None and role != "function" and not any(map(message.get, instead)):
        words = "Invalid value for 'content': expected a string, got null."
        yield Fault(f"{name} has no content, which only one with tool calls may lack", words)
    for block in blocks_in(message):
        kind, words = block["type"], f"Invalid '{place}'."
        is_mistrals = kind == "thinking" and isinstance(block.get(kind), list)
        if kind in _FOREIGN_PARTS and not is_mistrals:
            explanation = f"{name} has a part of type {kind!r}, which is {_FOREIGN_PARTS[kind]}"
            yield Fault(explanation, words, "invalid_value")
        elif kind in ("image_url", "input_audio", "file") and role != "user":
            explanation = f"{name} has a part of type {kind!r}, which only a user's message may"
            yield Fault(explanation, words, "invalid_value")
        elif kind == "image_url" and not isinstance(block[kind], dict):
            yield Fault(f"{name}'s image_url must be an object, {{'url': ...}}", words)
