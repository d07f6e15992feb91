"""Warns where YAML silently reads something other than what was typed."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

from pytest_advisors.values._transcript import brief, clip

# A comment has a space after its #, as in `5  # days`. `order #123` has none.
_HASH_IN_TEXT = re.compile(r"[ \t]*#[^\s#].*")
_KEY_WITHOUT_A_SPACE = re.compile(r"(?:failure|tool_calls?|json|text):(?=\S)")


class CutText:
    """Looks at what follows the parser's events in the `text` of the file at `path`."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._lines = text.split("\n")

    def warn_of_a_hash(self, scalar: Any) -> None:
        if scalar.style or not (rest := _HASH_IN_TEXT.match(self._after(scalar))):
            return
        typed = f"{scalar.value}{rest[0]}".strip()
        self._warn(
            scalar,
            f"YAML takes {brief(rest[0].strip())} for a comment, and reads only "
            f"{brief(scalar.value)}. Put the text in quotes: {_quoted(typed)}. If it is a comment, "
            "put a space after the #",
        )

    def warn_of_a_missing_space(self, item: Any) -> None:
        """`item` is a list's."""
        if not item.style and (found := _KEY_WITHOUT_A_SPACE.match(item.value)):
            self._warn(
                item,
                f"with no space after the colon, {brief(item.value)} is only text. Write "
                f"a space after {found[0]} or put the text in quotes: {_quoted(item.value)}",
            )

    def warn_of_a_comma(self, key: Any, last_key: str, last_text: str) -> None:
        """`key` has no value, and comes after unquoted text inside braces."""
        if not self._after(key).lstrip().startswith(":"):
            self._warn(
                key,
                f"inside {{ }} a comma ends the text, so {last_key} is only {brief(last_text)}, "
                f"and {brief(key.value)} is a key of its own. Put the text in quotes: "
                f"{_quoted(f'{last_text}, {key.value}')}",
            )

    def _after(self, event: Any) -> str:
        """The rest of the line on which the event ends, or enough of it."""
        end = event.end_mark
        line = self._lines[end.line] if end.line < len(self._lines) else ""
        return line[end.column : end.column + 200]

    def _warn(self, event: Any, problem: str) -> None:
        line = event.end_mark.line + 1
        message = f"{self._path}, line {line}: {problem}."
        warnings.warn_explicit(message, UserWarning, str(self._path), line)


def _quoted(text: str) -> str:
    return json.dumps(clip(text, 120), ensure_ascii=False)
