"""A Responses request, and the rules that OpenAI rejects one by."""

from collections.abc import Iterator, Mapping
from itertools import chain
from math import inf

from pytest_advisors.providers._content import (
    message_of,
    own_block,
    with_calls_gathered,
)
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import mapping, maybe, need, objects, one_of, read_each
from pytest_advisors.providers._openai import (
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
from pytest_advisors.providers.responses._items import (
    PROVIDER,
    RESULTS,
    SEALED,
    content_in,
    parts_in,
    write_items,
)
from pytest_advisors.providers.responses._reply import COUNTS, INCOMPLETE, item_events
from pytest_advisors.providers.responses._rules import item_faults
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Opaque
from pytest_advisors.values._requests import Prompt, Response

# A response repeats these. LangChain parses a streamed reply only if `text` has its format.
_ECHOED = ("text", "instructions", "metadata", "temperature", "top_p", "max_output_tokens")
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
        yield from item_faults(self._items(), remembered, self._follows_what_is_stored())

    def to_remember(self, number: int, prompt: Prompt, response: Response) -> Remembered:
        if self.body.get("store") is False:
            sealed = (each for each in self._output(number, response) if each.get(SEALED))
            return {f"unstored {item.get('id')}": () for item in sealed}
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
    if kind in RESULTS:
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
