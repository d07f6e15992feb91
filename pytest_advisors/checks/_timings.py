"""Tells a measured time from other values.

A stream, or a chain with one more layer, may take longer in every run. So replays do not show a
rounded time to be noise.
"""

import re
from datetime import timedelta

_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OF_TIME = re.compile("(run)?time|timings?|latenc.*|elapsed|durations?|took|ttft")
_UNITS = {"s", "ms", "secs", "seconds"}
_OF_A_SETTING = {"ttl", "timeout", "limit", "max", "budget", "expiry", "zone"}


def is_timing(key: str, value: object) -> bool:
    words = [each.lower() for each in _WORD.findall(key)]
    names_time = any(map(_OF_TIME.fullmatch, words)) or not _UNITS.isdisjoint(words[-1:])
    is_amount = type(value) in (int, float) or (isinstance(value, str) and value[:1].isdigit())
    is_time = isinstance(value, timedelta) or (is_amount and names_time)
    return is_time and _OF_A_SETTING.isdisjoint(words)
