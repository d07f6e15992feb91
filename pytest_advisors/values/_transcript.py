"""Prompts and values as text. Users store transcripts as snapshots, so their format is fixed."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, Reasoning, ToolCall
from pytest_advisors.values._requests import Prompt

# What an editor, git or a reader would lose. The ranges are spelled out so that a newer Unicode
# table changes no snapshot. The bracket is among them, so a mark cannot be typed.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\xa0\xad\u200b\u200e\u200f\u2028-\u202f\u2060-\u2069"
    "\ud800-\udfff\ufeff⟦]"
)
_MARKS = {"\r": "CR", "\n": "LF", "\t": "TAB", " ": "SP"}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def transcript(prompts: Prompt | Sequence[Prompt]) -> str:
    """Everything that the model sees. Headings start a line; text is always indented."""
    if isinstance(prompts, Prompt):
        return "".join(f"{line}\n" for line in _prompt_lines(prompts))
    return "\n".join(
        f"=== prompt {number} ===\n{transcript(prompt)}" for number, prompt in enumerate(prompts, 1)
    )


def excerpt(prompt: Prompt, *, messages: int = 12, width: int = 600) -> str:
    """A transcript short enough for an error message."""
    shown = [_clipped(each, width) for each in prompt.messages[-messages:]]
    hidden = len(prompt.messages) - len(shown)
    lines = [f"({hidden} earlier messages)"] if hidden else []
    lines += [clip(line, width + 50) for each in shown for line in _message_lines(each)]
    if prompt.tools:
        lines.append(f"[tools] {', '.join(each.name for each in prompt.tools)}")
    return "\n".join(lines)


def _clipped(message: Message, width: int) -> Message:
    texts = {"text": message.text, "reasoning": message.reasoning}
    return message.model_copy(update={name: clip(text, width) for name, text in texts.items()})


def clip(text: str, width: int) -> str:
    """Cuts the middle out: advisors add text at both ends."""
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail]}…{text[-tail:]}"


def brief(value: object, width: int = 80) -> str:
    """A value on one short line."""
    if isinstance(value, str):
        return repr(clip(value, width))
    if isinstance(value, ToolCall):
        arguments = ", ".join(f"{name}={each!r}" for name, each in value.arguments.items())
        return clip(f"{value.name}({value.unparsed or arguments})", width)
    if isinstance(value, Message):
        calls = [brief(call, width) for call in value.tool_calls]
        return " ".join([brief(value.text, width), *calls] if value.text or not calls else calls)
    if isinstance(value, BaseException):
        return clip(f"{type(value).__name__}: {value}".partition("\n")[0], width * 2)
    return clip(" ".join(repr(value).split()), width)


def without_addresses(text: str) -> str:
    """Python's default repr holds one, which differs in every run."""
    return _ADDRESS.sub("", text)


def _prompt_lines(prompt: Prompt) -> Iterator[str]:
    for message in prompt.messages:
        yield from _message_lines(message)
    for tool in prompt.tools:
        yield f"[tool definition {_visible(tool.name)}]"
        yield from _text_lines(tool.description)
        yield "[parameters]"
        yield from _text_lines(_json(tool.parameters, indent=2))
    for name, value in sorted(prompt.options.items()):
        yield f"[option {_visible(name)}]"
        yield from _text_lines(_json(value, indent=2))


def _message_lines(message: Message) -> Iterator[str]:
    answers = "" if message.tool_call_id is None else f" result {_visible(message.tool_call_id)}"
    yield f"[{message.role}{answers}{' error' if message.is_error else ''}]"
    for number, part in enumerate(message.parts):
        if isinstance(part, str):
            yield from ["[text]"] if number else []
            yield from _text_lines(part)
        elif isinstance(part, Reasoning):
            yield "[reasoning]"
            yield from _text_lines(part.text)
        elif isinstance(part, Media):
            name = f" {_json(part.name)}" if part.name else ""
            yield _visible(f"[media {part.mime_type}] {_source(part)}{name}")
        elif isinstance(part, ToolCall):
            arguments = _json(part.unparsed or part.arguments)
            yield _visible(f"[tool call {part.id}] {part.name} {arguments}")
        else:
            yield _visible(f"[{part.provider} block] {_json(part.block)}")


def _source(media: Media) -> str:
    if media.data is None:
        return str(media.url)
    return f"{len(media.data)} bytes, sha256 {hashlib.sha256(media.data).hexdigest()[:16]}"


def _text_lines(text: str) -> Iterator[str]:
    lines = text.split("\n") if text else []
    for number, line in enumerate(lines, 1):
        if line:
            yield f"  {_visible(line)}"
        else:
            yield "  ⟦END⟧" if number == len(lines) else ""


def _visible(line: str) -> str:
    body = line.rstrip()
    marked = _INVISIBLE.sub(lambda match: _mark(match[0]), body)
    return marked + "".join(map(_mark, line[len(body) :]))


def _mark(character: str) -> str:
    return f"⟦{_MARKS.get(character) or f'U+{ord(character):04X}'}⟧"


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_stable)


def _stable(value: object) -> Any:
    """What JSON lacks, in a form that is the same in every process."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=_json)
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, type) and issubclass(value, BaseModel):
        return value.model_json_schema()
    return without_addresses(repr(value))
