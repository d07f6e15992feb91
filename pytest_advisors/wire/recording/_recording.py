"""The replies in one recording, and which of them a prompt gets."""

import difflib
import threading
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pytest_advisors.fakes._replies import Reply
from pytest_advisors.fakes.files._script_file import read_recording, read_reply
from pytest_advisors.fakes.files._script_writer import Lines, write_script
from pytest_advisors.values._errors import LoadError
from pytest_advisors.values._json_text import map_text
from pytest_advisors.values._masks import (
    Mask,
    hidden_fields,
    mask_matches,
    masked,
    with_matches_replaced,
)
from pytest_advisors.values._parts import Part, ToolCall
from pytest_advisors.values._transcript import clip

__tracebackhide__ = True

_DIFF_LINES = 60
# Each recorded prompt is compared many times.
_masked = lru_cache(maxsize=1024)(masked)


@dataclass(eq=False)
class Entry:
    """It has no `reply` until the provider has begun to answer."""

    prompt: str
    written: dict[str, Any] = field(default_factory=dict)
    reply: Reply | None = None

    def fill(self, written: dict[str, Any]) -> None:
        self.written, self.reply = written, read_reply(written)


class Recording:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.masks: tuple[Mask, ...] = ("uuid", "datetime", "date")
        self.entries: list[Entry] = []
        self.taken: set[Entry] = set()
        """Each reply serves one call."""
        self.needed: dict[Entry, None] = {}
        """Every entry that was ever taken, in order."""
        self.changed_fields: list[str] = []
        """What differed from the recording, and a mask hid perhaps by mistake."""
        self._lock = threading.RLock()
        if path.exists():
            if (loaded := read_recording(path)) is None:
                raise LoadError(f"{path}: it is no recording, since its replies have no prompts")
            self.entries = [Entry(str(each.pop("prompt")), each, reply) for each, reply in loaded]
        self._saved = list(self.entries)

    def take(self, prompt: str, *, again: bool = False) -> Reply | None:
        """The next reply to `prompt`. With `again`, the last one serves any further calls."""
        with self._lock:
            left = [each for each in self.entries if each not in self.taken]
            found = self.matching(prompt, left)[:1]
            if not found and again:
                found = self.matching(prompt, self.entries)[-1:]
            if not found:
                return None
            self._use(entry := found[0])
        if entry.reply and entry.prompt != prompt:
            then, now = (hidden_fields(each, self.masks) for each in (entry.prompt, prompt))
            self.changed_fields += (now or then) if now != then else []
            return self._for_this_run(entry.reply, entry.prompt, prompt)
        return entry.reply

    def matching(self, prompt: str, among: list[Entry]) -> list[Entry]:
        """Those with this very prompt, or else those that differ in masked values only."""
        among = [each for each in among if each.reply]
        return [each for each in among if each.prompt == prompt] or [
            each
            for each in among
            if _masked(each.prompt, self.masks) == _masked(prompt, self.masks)
        ]

    def add(self, prompt: str) -> Entry:
        with self._lock:
            self.entries.append(entry := Entry(prompt))
            self._use(entry)
        return entry

    def _use(self, entry: Entry) -> None:
        self.taken.add(entry)
        self.needed[entry] = None

    def _for_this_run(self, reply: Reply, recorded: str, prompt: str) -> Reply:
        """Where the reply repeats an id or date of its prompt, it gets the one of this run."""
        matches = (mask_matches(each, self.masks) for each in (recorded, prompt))
        values = {then[0]: now[0] for (then, _), (now, _) in zip(*matches, strict=False)}

        def renewed(text: str) -> str:
            return with_matches_replaced(text, self.masks, lambda old, _: values.get(old, old))

        def renewed_part(part: Part) -> Part:
            if isinstance(part, ToolCall):
                return ToolCall(
                    part.id, part.name, map_text(part.arguments, renewed), part.unparsed
                )
            return renewed(part) if isinstance(part, str) else part

        message = reply.message.model_copy(
            update={"parts": tuple(map(renewed_part, reply.message.parts))}
        )
        chunks = reply.chunks if message.text == reply.message.text else None
        return replace(reply, message=message, chunks=chunks)

    def difference(self, prompt: str) -> str:
        """How `prompt` differs from the most similar one, preferring those not yet asked."""
        left = [each for each in self.entries if each not in self.taken] or self.entries
        now = _masked(prompt, self.masks).splitlines()
        diffs = (
            list(difflib.unified_diff(then, now, "recorded", "sent", lineterm="", n=2))
            for then in (_masked(each.prompt, self.masks).splitlines() for each in left)
        )
        lines = min(diffs, key=lambda diff: sum(len(line) for line in diff if line[0] in "+-"))
        more = [f"… and {len(lines) - _DIFF_LINES} more lines"] if lines[_DIFF_LINES:] else []
        return "\n".join([clip(line, 2000) for line in lines[:_DIFF_LINES]] + more)

    def unused(self) -> list[Entry]:
        return [each for each in self.entries if each not in self.needed]

    def save(self) -> None:
        """Writes the replies that the file had, and the new ones."""
        with self._lock:
            self._write(self.entries)

    def save_needed(self) -> bool:
        """Writes just the replies that were asked for. False if the file has those already."""
        if set(self.needed) == set(self._saved):
            return False
        self._write(list(self.needed))
        return True

    def _write(self, entries: list[Entry]) -> None:
        if filled := [each for each in entries if each.reply]:
            write_script(self.path, [{"prompt": Lines(e.prompt)} | e.written for e in filled])
        else:
            self.path.unlink(missing_ok=True)
