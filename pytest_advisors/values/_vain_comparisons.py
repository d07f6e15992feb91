"""Refuses a test's comparison that could never be true, such as of a value with its own text.

Every pytest run loads this, so it imports little.
"""

import sys
from collections.abc import Container

__tracebackhide__ = True

_FIELDS = ("text", "name", "id", "code", "query")

# The last one is that of the running test.
test_files: list[str] = []


def refuse_its_own_text(value: object, other: object) -> None:
    """Call it from `__eq__`."""
    if isinstance(other, str) and is_a_tests_comparison() and (fix := _fix(value, other)):
        kind = type(value).__name__
        raise TypeError(
            f"This {kind} holds {other!r}, but no {kind} equals a string. So `!=`, and `not in` "
            f"on a list of them, would pass whatever it holds. {fix}"
        )


def is_a_tests_comparison() -> bool:
    """Other code may compare what it likes, as with a queue's end mark."""
    frame = sys._getframe(1)
    while frame.f_back and (
        frame.f_globals.get("__name__") in (__name__, "unittest.case")
        or frame.f_code.co_name == "__eq__"
    ):
        frame = frame.f_back
    return frame.f_globals.get("__file__") in test_files[-1:]


def _fix(value: object, text: str) -> str:
    for field in _FIELDS:
        if getattr(value, field, None) == text:
            return f"Use its .{field}, as in [each.{field} for each in ...]."
    if text and isinstance(value, Container) and text in value:
        return f"Search inside each, as in any({text!r} in each for each in ...)."
    return ""
