"""What `in` means for our values. pydantic's own is never true of text."""

import json
import re
from collections.abc import Iterable

from pytest_advisors.values._vain_comparisons import calling_test, warn_a_test

__tracebackhide__ = True

_SEARCHERS = ("is_found", "__contains__")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# Outside quotes, a backslash is more often part of a path or a formula.
_MAY_BE_JSON = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|(?:\\u[0-9a-fA-F]{4})+')
_ESCAPED = (
    "as JSON escapes it, and a model can read that. Decode the JSON first or, to search only "
    "what is written, use a message's `text`"
)
_IN_PARTS = "in an attachment's name or address, or in a provider's own block. See the parts"


def is_found(
    wanted: object, *texts: str, beside: Iterable[str] = (), where: str = _IN_PARTS
) -> bool:
    """`beside` is what is sent too, but is not searched, as it holds signatures and the like."""
    if isinstance(wanted, re.Pattern) and isinstance(wanted.pattern, bytes):
        raise TypeError("`in` searches text. Compile the pattern from a str, and not from bytes.")
    if isinstance(wanted, str | re.Pattern) and _is_in(wanted, texts):
        return True
    if not calling_test(_SEARCHERS):
        return False  # The rest explains a miss, and only a test is told.
    if not isinstance(wanted, str | re.Pattern):
        raise TypeError(
            f"`in` looks for a str or a re.Pattern, so it would never find this "
            f"{type(wanted).__name__}. Give its text, as with str(...) or .text."
        )
    if _is_in(wanted, map(unescaped, texts)):
        place = _ESCAPED
    elif isinstance(wanted, str) and _is_in(wanted, beside):
        place = where
    else:
        return False
    warn_a_test(f"`in` does not find {wanted!r}, but it is there {place}.", _SEARCHERS)
    return False


def _is_in(wanted: str | re.Pattern[str], texts: Iterable[str]) -> bool:
    return any(wanted in text if isinstance(wanted, str) else wanted.search(text) for text in texts)


def unescaped(text: str) -> str:
    """With JSON's escapes undone. The JSON may be only a part of the text."""
    if "\\" not in text:
        return text
    return _MAY_BE_JSON.sub(lambda part: _ESCAPES.sub(_decoded, part[0]), text)


def _decoded(escapes: re.Match[str]) -> str:
    return str(json.loads(f'"{escapes[0]}"'))
