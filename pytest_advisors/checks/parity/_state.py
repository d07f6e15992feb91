"""Where the state that a framework's agent returned differs between two plays."""

import math
import re
from collections.abc import Iterator, Mapping

from pytest_advisors.checks._difference import ABSENT, Steps, differences
from pytest_advisors.checks._timings import is_timing
from pytest_advisors.checks.parity._outcome import Outcome


def state_differences(one: Outcome, other: Outcome) -> Iterator[tuple[Steps, object, object]]:
    """Models fill a streamed message differently, so a stream's containers are not entered."""
    if one.state is None or other.state is None:
        return
    is_streamed = one.streamed or other.streamed
    for steps, *values in differences(one.state, other.state):
        present = list(filter(is_set, values))
        if not present or (is_streamed and steps[1:]):
            continue
        is_nested = any(isinstance(each, Mapping | list) for each in values)
        if not present[1:] or not (_are_alike(steps, *values) or (is_streamed and is_nested)):
            yield steps, values[0], values[1]


def place_of(steps: Steps, *values: object) -> Steps:
    """What must change from run to run to excuse the difference.

    That a value changes is no excuse for its lack. Ids that come and go excuse all that holds them.
    """
    if all(map(is_set, values)):
        return steps
    return steps[:-1] if re.search(r"\d", steps[-1]) else ("lacks", *steps)


def is_set(value: object) -> bool:
    return value is not ABSENT and value is not None


def _are_alike(steps: Steps, one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float) and math.isclose(one, other):
        return True
    return all(is_timing("".join(steps), each) for each in (one, other))
