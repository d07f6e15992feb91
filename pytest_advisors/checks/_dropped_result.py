"""Warns of a test that calls a check, and drops a result that tells of a fault."""

import dis

from pytest_advisors.values._vain_comparisons import calling_test
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True


def warn_if_dropped(check: str, fault: object, fix: str) -> None:
    """Call it from the function named `check`, just before that returns the `fault`."""
    if test := calling_test(("warn_if_dropped", check)):
        later = (step for step in dis.get_instructions(test.f_code) if step.offset > test.f_lasti)
        if next(later).opname == "POP_TOP":
            warn_the_checks_caller(
                f"{check} found a fault, and the test drops its result. Write `{fix}`.\n\n{fault}"
            )
