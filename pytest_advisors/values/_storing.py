"""What every store checks as it writes and reads."""

import json

from pytest_advisors.values._errors import StoreError

__tracebackhide__ = True


def fate_of_write(in_doubt: bool) -> str:
    """What the error of a failed write may claim."""
    if in_doubt:
        return "The write may have been stored: look before you repeat it."
    return "No partial write was kept."


def require_known_version(what: str, found: object, known: int) -> None:
    if found != known:
        raise StoreError(
            f"{what} has format version {found!r}; this release reads version {known}. "
            "Upgrade pytest-advisors."
        )


def stored_json(value: object, what: str) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise StoreError(
            f"Cannot store {what}: {error}. Metadata and tool arguments must be JSON values. "
            "Nothing was stored."
        ) from error
