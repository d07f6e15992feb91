"""Lets the engine's transforms drop and reorder traced layers, in agents that are already built.

A framework calls each layer's hook at that layer's place. There, a dropped layer's hook does
nothing, and a moved one's place is taken by the hook of the layer that now stands there.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from pytest_advisors.engine._run import transformed_names
from pytest_advisors.engine._stepping import resolved
from pytest_advisors.integrations._frameworks.tracing import Label, label_of

__tracebackhide__ = True

Hook: TypeAlias = Callable[..., Any]

# By their chain's id and their name. A layer that is copied for each run is here as its last copy.
_movable: WeakValueDictionary[tuple[int, str], Any] = WeakValueDictionary()
# The layer whose hook is running at another's place. What it asks of itself is not moved again.
_standing_in: ContextVar[object] = ContextVar(__name__, default=None)


def set_movable(layer: object, movable: bool = True) -> None:
    """Says whether the hooks of a layer that has just been labelled may run at other places."""
    if label := label_of(layer):
        _movable[key := (id(label.chain), label.name)] = layer
        if not movable:
            del _movable[key]  # An earlier chain may have had that id.


def rearrangeable(hook: str, idle: Hook, method: Hook) -> Hook:
    """The `method` for that `hook`, with `idle` to call in its place if its layer is dropped."""

    def stand_in(layer: object) -> tuple[object, Hook] | None:
        label = label_of(layer)
        if not label or hook not in label.hooks or _standing_in.get() is layer:
            return None
        if (order := transformed_names(label.chain)) == label.chain:
            return None
        if label.name not in order:
            return layer, partial(idle, layer)
        other = _at_the_place_of(layer, label, hook, order)
        return other, getattr(other, hook)

    def plain(layer: object, /, *args: Any, **kwargs: Any) -> Any:
        if not (found := stand_in(layer)):
            return method(layer, *args, **kwargs)
        with _as(found[0]):
            return _call(found[1], hook, args, kwargs, is_async=False)

    async def awaiting(layer: object, /, *args: Any, **kwargs: Any) -> Any:
        if not (found := stand_in(layer)):
            return await method(layer, *args, **kwargs)
        with _as(found[0]):
            return await resolved(_call(found[1], hook, args, kwargs, is_async=True))

    return awaiting if inspect.iscoroutinefunction(method) else plain


def _at_the_place_of(layer: object, label: Label, hook: str, order: tuple[str, ...]) -> object:
    peers = {name: _movable.get((id(label.chain), name)) for name in order}
    alike = [name for name in order if _form(peers[name], hook) == _form(layer, hook)]
    if label.name not in alike:
        return layer
    name = alike[sorted(alike, key=label.chain.index).index(label.name)]
    return layer if name == label.name else peers[name]


def _form(layer: object, hook: str) -> list[tuple[str, object]]:
    """A place is made for a hook's sync and async forms, and for the jumps that they declare."""
    hooks = label.hooks if (label := label_of(layer)) else ()
    twins = [each for each in (hook[1:], hook, f"a{hook}") if each in hooks]
    return [(each, getattr(getattr(layer, each), "__can_jump_to__", None)) for each in twins]


@contextmanager
def _as(layer: object) -> Iterator[None]:
    token = _standing_in.set(layer)
    try:
        yield
    finally:
        _standing_in.reset(token)


def _call(hook: Hook, name: str, args: Any, kwargs: dict[str, Any], *, is_async: bool) -> Any:
    """What a wrapping hook's handler runs is the framework's doing again."""
    if "wrap_" not in name or "stream" in kwargs:
        return hook(*args, **kwargs)
    *leading, handler = (*args, kwargs["handler"]) if "handler" in kwargs else args

    def plain(*args: Any, **kwargs: Any) -> Any:
        with _as(None):
            return handler(*args, **kwargs)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        with _as(None):
            return await handler(*args, **kwargs)

    rest = awaiting if is_async else plain
    if "handler" in kwargs:
        return hook(*leading, **kwargs | {"handler": rest})
    return hook(*leading, rest, **kwargs)
