"""Reads what a user's scenario or law returned."""


def says_no(result: object) -> bool:
    """A function that only asserts returns None. `a and b` may give 0, "" or [] for False."""
    return result is not None and not result
