"""Text that a database's text column cannot hold: NUL, and half of a surrogate pair."""

import re
from collections.abc import Callable
from typing import Any

_UNSTORABLE = "[\x00\ud800-\udfff]"
# An escape is U+FFFF, which Unicode keeps for such private use, and four hex digits.
_CODE = "0000|d[89a-f][0-9a-f]{2}|ffff"


def readable(text: str) -> str:
    return re.sub(_UNSTORABLE, "\ufffd", text)


def escaped(value: Any) -> Any:
    """A text or JSON value that can be stored. Values that differ stay different."""
    unsafe = f"{_UNSTORABLE}|\uffff(?={_CODE})"
    return _in_texts(value, unsafe, lambda found: f"\uffff{ord(found[0]):04x}")


def unescaped(value: Any) -> Any:
    return _in_texts(value, f"\uffff({_CODE})", lambda found: chr(int(found[1], 16)))


def _in_texts(value: Any, pattern: str, replace: Callable[[re.Match[str]], str]) -> Any:
    def changed(each: Any) -> Any:
        if isinstance(each, dict):
            return {changed(key): changed(item) for key, item in each.items()}
        if isinstance(each, list | tuple):
            return list(map(changed, each))
        return re.sub(pattern, replace, each) if isinstance(each, str) else each

    return changed(value)
