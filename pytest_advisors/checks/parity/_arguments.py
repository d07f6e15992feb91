"""The keyword arguments that all plays share, and that a layer may change in place."""

from collections import Counter, OrderedDict, defaultdict
from copy import copy
from typing import Any

from pytest_advisors.checks._difference import differences, members
from pytest_advisors.checks._timings import is_timing

_DICTS = (dict, defaultdict, OrderedDict, Counter)


class SharedArguments:
    def __init__(self, arguments: dict[str, Any]) -> None:
        self._shared, self.as_given = arguments, containers_copied(arguments)
        self._changed: list[tuple[str, object]] = []

    def note_changes(self) -> None:
        """A later play may put back what an earlier one changed."""
        found = differences(self.as_given, self._shared)
        self._changed += [("".join(steps), value) for steps, _, value in found]

    @property
    def hide_a_difference(self) -> bool:
        """They may, unless they collect measured times, which would differ in any case."""
        return bool(self._changed) and not any(_holds_a_time(*each) for each in self._changed)


def _holds_a_time(path: str, value: object, depth: int = 3) -> bool:
    if not depth or (held := members(value)) is None:
        return is_timing(path, value)
    return any(_holds_a_time(path + step, each, depth - 1) for step, each in held.items())


def containers_copied(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Other objects, such as a store or a client, are meant to be shared."""
    copies = {} if copies is None else copies
    if type(value) is tuple:
        return tuple(containers_copied(each, copies) for each in value)
    if id(value) not in copies and type(value) in (*_DICTS, list, set):
        new = copies[id(value)] = copy(value)
        keys = value if type(value) in _DICTS else range(len(value)) if type(value) is list else ()
        for key in keys:
            new[key] = containers_copied(value[key], copies)
    return copies.get(id(value), value)
