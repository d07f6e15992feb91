"""What `in` means for our values. pydantic's own is never true of text."""

import re


def is_found(wanted: object, *texts: str) -> bool:
    if isinstance(wanted, re.Pattern):
        return any(map(wanted.search, texts))
    return isinstance(wanted, str) and any(wanted in text for text in texts)
