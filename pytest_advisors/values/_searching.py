"""What `in` means for our values. pydantic's own is never true of text."""

import json
import re

from pytest_advisors.values._vain_comparisons import warn_a_test

__tracebackhide__ = True


def is_found(wanted: object, *texts: str) -> bool:
    if isinstance(wanted, re.Pattern):
        return any(map(wanted.search, texts))
    if not isinstance(wanted, str):
        return False
    if any(wanted in text for text in texts):
        return True
    if not wanted.isascii() and any(json.dumps(wanted)[1:-1] in text for text in texts):
        warn_a_test(
            f"`in` does not find {wanted!r}, but it is there as JSON escapes it, and a model can "
            f"read that: {json.dumps(wanted)}.",
            through=("is_found", "__contains__"),
        )
    return False
