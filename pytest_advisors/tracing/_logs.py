"""The lists that a test reads, such as a fake's `prompts`. Every pytest run loads this."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

T = TypeVar("T")
# The logs that have grown in a round, by their ids, each with its length before.
_Grown = dict[int, tuple[list[Any], int]]

_rounds: list[_Grown] = []


def log(entries: list[T], entry: T) -> None:
    for grown in _rounds:
        grown.setdefault(id(entries), (entries, len(entries)))
    entries.append(entry)


class Rounds:
    """A round finds nothing of earlier ones in any log. After the last, the logs hold it all."""

    def __init__(self) -> None:
        self._set_aside: list[tuple[list[Any], list[Any]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for entries, of_a_round in self._set_aside:
            entries += of_a_round

    @contextmanager
    def round(self) -> Iterator[None]:
        grown: _Grown = {}
        _rounds.append(grown)
        try:
            yield
        finally:
            _rounds[:] = [each for each in _rounds if each is not grown]
            for entries, length in list(grown.values()):
                self._set_aside.append((entries, entries[length:]))
                del entries[length:]
