"""The rules that OpenAI rejects a Responses request's input items by."""

from collections.abc import Iterator

from pytest_advisors.providers._content import blocks_in, own_block
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._openai import ANTHROPIC_PARTS
from pytest_advisors.providers._protocol import Fault, Remembered
from pytest_advisors.providers._signatures import is_altered
from pytest_advisors.providers.responses._items import PROVIDER, RESULTS, SEALED

_CLIENTS_CALLS = ("shell_call", "local_shell_call", "apply_patch_call", "computer_call")
_FOREIGN_PARTS = ("text", "image_url", "file", *ANTHROPIC_PARTS)


def item_faults(items: list[Json], remembered: Remembered, may_be_stored: bool) -> Iterator[Fault]:
    if not any(map(_is_a_reference, items)):
        yield from _unpaired(items, may_be_stored)
    sent = {str(item.get("id")) for item in items}
    for index, item in enumerate(items):
        if (item.get("type") or "message") == "message" and "role" in item:
            yield from _message_faults(index, item)
        if item.get("type") in RESULTS:
            yield from _result_faults(index, item)
        yield from _reasoning_faults(item, sent, remembered)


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


def _reasoning_faults(item: Json, sent: set[str], known: Remembered) -> Iterator[Fault]:
    name, kind = str(item.get("id")), item.get("type")
    if kind == "reasoning" and is_altered(name, item.get(SEALED)):
        yield Fault(
            f"the reasoning item {name!r} was altered; send it back as it came",
            f"The encrypted content for item {name} could not be verified.",
            "invalid_encrypted_content",
        )
    if f"unstored {name}" in known and not item.get(SEALED):
        yield Fault(
            f"the item {name!r} has lost its {SEALED}; send it back as it came",
            f"Item with id '{name}' not found. Items are not persisted when `store` is set to "
            "false.",
        )
    for thought in known.get(f"reasoning before {name}", ()):
        if (needed := own_block(PROVIDER, thought.parts[-1])["id"]) not in sent:
            yield Fault(
                f"it sends back {name!r}, and drops the reasoning item that led to it",
                f"Item '{name}' of type '{kind}' was provided without its required "
                f"'reasoning' item: '{needed}'.",
            )
