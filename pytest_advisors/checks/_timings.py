"""Tells a measured time from other values.

A stream, or a chain with one more layer, may take longer in every run. So replays do not show a
rounded time to be noise.
"""

import re
from datetime import timedelta

_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OF_TIME = re.compile(
    "(run)?time|timings?|latenc.*|elapsed|durations?|sec(ond)?s|took|wait|ttft|m?s", re.IGNORECASE
)


def is_timing(key: str, value: object) -> bool:
    is_amount = type(value) in (int, float) or (isinstance(value, str) and value[:1].isdigit())
    names_time = any(map(_OF_TIME.fullmatch, _WORD.findall(key)))
    return isinstance(value, timedelta) or (is_amount and names_time)
