"""Refuses a test's comparison of a value with the text that it holds, which is never true.

Every pytest run loads this, so it imports little.
"""

import sys
from collections.abc import Container

__tracebackhide__ = True

_FIELDS = ("text", "name", "id", "code")

# The last one is that of the running test.
test_files: list[str] = []


def refuse_in_a_test(value: object, text: str) -> None:
    """Call it from `__eq__`. Other code may compare what it likes, as with a queue's end mark."""
    frame = sys._getframe(2)
    while frame.f_globals.get("__name__") == "unittest.case" and frame.f_back:
        frame = frame.f_back
    if frame.f_globals.get("__file__") in test_files[-1:] and (fix := _fix(value, text)):
        kind = type(value).__name__
        raise TypeError(
            f"This {kind} holds {text!r}, but no {kind} equals a string. So `!=`, and `not in` "
            f"on a list of them, would pass whatever it holds. {fix}"
        )


def _fix(value: object, text: str) -> str:
    for field in _FIELDS:
        if getattr(value, field, None) == text:
            return f"Use its .{field}, as in [each.{field} for each in ...]."
    if text and isinstance(value, Container) and text in value:
        return f"Search inside each, as in any({text!r} in each for each in ...)."
    return ""
