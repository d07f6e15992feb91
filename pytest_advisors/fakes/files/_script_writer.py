"""Writes what a real model did as a script file."""

import json
import re
from contextlib import suppress
from os import getpid
from pathlib import Path
from typing import Any

import yaml

from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.fakes._replies import Reply
from pytest_advisors.fakes.files._data_file import Unquoted
from pytest_advisors.fakes.files._entries import as_data
from pytest_advisors.fakes.files._script_file import read_finish_reason
from pytest_advisors.values._chunks import Chunk, Joiner
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._parts import Media, Part, Reasoning, ToolCall, is_usual, media_as_json

_TEXT = "tag:yaml.org,2002:str"
_NOT_IN_A_BLOCK = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def script_entry(chunks: list[Chunk], failure: BaseException | None) -> dict[str, Any]:
    """The reply that gave `chunks`, and then broke off if there is a `failure`."""
    response = Joiner(chunks).response()
    message = response.message
    if (
        isinstance(failure, ModelError)
        and not message.parts
        and (failure.status or 0) // 100 in (4, 5)
    ):
        details = {"code": failure.code, "retry_after": failure.retry_after}
        return {"failure": failure.status} | {k: v for k, v in details.items() if v is not None}
    pieces = [chunk.text for chunk in chunks if chunk.text]
    if pieces != list(map(_whole_characters, pieces)):
        pieces = [message.text]
    is_cut_up = pieces[1:] or (pieces and failure)
    entry: dict[str, Any] = {"chunks": pieces} if is_cut_up else {"text": message.text}
    if message.reasoning:
        entry["reasoning"] = message.reasoning
    if message.media or not is_usual(message.parts):
        entry = {"parts": list(map(_part, message.parts))}
    elif message.tool_calls:
        entry["tool_calls"] = [_part(call)["tool_call"] for call in message.tool_calls]
    if failure:
        replayed = PreparedReply(Reply(message, entry.get("chunks")), response)
        return entry | {"fail_after": len(list(replayed._content(None)))}
    if response.finish_reason not in (None, "tool_calls" if response.tool_calls else "stop"):
        entry |= _finish_reason(response.finish_reason or "")
    return entry | {"usage": response.usage and response.usage.model_dump()}


def _finish_reason(reason: str) -> dict[str, str]:
    with suppress(ValueError):
        if read_finish_reason(reason) == reason:
            return {"finish_reason": reason}
    return {"provider_finish_reason": reason}


def _part(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    if isinstance(part, Reasoning):
        return {"reasoning": part.text}
    if isinstance(part, Media):
        return {"media": media_as_json(part)}
    key = "tool_call" if isinstance(part, ToolCall) else "opaque"
    return {key: part.model_dump(mode="json", exclude_defaults=True)}


def write_script(path: Path, entries: list[dict[str, Any]]) -> None:
    """Replaces the file in one step, so that it is never left half written."""
    script = {"version": 1, "replies": entries}
    if path.suffix.lower() == ".json":
        text = _whole_characters(json.dumps(as_data(script), ensure_ascii=False, indent=2) + "\n")
    else:
        text = yaml.dump(script, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{getpid()}")
    draft.write_text(text, encoding="utf-8", newline="\n")
    draft.replace(path)


def _whole_characters(text: str) -> str:
    """JSON lets a stream cut an emoji in two, and neither UTF-8 nor YAML can hold the halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Lines(str):
    """A transcript, which is written as a block, line for line."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def choose_scalar_style(self) -> Any:
        # PyYAML would put a block in quotes for a tab, which a block may hold.
        event: Any = self.event
        return "|" if event.style == "|" else super().choose_scalar_style()

    def text(self, value: str) -> yaml.Node:
        # YAML would leave 1e5 or TRUE bare, and a script reads them as a number and a truth.
        is_word = re.fullmatch(r"[a-z_][a-z0-9_]*", value)
        return self.represent_scalar(_TEXT, _whole_characters(value), None if is_word else '"')

    def lines(self, value: Lines) -> yaml.Node:
        return self.represent_scalar(_TEXT, value, '"' if _NOT_IN_A_BLOCK.search(value) else "|")

    def as_it_was_typed(self, value: Unquoted) -> yaml.Node:
        tag = self.resolve(yaml.ScalarNode, value, (True, False))
        return self.represent_scalar(tag, value)

    def items(self, value: list[Any]) -> yaml.Node:
        on_one_line = all(type(each) is str for each in value)
        return self.represent_sequence("tag:yaml.org,2002:seq", value, on_one_line)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Lines, _Dumper.lines)
_Dumper.add_representer(Unquoted, _Dumper.as_it_was_typed)
_Dumper.add_representer(list, _Dumper.items)
