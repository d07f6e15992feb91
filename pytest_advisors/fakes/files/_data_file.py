"""Reads YAML and JSON within limits, keeping each value as it was typed and its line."""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice, takewhile
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import yaml

from pytest_advisors.fakes.files._cut_text import CutText
from pytest_advisors.values._errors import LoadError

__tracebackhide__ = True

MAX_BYTES = 64 * 2**20
MAX_VALUES = 1_000_000
MAX_DEPTH = 100

Place: TypeAlias = tuple[str | int, ...]

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_STRING_OR_COMMA = re.compile(r'"(?:[^"\\]|\\.)*+"?|,')

# What people's files often have at a syntax error, and the fix. The first that is found is given.
_SLIPS = {"(?m)^```": "Take out the ``` lines", "\xa0": "Make the no-break spaces plain spaces"}
_JSON_SLIPS = _SLIPS | {
    r"(?m)^\s*(//|/\*|#)": "JSON has no comments",
    r",\s*[]}]": "Take out the comma before the closing bracket",
    "[“”]": "Use straight quotes",
    r"\A\s*[\[{]\s*\Z": "In JSON Lines each document is on one line; a list goes in a .json file",
}
_YAML_SLIPS = _SLIPS | {
    r"(?m)^ *\t": "Indent with spaces, not tabs",
    "": "Check the indentation, and quote text that holds ': ' or starts with a symbol",
}


class Unquoted(str):
    """A value typed without quotes. Where text is expected, it is that text: no, 42, 1.10."""


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, Unquoted) and not value)


class DataFile:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.lines: dict[Place, int] = {}
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = self._deepest = 0

    def text(self) -> str:
        try:
            if self.path.stat().st_size > MAX_BYTES:
                self.fail(f"it is over the limit of {MAX_BYTES // 2**20} MB; split it")
            return self.path.read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            siblings = [each.name for each in self.path.parent.glob("*")]
            near = get_close_matches(self.path.name, siblings, n=1)
            hint = f"; did you mean {near[0]}?" if near else f" (looked from {Path.cwd()})"
            self.fail(f"there is no such file{hint}")
        except OSError as error:
            self.fail(str(error.strerror))
        except UnicodeDecodeError as error:
            self.fail(f"it is not UTF-8 (see byte {error.start}); save it as UTF-8")

    def data(self) -> Any:
        text = self.text()
        if not text.strip():
            self.fail("it is empty")
        return self.json(text) if self.path.suffix.lower() == ".json" else self._yaml(text)

    def json(self, text: str, first_line: int = 1) -> Any:
        def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            result: dict[str, Any] = {}
            for key, value in pairs:
                self._set(result, key, value, None)
            return result

        if text.count(",") > MAX_VALUES:
            # Counted before parsing: as objects, that many values could exhaust memory.
            commas = (found for found in _STRING_OR_COMMA.finditer(text) if found[0] == ",")
            if any(islice(commas, MAX_VALUES, None)):
                self._grow(MAX_VALUES + 1, 0, 0)
        try:
            value = json.loads(
                text, parse_int=Unquoted, parse_float=Unquoted, object_pairs_hook=mapping
            )
        except json.JSONDecodeError as error:
            line = first_line + error.lineno - 1
            cause = _likely_cause(text, error.lineno, _JSON_SLIPS)
            self.fail(f"not valid JSON at column {error.colno}: {error.msg}{cause}", line)
        except RecursionError:
            self._grow(0, 0, MAX_DEPTH + 1)
        level, depth = [value], 0
        while level:
            self._grow(len(level), 0, depth := depth + 1)
            nested = [
                each.values() if isinstance(each, dict) else each
                for each in level
                if isinstance(each, dict | list)
            ]
            level = [each for values in nested for each in values]
        return value

    def fail(self, problem: str, line: int | None = None) -> NoReturn:
        raise LoadError(f"{self.path}{f', line {line}' if line else ''}: {problem}") from None

    def _yaml(self, text: str) -> Any:
        """Built from the parser's events, so that limits hold before anything is expanded.

        PyYAML's loaders build the whole file first, and refuse an anchor's name that is used again.
        """
        documents, self._cut_text = [], CutText(self.path, text)
        try:
            events = yaml.parse(text, Loader=_LOADER)
            for event in events:
                if isinstance(event, yaml.DocumentStartEvent):
                    documents.append(self._value(next(events), events, ()))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            self.fail(
                f"not valid YAML: {error.problem}{_likely_cause(text, line, _YAML_SLIPS)}", line
            )
        except (yaml.YAMLError, UnicodeError) as error:
            self.fail(f"not valid YAML: {' '.join(str(error).split())}")
        documents = [each for each in documents if not is_blank(each)]
        if len(documents) != 1:
            self.fail(
                "it has several YAML documents; take out the '---'" if documents else "it is empty"
            )
        return documents[0]

    def _value(self, event: Any, events: Iterator[Any], place: Place) -> Any:
        line = event.start_mark.line + 1
        self.lines.setdefault(place, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self.fail(
                    f"*{event.anchor} refers to nothing above; quote text that starts with *", line
                )
            value, values, characters, height = self._anchors[event.anchor]
            self._grow(values, characters, len(place) + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.fail(
                f"YAML tags are not supported; quote text that starts with ! ({event.tag})", line
            )
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._grow(1, len(getattr(event, "value", "")), len(place))
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else Unquoted(event.value)
            self._cut_text.warn_of_a_hash(event)
            if place and isinstance(place[-1], int):
                self._cut_text.warn_of_a_missing_space(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [
                self._value(each, events, (*place, n)) for n, each in enumerate(_inside(events))
            ]
        else:
            value = self._mapping(events, place, in_braces=bool(event.flow_style))
        if event.anchor:
            size = self._values - values, self._characters - characters, self._deepest - len(place)
            self._anchors[event.anchor] = (value, *size)
        self._deepest = max(deepest, self._deepest)
        return value

    def _mapping(self, events: Iterator[Any], place: Place, in_braces: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key in _inside(events):
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent):
                self.fail("a key must be text; quote text that starts with { or [", line)
            self.lines[*place, key.value] = line
            self._grow(0, len(key.value), len(place))
            value = self._value(next(events), events, (*place, key.value))
            if in_braces and is_blank(value) and mapping:
                last_key, last = next(reversed(mapping.items()))
                if isinstance(last, Unquoted) and last:
                    self._cut_text.warn_of_a_comma(key, last_key, last)
            self._set(mapping, key.value, value, line)
        merged = mapping.get("<<")
        for other in merged if isinstance(merged, list) else [merged]:
            if isinstance(other, dict):
                mapping = other | mapping
                mapping.pop("<<", None)
        return mapping

    def _set(self, mapping: dict[str, Any], key: str, value: Any, line: int | None) -> None:
        if key in mapping:
            self.fail(f"the key {key!r} is given twice in one mapping", line)
        mapping[key] = value

    def _grow(self, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            self.fail(f"it is nested more than {MAX_DEPTH} deep")
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            self.fail(
                f"it is over the limit of {MAX_VALUES:,} values or {MAX_BYTES // 2**20} MB, "
                "with any aliases expanded; split it"
            )


def _likely_cause(text: str, line: int, slips: dict[str, str]) -> str:
    near = "\n".join(text.split("\n", line + 1)[max(0, line - 2) : line + 1])[:10_000]
    return next((f". {fix}" for slip, fix in slips.items() if re.search(slip, near)), "")


def _inside(events: Iterator[Any]) -> Iterator[Any]:
    """The events up to the end of the open list or mapping."""
    return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), events)
