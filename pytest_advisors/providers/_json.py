"""Reads JSON of unknown shape. Whatever has the wrong type is a ValueError that names it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pytest_advisors.providers._http import Json
from pytest_advisors.values._transcript import brief

T = TypeVar("T")

_KINDS = {str: "a string", dict: "an object", list: "a list", int: "an integer", bool: "a boolean"}


class BadField(ValueError):
    def __init__(self, key: str, fault: str) -> None:
        super().__init__(f"{key!r} {fault}")
        self.key = key


def need(owner: Json, key: str, kind: type[T]) -> T:
    if key not in owner:
        raise BadField(key, f"is required, and missing from {brief(owner, 100)}")
    return as_kind(owner[key], key, kind)


def as_kind(value: object, key: str, kind: type[T]) -> T:
    """For a value that stood under `key`, or in the list there."""
    if not isinstance(value, kind):
        raise BadField(key, f"must be {_KINDS[kind]}, not {brief(value, 60)}")
    return value


def maybe(owner: Json, key: str, kind: type[T]) -> T:
    """An absent or null value reads as the empty one of its kind."""
    return kind() if owner.get(key) is None else need(owner, key, kind)


def objects(owner: Json, key: str) -> list[Json]:
    found = maybe(owner, key, list)
    for each in found:
        if not isinstance(each, dict):
            raise BadField(key, f"must hold objects, not {brief(each, 60)}")
    return found


def one_of(owner: Json, key: str, *choices: str) -> Any:
    if (value := need(owner, key, str)) not in choices:
        raise BadField(key, f"must be one of {', '.join(choices)}, not {brief(value, 60)}")
    return value


def read_each(name: str, items: Iterable[Json], read: Callable[[Json], Iterable[T]]) -> Iterator[T]:
    """Reads the items of the list `name`. An error says which one it is about."""
    for index, item in enumerate(items):
        try:
            yield from read(item)
        except ValueError as error:
            key = f".{error.key}" if isinstance(error, BadField) and error.key in item else ""
            raise ValueError(f"{name}.{index}{key}: {error}") from None


def mapping(value: Any) -> Json:
    """For what is only looked into, and may be anything."""
    return value if isinstance(value, dict) else {}


def picked(owner: Json, *keys: str) -> Json:
    return {key: owner[key] for key in keys if owner.get(key)}


def without(owner: Json, *keys: str) -> Json:
    return {key: value for key, value in owner.items() if key not in keys and value is not None}
