"""Tells of a test's comparison that could never be true, such as of a value with its own text.

Every pytest run loads this, so it imports little.
"""

import linecache
import re
import sys
from collections.abc import Container
from types import FrameType, FunctionType, MethodType
from typing import Any, TypeVar

__tracebackhide__ = True

T = TypeVar("T")
_FIELDS = ("text", "name", "id", "code", "query")
_NO_FUNCTION = (
    "No Tool equals its plain function, so `!=` and `not in` would always pass. Compare names, as "
    "in [each.name for each in prompt.tools]."
)

# The last one is that of the running test.
test_files: list[str] = []


class CheckedList(list[T]):
    """A list of our values alone. So `in` can tell that it would be false whatever they hold."""

    def __contains__(self, wanted: object) -> bool:
        if super().__contains__(wanted):
            return True
        if type(wanted).__name__ in ("int", "UUID"):  # An id, whose text the test looks for.
            wanted = str(wanted)
        for why in filter(None, (_why_vain(each, wanted) for each in self)):
            raise TypeError(why)
        return False


CheckedList.__name__ = "list"  # syrupy writes this name into users' own snapshots.


def warn_if_vain(value: object, other: object) -> None:
    """Call it from `__eq__`. The test may mean it, as with a queue's end mark."""
    if test_files and (why := _why_vain(value, other)):
        warn_a_test(why, through=("warn_if_vain", "__eq__", "__ne__"))


def warn_a_test(message: str, through: tuple[str, ...], if_line_has: str = "") -> None:
    """`if_line_has` is a pattern for the test's line."""
    frame = calling_test(("warn_a_test", *through))
    if frame and re.search(
        if_line_has, linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    ):
        from pytest_advisors.values._weak_tests import warn_of_weak_test

        warn_of_weak_test(message, frame.f_code.co_filename, frame.f_lineno)


def calling_test(through: Container[str]) -> FrameType | None:
    """The caller, by way of functions with the names `through`, if it is in the test's file."""
    frame = sys._getframe(1)
    while frame.f_back and (
        frame.f_code.co_name in through or frame.f_globals.get("__name__") == "unittest.case"
    ):
        frame = frame.f_back
    return frame if frame.f_globals.get("__file__") in test_files[-1:] else None


def _why_vain(value: object, other: Any) -> str:
    if isinstance(other, FunctionType | MethodType):
        is_its_tool = callable(value) and getattr(value, "name", None) == other.__name__
        return _NO_FUNCTION if is_its_tool else ""
    if not isinstance(other.pattern if isinstance(other, re.Pattern) else other, str):
        explain = getattr(type(value), "_near_miss", None) if type(other) is type(value) else None
        return explain(value, other) if explain else ""
    kind, fix = type(value).__name__, _fix(value, other)
    return fix and (
        f"This {kind} holds {other!r}, but no {kind} equals a string. So `!=`, and `not in` "
        f"on a list of them, would pass whatever it holds. {fix}"
    )


def _fix(value: object, text: str | re.Pattern[str]) -> str:
    for field in _FIELDS:
        if isinstance(text, str) and _plainly(getattr(value, field, None)) == _plainly(text):
            return f"Use its .{field}, as in [each.{field} for each in ...]."
    if text and isinstance(value, Container) and text in value:
        return f"Search inside each, as in any({text!r} in each for each in ...)."
    return ""


def _plainly(name: object) -> object:
    """Without what is often mistyped in a name or a code."""
    return name.lower().replace("_", "-") if isinstance(name, str) else name
