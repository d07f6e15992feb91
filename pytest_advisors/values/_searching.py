"""What `in` means for our values. pydantic's own is never true of text."""

import json
import re
from collections.abc import Iterable

from pytest_advisors.values._vain_comparisons import calling_test, warn_a_test

__tracebackhide__ = True

_SEARCHERS = ("is_found", "__contains__")
_IN_PARTS = "in an attachment's name or address, or in a provider's own block. See the parts"


def is_found(
    wanted: object, *texts: str, beside: Iterable[str] = (), where: str = _IN_PARTS
) -> bool:
    """`beside` is what is sent too, but is not searched, as it holds signatures and the like."""
    if isinstance(wanted, re.Pattern):
        return any(map(wanted.search, texts))
    if not isinstance(wanted, str):
        if calling_test(_SEARCHERS):
            raise TypeError(
                f"`in` looks for a str or a re.Pattern, so it would never find this "
                f"{type(wanted).__name__}. Give its text, as with str(...) or .text."
            )
        return False
    if any(wanted in text for text in texts):
        return True
    if not wanted.isascii() and any(json.dumps(wanted)[1:-1] in text for text in texts):
        place = f"as JSON escapes it, and a model can read that: {json.dumps(wanted)}"
    elif any(wanted in text for text in beside):
        place = where
    else:
        return False
    warn_a_test(f"`in` does not find {wanted!r}, but it is there {place}.", _SEARCHERS)
    return False
