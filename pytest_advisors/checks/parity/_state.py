"""Where the state that a framework's agent returned differs between two plays."""

import re
from collections.abc import Iterator, Mapping

from pytest_advisors.checks._difference import ABSENT, Steps, differences
from pytest_advisors.checks.parity._outcome import Outcome

_OF_TIME = re.compile("(?<![a-z])(time|latency|elapsed|duration|seconds|took|ms)(?![a-z])")


def state_differences(one: Outcome, other: Outcome) -> Iterator[tuple[Steps, object, object]]:
    for steps, *values in differences(one.state, other.state):
        is_streamed = one.streamed or other.streamed
        present = [each for each in values if _is_set(each)]
        if not present or (is_streamed and steps[1:]):
            continue
        # Models fill a streamed message differently, and a stream takes longer.
        is_nested = any(isinstance(each, Mapping | list) for each in values)
        is_time = _OF_TIME.search("".join(steps)) or all(type(each) is float for each in values)
        if not present[1:] or not (is_time or (is_streamed and is_nested)):
            yield steps, values[0], values[1]


def place_of(steps: Steps, *values: object) -> Steps:
    """What must change from run to run to excuse the difference. A value's changing is no excuse
    for its lack. But keys that come and go, such as ids, excuse their whole mapping."""
    if all(map(_is_set, values)):
        return steps
    return steps[:-1] or ("lacks", *steps)


def _is_set(value: object) -> bool:
    return value is not ABSENT and value is not None
