"""Shows where two values differ, however long or deeply nested they are."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from os.path import commonprefix
from typing import Any, NamedTuple

from pydantic import BaseModel

from pytest_advisors.tracing._changes import same
from pytest_advisors.values._transcript import brief

Steps = tuple[str, ...]

_WIDTH = 160
_DEEPEST = 8


class _Absent:
    def __repr__(self) -> str:
        return "(absent)"


ABSENT = _Absent()


class Contrast(NamedTuple):
    path: str
    """The way to the first difference, such as "['messages'][1].text"; "" for the values whole."""
    one: str
    other: str
    """What each value has there, on one short line."""


def contrast(one: object, other: object) -> Contrast:
    """The first place in which two values differ, and what each has there."""
    steps, one, other = next(differences(one, other), ((), one, other))
    path = "".join(steps)
    if isinstance(one, str) and isinstance(other, str):
        return Contrast(path, *map(repr, from_first_difference(one, other)))
    return Contrast(path, *from_first_difference(brief(one, 10_000), brief(other, 10_000)))


def from_first_difference(one: str, other: str, width: int = _WIDTH) -> tuple[str, str]:
    """Both texts, short, from a little before they begin to differ."""
    lead = width // 4
    start = len(commonprefix([one, other])) - lead  # noqa: RUF071
    start = start if start > lead else 0

    def window(text: str) -> str:
        end = start + width
        return f"{'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"

    return window(one), window(other)


def differences(
    one: object, other: object, depth: int = 0
) -> Iterator[tuple[Steps, object, object]]:
    """Each innermost place in which two values differ: the steps to it, and what each has there."""
    if same(one, other):
        return
    ours, theirs = members(one), members(other)
    inner = []
    if ours is not None and theirs is not None and type(one) is type(other) and depth < _DEEPEST:
        inner = [
            ((step, *path), a, b)
            for step in ours | theirs
            for path, a, b in differences(
                ours.get(step, ABSENT), theirs.get(step, ABSENT), depth + 1
            )
        ]
    yield from inner or [((), one, other)]


def members(value: object) -> dict[str, Any] | None:
    """What a container holds, by the step of a path that leads to it; None for anything else."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": each for key, each in value.items()}
    if isinstance(value, list | tuple):
        return {f"[{index}]": each for index, each in enumerate(value)}
    if isinstance(value, BaseModel):
        return {f".{name}": each for name, each in value}
    if is_dataclass(value) and not isinstance(value, type):
        return {f".{field.name}": getattr(value, field.name, ABSENT) for field in fields(value)}
    return None
