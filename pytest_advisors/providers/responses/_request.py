"""A Responses request, and the rules that OpenAI rejects one by."""

from collections.abc import Iterator, Mapping
from itertools import chain
from math import inf

from pytest_advisors.providers._content import (
    blocks_in,
    message_of,
    own_block,
    with_calls_gathered,
)
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import mapping, maybe, need, objects, one_of, read_each
from pytest_advisors.providers._openai import (
    ANTHROPIC_PARTS,
    OpenAIConversation,
    custom_names,
    usage_fields,
)
from pytest_advisors.providers._parameters import RESPONSES
from pytest_advisors.providers._protocol import (
    CREATED,
    Fault,
    Pieces,
    Remembered,
    no_messages,
    out_of_range,
    unknown_choice,
)
from pytest_advisors.providers._signatures import is_altered
from pytest_advisors.providers.responses._items import PROVIDER, content_in, parts_in, write_items
from pytest_advisors.providers.responses._reply import COUNTS, INCOMPLETE, item_events
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Opaque
from pytest_advisors.values._requests import Prompt, Response

# A response repeats these. LangChain parses a streamed reply only if `text` has its format.
_ECHOED = ("text", "instructions", "metadata", "temperature", "top_p", "max_output_tokens")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_CLIENTS_CALLS = ("shell_call", "local_shell_call", "apply_patch_call", "computer_call")
_FOREIGN_PARTS = ("text", "image_url", "file", *ANTHROPIC_PARTS)
_CHAT_KEYS = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "response_format": "text.format",
    "reasoning_effort": "reasoning.effort",
}


class ResponsesRequest(OpenAIConversation):
    parameters = RESPONSES
    not_options = ("input", "instructions", "previous_response_id", "store")
    unanswered_call = "No tool output found for function call {id}."
    orphan_result = "No tool call found for function call output with call_id {id}."

    def __init__(self, body: Json, headers: Mapping[str, str]) -> None:
        # A prompt that is stored with the provider brings its own model and messages.
        self._stored_prompt = mapping(body.get("prompt")).get("id")
        if self._stored_prompt and not body.get("model"):
            body = body | {"model": str(self._stored_prompt)}
        super().__init__(body, headers)

    def faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        excused = list(no_messages(prompt)) if self._stored_prompt else []
        return (each for each in super().faults(prompt, remembered) if each not in excused)

    def history(self, remembered: Remembered) -> tuple[Message, ...]:
        instructions = maybe(self.body, "instructions", str)
        earlier = maybe(self.body, "previous_response_id", str)
        if earlier and earlier in remembered and not earlier.startswith("resp_"):
            raise ValueError(f"it follows {earlier!r}, which is an item and not a response")
        stored = _recalled(remembered, earlier) if earlier else remembered.get(self._thread(), ())
        messages = list(stored)
        for message in read_each("input", self._items(), lambda item: _read(item, remembered)):
            _add(messages, message)
        return (
            *([Message.system(instructions)] if instructions else ()),
            *messages[: len(stored)],
            *with_calls_gathered(messages[len(stored) :]),
        )

    def _items(self) -> list[Json]:
        if isinstance(text := self.body.get("input"), str):
            return [{"role": "user", "content": text}]
        return objects(self.body, "input")

    def _thread(self) -> str:
        """A conversation object starts empty when a request first names it."""
        given = self.body.get("conversation")
        return f"conversation {mapping(given).get('id', given)}" if given else ""

    def _follows_what_is_stored(self) -> bool:
        return bool(self._stored_prompt or self._thread() or self.body.get("previous_response_id"))

    def _lists_all_its_tools(self) -> bool:
        """What is stored, an item, a namespace or a hosted tool may bring more."""
        kinds = {tool.get("type") for tool in objects(self.body, "tools")}
        has_more = self._follows_what_is_stored() or any("tools" in item for item in self._items())
        return bool(kinds) and kinds <= {"function", "custom"} and not has_more

    def own_faults(self, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
        if prompt.messages and not (self._items() or self._follows_what_is_stored()):
            yield Fault(
                "it has instructions, and no input; send at least one message",
                """One of "input" or "previous_response_id" or 'prompt' or 'conversation' must """
                "be provided.",
                "missing_required_parameter",
            )
        for index, tool in enumerate(objects(self.body, "tools")):
            if "function" in tool:
                yield Fault(
                    f"tool {index + 1} has Chat Completions' shape; here its name is at the top",
                    f"Missing required parameter: 'tools[{index}].name'.",
                    "missing_required_parameter",
                )
        for key, ours in _CHAT_KEYS.items():
            if key in prompt.options:
                explanation = f"{key} is Chat Completions' parameter; here it is {ours}"
                yield Fault(explanation, f"Unsupported parameter: '{key}'.", "unknown_parameter")
        yield from super().own_faults(prompt, remembered)
        yield from out_of_range(prompt.options, max_output_tokens=(16, inf))
        if self._lists_all_its_tools():
            chosen = mapping(self.body.get("tool_choice")).get("name")
            words = f"Tool choice '{chosen}' not found in 'tools' parameter."
            yield from unknown_choice(chosen, prompt, words)
        if self._thread() and self.body.get("previous_response_id"):
            yield Fault(
                "it names both a conversation and a previous response; send one of them",
                "Mutually exclusive parameters: 'previous_response_id' and 'conversation'.",
                "mutually_exclusive_parameters",
            )
        for media in (media for message in prompt.messages for media in message.media):
            if media.mime_type.startswith(("audio/", "video/")) and media.name:
                yield Fault(
                    f"the file {media.name!r} is sound or video, which input_file does not take",
                    f"Invalid file data: unsupported MIME type '{media.mime_type}'.",
                    "invalid_value",
                )
        items = self._items()
        if not any(map(_is_a_reference, items)):
            yield from _unpaired(items, self._follows_what_is_stored())
        sent = {str(item.get("id")) for item in items}
        for index, item in enumerate(items):
            if (item.get("type") or "message") == "message" and "role" in item:
                yield from _message_faults(index, item)
            if item.get("type") in _RESULTS:
                yield from _result_faults(index, item)
            yield from self._reasoning_faults(item, sent, remembered)

    def _reasoning_faults(self, item: Json, sent: set[str], known: Remembered) -> Iterator[Fault]:
        name, kind = str(item.get("id")), item.get("type")
        if kind == "reasoning" and is_altered(name, item.get("encrypted_content")):
            yield Fault(
                f"the reasoning item {name!r} was altered; send it back as it came",
                f"The encrypted content for item {name} could not be verified.",
                "invalid_encrypted_content",
            )
        for thought in known.get(f"reasoning before {name}", ()):
            if (needed := own_block(PROVIDER, thought.parts[-1])["id"]) not in sent:
                yield Fault(
                    f"it sends back {name!r}, and drops the reasoning item that led to it",
                    f"Item '{name}' of type '{kind}' was provided without its required "
                    f"'reasoning' item: '{needed}'.",
                )

    def to_remember(self, number: int, prompt: Prompt, response: Response) -> Remembered:
        if self.body.get("store") is False:
            return {}
        # Instructions hold for their own request only.
        history = prompt.messages[1:] if self.body.get("instructions") else prompt.messages
        known: Remembered = {}
        thought: tuple[Message, ...] = ()
        for item in self._output(number, response):
            name = str(item.get("id"))
            known[name] = (message_of("assistant", parts_in(item)),)
            if thought and item["type"] != "reasoning":
                known[f"reasoning before {name}"] = thought
            thought = known[name] if item["type"] == "reasoning" else ()
        threads = filter(None, (f"resp_{number}", self._thread()))
        return known | dict.fromkeys(threads, (*history, response.message))

    def whole(self, number: int, response: Response) -> Json:
        output = self._output(number, response)
        body = self._opening(number) | {"status": "completed", "output": output}
        if reason := INCOMPLETE.get(str(response.finish_reason)):
            body |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        return body | ({"usage": usage_fields(response.usage, *COUNTS)} if response.usage else {})

    def events(self, number: int, response: Response, chunks: Iterator[Chunk]) -> Iterator[Json]:
        final, opening = self.whole(number, response), {"response": self._opening(number)}
        events = chain(
            [("created", opening), ("in_progress", opening)],
            item_events(final["output"], Pieces(response, chunks)),
            [(final["status"], {"response": final})],
        )
        for index, (name, fields) in enumerate(events):
            yield {"type": f"response.{name}", "sequence_number": index, **fields}

    def _output(self, number: int, response: Response) -> list[Json]:
        custom = custom_names(objects(self.body, "tools"))
        return write_items(number, response, custom, self.signs)

    def _opening(self, number: int) -> Json:
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": CREATED,
            "model": self.model,
            "status": "in_progress",
            "output": [],
            "previous_response_id": self.body.get("previous_response_id"),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **{key: self.body[key] for key in _ECHOED if key in self.body},
        }


def _read(item: Json, remembered: Remembered) -> tuple[Message, ...]:
    kind = maybe(item, "type", str) or "message"
    if kind in _RESULTS:
        call_id = need(item, "call_id", str)
        return (message_of("tool", content_in(item, "output"), tool_call_id=call_id),)
    if kind == "message" and item.get("role"):
        role = one_of(item, "role", "user", "assistant", "system", "developer")
        return (message_of("system" if role == "developer" else role, content_in(item)),)
    if kind in ("message", "item_reference"):
        if not item.get("id"):
            raise ValueError("an input message needs a role")
        return _recalled(remembered, need(item, "id", str))
    return (message_of("assistant", parts_in(item)),)


def _add(messages: list[Message], new: Message) -> None:
    """What the client adds to a hosted tool's call is no turn of its own."""
    parts = new.parts
    if new.role == "tool" and messages and _has_hosted_call(messages, new.tool_call_id):
        parts = (Opaque(PROVIDER, {"output_of": new.tool_call_id}), *parts)
    else:
        kind = str(own_block(PROVIDER, parts[0]).get("type")) if len(parts) == 1 else ""
        if not (messages and kind.endswith(("_output", "_response", "additional_tools"))):
            messages.append(new)
            return
    messages[-1] = messages[-1].model_copy(update={"parts": (*messages[-1].parts, *parts)})


def _has_hosted_call(messages: list[Message], call_id: str | None) -> bool:
    for message in reversed(messages):
        if any(call.id == call_id for call in message.tool_calls):
            break
        if any(own_block(PROVIDER, part).get("call_id") == call_id for part in message.parts):
            return True
    return False


def _recalled(remembered: Remembered, wanted: str) -> tuple[Message, ...]:
    if wanted not in remembered:
        raise ValueError(f"it refers to {wanted!r}, and no stored response or item has that id")
    return remembered[wanted]


def _is_a_reference(item: Json) -> bool:
    return item.get("type") in (None, "message", "item_reference") and not item.get("role")


def _unpaired(items: list[Json], may_be_stored: bool) -> Iterator[Fault]:
    """Calls to the provider's own tools that the client runs. They are no ToolCalls."""
    calls = [item for item in items if item.get("type") in _CLIENTS_CALLS]
    outputs = [item for item in items if str(item.get("type")).endswith("_output")]
    answered = [_call_id(each) for each in outputs]
    for call in calls:
        if (name := _call_id(call)) not in answered and call.get("id") not in answered:
            words = f"No tool output found for {call['type'].replace('_', ' ')} {name}."
            yield Fault(f"the {call['type']} {name!r} has no output", words)
    known = [call.get(key) for call in calls for key in ("call_id", "id")]
    for output in () if may_be_stored else outputs:
        kind, name = output["type"].removesuffix("_output"), _call_id(output)
        if kind in _CLIENTS_CALLS and name not in known:
            words = f"No tool call found for {kind.replace('_', ' ')} with call_id {name}."
            yield Fault(f"the output for {name!r} has no {kind} before it", words)


def _call_id(item: Json) -> str:
    """A local shell's output may name its call in `id`."""
    return str(item.get("call_id") or item.get("id"))


def _result_faults(index: int, item: Json) -> Iterator[Fault]:
    name = f"item {index + 1}, a tool's result,"
    if item.get("output") is None:
        yield Fault(
            f"{name} has no output; send text, even if empty",
            f"Missing required parameter: 'input[{index}].output'.",
            "missing_required_parameter",
        )
    for block in blocks_in(item, "output", "input_text"):
        if block["type"] in _FOREIGN_PARTS:
            yield Fault(
                f"{name} has a part of type {block['type']!r}; send a string, or parts of type "
                "input_text, input_image or input_file",
                f"Invalid value: '{block['type']}'.",
                "invalid_value",
            )


def _message_faults(index: int, item: Json) -> Iterator[Fault]:
    name, place = f"item {index + 1}", f"input[{index}]"
    if "tool_calls" in item:
        yield Fault(
            f"{name} has Chat Completions' tool_calls; here each is an item of type function_call",
            f"Unknown parameter: '{place}.tool_calls'.",
            "unknown_parameter",
        )
    if item.get("content") is None:
        yield Fault(
            f"{name} has no content", f"Invalid type for '{place}.content'.", "invalid_type"
        )
    by_model = item["role"] == "assistant"
    right, wrong = ("output_text", "input_text") if by_model else ("input_text", "output_text")
    for block in blocks_in(item, text_type=right):
        if block["type"] in (wrong, *_FOREIGN_PARTS):
            yield Fault(
                f"{name} has a part of type {block['type']!r}; its text must be {right}, "
                "and attachments input_image or input_file",
                f"Invalid value: '{block['type']}'.",
                "invalid_value",
            )
