"""What a law is made of."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play


class Broken(NamedTuple):
    turn: Exchange
    what: str
    """What went wrong, as one plain sentence."""
    fix: str
    call: ModelCall | None = None
    """The call whose prompt shows it. None if what the caller got does."""
    clue: str | None = None
    """Text that is there, or missing, wrongly. The layer that added or dropped it is blamed."""
    layer: str | None = None
    """The layer at fault, if the check knows it."""
    by_framework: bool = False
    """Whether frameworks do this themselves. In a bare agent it is then a caution, not a fault."""
    may_be_meant: bool = False
    """Whether a sound design may do this. It is then a warning, not a fault."""


TESTED = None
Outcomes: TypeAlias = Iterator[Broken | None]
Check: TypeAlias = Callable[[Play], Outcomes]
"""Yields TESTED each time that the play really put it to the test, and Broken where it failed."""


class Law(NamedTuple):
    code: str
    checks: tuple[Check, ...]
    needs: str = "the application never got that far"
    """Why it may have gone untested."""
    covers_branches: bool = False
    """Whether it holds in a sample's branch too, whose design was not learned."""
    stands_alone: bool = False
    """Whether it always gets a finding, and is never taken for an effect of another fault."""
