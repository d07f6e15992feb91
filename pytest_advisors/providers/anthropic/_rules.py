"""The rules that Anthropic rejects a well-formed request by."""

import json
import re
from collections.abc import Iterator, Mapping
from math import inf

from pytest_advisors.providers._content import blocks_in
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import mapping, objects
from pytest_advisors.providers._parameters import MESSAGES
from pytest_advisors.providers._protocol import (
    Fault,
    Remembered,
    bad_tool_name,
    out_of_range,
    repeated,
    repeated_tool_names,
    unknown_choice,
)
from pytest_advisors.providers._signatures import is_altered
from pytest_advisors.providers.anthropic._hosted import unpaired
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Opaque, ToolCall
from pytest_advisors.values._requests import Prompt

LONGEST_TOOL_NAME = 128
_MOST_CACHE_MARKERS = 4
_CALL_ID = re.compile(r"[A-Za-z0-9_-]+")
_LEAST_BUDGET = 1024
_TEXT = "text/plain"
_MEDIA_TYPES = {
    "image": ("image/jpeg", "image/png", "image/gif", "image/webp"),
    "document": ("application/pdf",),
}
_OPENAI_KEYS = (
    *("frequency_penalty", "presence_penalty", "max_completion_tokens", "n", "seed", "stop"),
    *("parallel_tool_calls", "reasoning_effort", "response_format", "stream_options"),
)
_OPENAI_PARTS = (
    *("image_url", "input_audio", "file"),
    *("input_text", "output_text", "input_image", "input_file"),
)


def own_faults(body: Json, headers: Mapping[str, str], prompt: Prompt) -> Iterator[Fault]:
    yield from MESSAGES.faults(body)
    if "max_tokens" not in prompt.options:
        yield Fault("max_tokens is required", "max_tokens: Field required.")
    yield from out_of_range(body, max_tokens=(0, inf), temperature=(0, 1), top_p=(0, 1))
    for key in _OPENAI_KEYS:
        if body.get(key) is not None:
            yield Fault(f"{key} is OpenAI's parameter", f"{key}: Extra inputs are not permitted.")
    yield from _tool_faults(body, prompt)
    yield from thinking_faults(body, headers)
    if isinstance(body.get("system"), list) and any(
        block.get("text") == "" for block in blocks_in(body, "system")
    ):
        words = "system: text content blocks must be non-empty."
        yield Fault("its system prompt has an empty text block", words)
    turns = body["messages"]
    for index, turn in enumerate(turns):
        yield from _turn_faults(index, turn, index == len(turns) - 1)
    yield from _unpaired_hosted_calls(turns)
    if "anthropic-beta" not in headers and "anthropic_beta" not in body:  # One may add a field.
        yield from _stray_keys(turns)
    blocks = [block for turn in turns for block in blocks_in(turn)]
    results = [block for block in blocks if block["type"] == "tool_result"]
    marked = [*objects(body, "tools"), *blocks_in(body, "system"), *blocks]
    marked += [block for result in results for block in blocks_in(result)]
    # The request's own marker goes on its last block, and takes a slot unless that has one.
    if not (blocks and blocks[-1].get("cache_control")):
        marked.append(body)
    yield from cache_faults(sum(bool(each.get("cache_control")) for each in marked))


def _unpaired_hosted_calls(turns: list[Json]) -> Iterator[Fault]:
    advice = "keep both or neither, in a scripted reply too"
    for block in unpaired(turns):
        if call := block.get("tool_use_id"):
            words = f"unexpected `tool_use_id` found in `{block['type']}` blocks: {call}."
            yield Fault(f"the hosted result for {call!r} has no call before it; {advice}", words)
        else:
            name, call = block.get("name"), block.get("id")
            words = f"`{name}` tool use with id `{call}` was found without a result block."
            yield Fault(f"the hosted call {call!r} has no result in its turn; {advice}", words)


def _stray_keys(turns: list[Json]) -> Iterator[Fault]:
    for index, turn in enumerate(turns):
        for key in () if turn["role"] == "system" else sorted(turn.keys() - {"role", "content"}):
            yield Fault(
                f"message {index + 1} has the key {key!r}; send only its role and content",
                f"messages.{index}.{key}: Extra inputs are not permitted.",
            )


def cache_faults(markers: int) -> Iterator[Fault]:
    if markers > _MOST_CACHE_MARKERS:
        yield Fault(
            f"it has {markers} cache markers; take them off the earlier turns",
            f"A maximum of 4 blocks with cache_control may be provided. Found {markers}.",
        )


def _tool_faults(body: Json, prompt: Prompt) -> Iterator[Fault]:
    for index, tool in enumerate(objects(body, "tools")):
        if tool.get("type") == "function":
            explanation = f"tool {index + 1} has OpenAI's shape; give it a name and an input_schema"
            yield Fault(explanation, f"tools.{index}: Input tag 'function' is not expected.")
        elif tool.get("type") in (None, "custom"):
            place, name = f"tools.{index}.custom", tool.get("name") or ""
            words = f"{place}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'."
            yield from bad_tool_name(name, LONGEST_TOOL_NAME, words)
            if tool.get("input_schema") is None:
                words = f"{place}.input_schema: Field required."
                yield Fault(f"tool {name} has no input_schema", words)
    names = (tool["name"] for tool in objects(body, "tools") if tool.get("name"))
    yield from repeated_tool_names(names, "tools: Tool names must be unique.")
    if not body.get("mcp_servers"):
        chosen = mapping(body.get("tool_choice")).get("name")
        yield from unknown_choice(chosen, prompt, f"Tool '{chosen}' not found in provided tools.")
    calls = [call for message in prompt.messages for call in message.tool_calls]
    # Anthropic has been recorded to accept one id for two tools, in different messages.
    for each, _ in repeated((call.id, call.name) for call in calls):
        yield Fault(f"the tool_use id {each!r} is used twice", "`tool_use` ids must be unique.")
    for each in (call.id for call in calls):
        if not _CALL_ID.fullmatch(each):
            yield Fault(
                f"the tool_use id {each!r} is not all ASCII letters, digits, '_' or '-'",
                "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'.",
            )


def thinking_faults(body: Json, headers: Mapping[str, str]) -> Iterator[Fault]:
    thinking = mapping(body.get("thinking"))
    if thinking.get("type") in ("enabled", "adaptive") and body.get("temperature") not in (None, 1):
        words = "`temperature` may only be set to 1 when thinking is enabled."
        yield Fault("it sets a temperature while thinking is on", words)
    if thinking.get("type") != "enabled":
        return
    budget = thinking.get("budget_tokens")
    yield from out_of_range({"budget_tokens": budget}, budget_tokens=(_LEAST_BUDGET, inf))
    # With this beta the budget is for all the rounds of a turn.
    betas = f"{headers.get('anthropic-beta')} {body.get('anthropic_beta')}"
    limit = body["max_tokens"]
    is_over = isinstance(budget, int | float) and isinstance(limit, int | float) and budget >= limit
    if is_over and "interleaved-thinking" not in betas:
        yield Fault(
            f"its thinking budget, {budget}, is not below max_tokens, {limit}",
            "`max_tokens` must be greater than `thinking.budget_tokens`.",
        )
    if mapping(body.get("tool_choice")).get("type") in ("any", "tool"):
        words = "Thinking may not be enabled when tool_choice forces tool use."
        yield Fault("it forces a tool call while thinking is on", words)


def _turn_faults(index: int, turn: Json, is_last: bool) -> Iterator[Fault]:
    name, place, blocks = f"message {index + 1}", f"messages.{index}", blocks_in(turn)
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    if turn["role"] == "system" and not blocks and turn.get("output_config"):
        return  # It only changes a setting, and may stand anywhere.
    if turn["role"] == "system" and not index:
        words = f"{place}: use the top-level 'system' parameter for the initial system prompt."
        yield Fault(f"{name} has the role 'system', as in OpenAI's protocol", words)
    if "tool_calls" in turn:
        explanation = f"{name} has OpenAI's tool_calls; here each is a block of type tool_use"
        yield Fault(explanation, f"{place}.tool_calls: Extra inputs are not permitted.")
    if turn["role"] == "assistant" and any(block["type"] == "tool_result" for block in blocks):
        words = f"{place}: `tool_result` blocks can only be in `user` messages."
        yield Fault(f"{name} is the assistant's, and has a tool result", words)
    if turn["role"] == "user" and any(block["type"] == "tool_use" for block in blocks):
        words = f"{place}: `tool_use` blocks can only be in `assistant` messages."
        yield Fault(f"{name} is the user's, and has a tool call", words)
    if is_last and turn["role"] == "assistant":
        if texts and blocks[-1]["type"] == "text" and texts[-1] != texts[-1].rstrip():
            words = "messages: final assistant content cannot end with trailing whitespace."
            yield Fault(f"{name}, the start of the answer, ends in white space", words)
    elif not (blocks and all(texts)):
        words = "messages: text content blocks must be non-empty."
        yield Fault(f"{name} is empty, or has an empty text block", words)
    # The model itself leaves blank text beside a call or a citation.
    elif len(texts) == len(blocks) and not "".join(texts).strip():
        words = "messages: text content blocks must contain non-whitespace text."
        yield Fault(f"{name} is only white space", words)
    for block in blocks:
        yield from _block_faults(name, place, block)
        for inner in blocks_in(block) if block["type"] == "tool_result" else ():
            yield from _block_faults(name, place, inner)


def _block_faults(name: str, place: str, block: Json) -> Iterator[Fault]:
    kind, source = block["type"], mapping(block.get("source"))
    allowed = _MEDIA_TYPES.get(kind)
    if kind in _OPENAI_PARTS:
        words = f"{place}.content: Input tag '{kind}' is not expected."
        yield Fault(f"{name} has a part of type {kind!r}, which is OpenAI's", words)
    elif kind == "thinking":
        signature = block.get("signature")
        if not signature or is_altered(block["thinking"], signature):
            yield altered_thinking(name, place)
    elif allowed and source["type"] == "base64" and source["media_type"] not in allowed:
        yield Fault(
            f"{name} has a base64 {kind} of type {source['media_type']!r}",
            f"{place}.content: media_type: Input should be {' or '.join(allowed)}.",
        )
    elif kind == "document" and source["type"] == "text" and source.get("media_type") != _TEXT:
        yield Fault(
            f"{name} has a text document of type {source.get('media_type')!r}; send any as {_TEXT}",
            f"{place}.content: media_type: Input should be {_TEXT}.",
        )


def altered_thinking(name: str, place: str) -> Fault:
    explanation = f"{name} has thinking that was altered or lost its signature; send it as it came"
    return Fault(explanation, f"{place}.content: Invalid `signature` in `thinking` block.")


def thinking_to_remember(prompt: Prompt, reply: Message) -> Remembered:
    """Only a reply that had thinking can lose it, and a script need not give any."""
    thought = (reply,) if reply.reasoning else ()
    return {key: thought for call in reply.tool_calls for key in _keys_of(call, prompt)}


def _keys_of(call: ToolCall, prompt: Prompt) -> tuple[str, str]:
    """An application may give a call an id of its own."""
    asked = f"{call.name} {json.dumps(call.arguments, sort_keys=True)} {prompt.user_text}"
    return f"thinking before {call.name} {call.id}", f"thinking for {asked}"


def dropped_thinking(setting: object, prompt: Prompt, remembered: Remembered) -> Iterator[Fault]:
    """While thinking is on, results must come with the thinking that asked for them."""
    if mapping(setting).get("type") not in ("enabled", "adaptive"):
        return
    asking = next((each for each in reversed(prompt.messages) if each.role == "assistant"), None)
    if not asking or asking.reasoning or prompt.messages[-1].role != "tool":
        return
    is_redacted = asking.parts and isinstance(asking.parts[0], Opaque)
    for call in () if is_redacted else asking.tool_calls:
        by_id, by_question = _keys_of(call, prompt)
        if remembered.get(by_id, remembered.get(by_question)):
            yield Fault(
                f"it drops the thinking that came with tool call {call.id!r}; send it back too",
                "Expected `thinking` or `redacted_thinking`, but found `tool_use`. When `thinking` "
                "is enabled, a final `assistant` message must start with a thinking block.",
            )
