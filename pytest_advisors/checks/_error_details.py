"""What a caller may act on in an error, ours or an SDK's."""

from contextlib import suppress


def error_details(error: BaseException | None) -> dict[str, object]:
    """Each is None if the error lacks it."""
    details: dict[str, object] = dict.fromkeys(("status", "status_code", "code", "retry_after"))
    for name in details:
        with suppress(Exception):  # A property may need a header that is not there.
            details[name] = getattr(error, name)
    return details
