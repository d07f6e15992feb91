"""Tells of what is most often a slip in a test, but may be meant."""

import sys
import warnings

from pytest_advisors.values._errors import WeakTestWarning

__tracebackhide__ = True


def warn_of_weak_test(message: str, file: str, line: int) -> None:
    """Only a filter that names the warning makes it an error, so a sound test passes `-W error`."""
    try:
        warnings.warn_explicit(message, WeakTestWarning, file, line)
    except WeakTestWarning as warning:
        if any(each[0] == "error" and each[2] is WeakTestWarning for each in warnings.filters):
            raise
        warnings.showwarning(warning, WeakTestWarning, file, line)


def warn_the_checks_caller(message: str) -> None:
    caller = sys._getframe(1)
    while caller.f_back and caller.f_globals.get("__name__", "").startswith("pytest_advisors."):
        caller = caller.f_back
    warn_of_weak_test(message, caller.f_code.co_filename, caller.f_lineno)
