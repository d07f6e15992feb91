"""Errors that must fail a test or a check, even if the application catches them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

_EXPECTED = "_advisors_expected"
_collectors: list[list[BaseException]] = []


@contextmanager
def collecting_evidence() -> Iterator[list[BaseException]]:
    """Gives a list of the errors reported on any thread. An inner block keeps its own."""
    evidence: list[BaseException] = []
    _collectors.append(evidence)
    try:
        yield evidence
    finally:
        _collectors[:] = [each for each in _collectors if each is not evidence]


def report(error: BaseException) -> None:
    """Call it before the error gets to whatever may catch it."""
    vars(error)[_EXPECTED] = False
    if pytest := sys.modules.get("pytest"):
        _watch_raises_blocks(pytest.ExceptionInfo)
    for evidence in _collectors[-1:]:
        evidence.append(error)


def swallowed(evidence: list[BaseException]) -> list[BaseException]:
    """The errors, less those that were caught on purpose."""
    return [error for error in evidence if not _was_expected(error)]


def raise_if_swallowed(evidence: list[BaseException]) -> None:
    __tracebackhide__ = True
    for error in swallowed(evidence):
        raise error


def _was_expected(error: BaseException) -> bool:
    """Whether `pytest.raises` caught it, or a function that names that very warning."""
    if vars(error).get(_EXPECTED):
        return True
    if isinstance(error, Warning) and was_caught_by_name(error):
        return True
    # pytest 8's raises(kind, function) has no block.
    return bool(error.__traceback__ and error.__traceback__.tb_frame.f_code.co_name == "raises")


def was_caught_by_name(error: BaseException) -> bool:
    """Whether the function that caught it mentions its class."""
    catcher = error.__traceback__ and error.__traceback__.tb_frame.f_code
    return bool(catcher and type(error).__name__ in catcher.co_names)


@cache
def _watch_raises_blocks(exception_info: Any) -> None:
    """pytest has no hook for them, but each fills in its ExceptionInfo with what it caught."""
    fill = exception_info.fill_unfilled

    @wraps(fill)
    def fill_and_note(self: object, exc_info: tuple[Any, BaseException, Any]) -> None:
        fill(self, exc_info)
        _note_as_expected(exc_info[1])

    exception_info.fill_unfilled = fill_and_note


def _note_as_expected(error: BaseException) -> None:
    if _EXPECTED in vars(error):
        vars(error)[_EXPECTED] = True
    for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        _note_as_expected(inner)
