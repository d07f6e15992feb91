"""Errors that must fail a test or a check, even if the application catches them."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXPECTING = {"raises", "RaisesGroup", "assertRaises", "assertRaisesRegex"}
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
    for evidence in _collectors[-1:]:
        evidence.append(error)


def swallowed(evidence: list[BaseException]) -> list[BaseException]:
    """The errors, less those that were caught on purpose."""
    return [error for error in evidence if not _was_expected(error)]


def _was_expected(error: BaseException) -> bool:
    """Whether the function that caught it uses `pytest.raises`, or names that very warning."""
    if error.__traceback__ is None:
        return False
    catcher = error.__traceback__.tb_frame.f_code
    signs = _EXPECTING | ({type(error).__name__} if isinstance(error, Warning) else set())
    return not signs.isdisjoint((catcher.co_name, *catcher.co_names))
