"""Recorders on the classes of traced layers, which are taken off after each test."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_advisors.tracing._listeners import in_one_test


class _Patch(NamedTuple):
    kind: type
    name: str
    around: Callable[[Any], Any]


class _Applied(NamedTuple):
    patch: _Patch
    wrapper: object
    own_method: object | None
    """None if the class inherited the method."""


_applied: dict[tuple[type, str], _Applied] = {}
# What each layer that may outlive a test needs in the next one, by the layer's id.
_lasting: dict[int, dict[str, _Patch]] = {}


def install(layer: object, name: str, around: Callable[[Any], Any], *, lasts: bool = False) -> None:
    """Replaces a method of the layer's class with `around(method)`, until the test ends.

    Later tests get it again while the layer lives, if it `lasts` or was not made for one test.
    """
    patch = _Patch(type(layer), name, around)
    _apply(patch)
    if lasts or not in_one_test[-1]:
        if id(layer) not in _lasting:
            weakref.finalize(layer, _lasting.pop, id(layer))
        _lasting.setdefault(id(layer), {})[name] = patch


def begin_test() -> list[_Patch]:
    """A test may be run by another. This gives that one's patches, to `keep_only` afterwards."""
    outer = [each.patch for each in _applied.values()] if in_one_test[1:] else []
    keep_only([patch for patches in list(_lasting.values()) for patch in patches.values()])
    return outer


def _apply(patch: _Patch) -> None:
    kind, name, around = patch
    method = getattr(kind, name)
    if not any(method is each.wrapper for each in list(_applied.values())):
        wrapper = functools.wraps(method)(around(method))
        _applied[kind, name] = _Applied(patch, wrapper, vars(kind).get(name))
        setattr(kind, name, wrapper)


def keep_only(patches: list[_Patch]) -> None:
    while _applied:
        (kind, name), applied = _applied.popitem()
        if vars(kind).get(name) is not applied.wrapper:
            continue  # A test's own patch was under it, and has been undone.
        if applied.own_method is None:
            delattr(kind, name)
        else:
            setattr(kind, name, applied.own_method)
    for patch in patches:
        _apply(patch)
