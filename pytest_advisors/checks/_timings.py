"""Tells a measured time from other values.

A stream, or a chain with one more layer, may take longer in every run. So replays do not show a
rounded time to be noise.
"""

import re
from datetime import timedelta

_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MEASURED = re.compile("timings?|latenc.*|elapsed|took|ttft")
_OF_TIME = {"time", "runtime", "duration", "durations", "secs", "seconds"}
_OF_A_SETTING = {"ttl", "timeout", "limit", "max", "budget", "expiry", "zone"}


def is_timing(key: str, value: object) -> bool:
    words = [each.lower() for each in _WORD.findall(key)]
    is_amount = type(value) in (int, float) or (isinstance(value, str) and value[:1].isdigit())
    if is_amount and any(map(_MEASURED.fullmatch, words)):
        return True
    names_time = not _OF_TIME.isdisjoint(words) or words[-1:] in (["s"], ["ms"])
    is_time = isinstance(value, timedelta) or (is_amount and names_time)
    return is_time and _OF_A_SETTING.isdisjoint(words)
