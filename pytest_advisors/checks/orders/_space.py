"""The orders that a user's layers may take, and fresh layers in any one of them."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from pytest_advisors.advisors._order import listed
from pytest_advisors.checks._bridges import bridge_of, layers_in
from pytest_advisors.checks.orders._precedence import Order, Precedence
from pytest_advisors.engine._hooks import unique_names
from pytest_advisors.values._errors import did_you_mean

__tracebackhide__ = True

Layer = TypeVar("Layer")


class Arrangement(list[Layer]):
    """Layers in one order. It prints as their names."""

    names: tuple[str, ...]

    def __repr__(self) -> str:
        return f"[{', '.join(self.names)}]"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


class OrderSpace:
    def __init__(self, build: Callable[[], Iterable[Any]], before: Iterable[Sequence[str]]) -> None:
        if not callable(build):
            raise TypeError(
                "build must be a function that returns new advisors, such as "
                "`lambda: [Guard(), Memory()]`, so that no order sees another's state."
            )
        self._build = build
        self._sample = layers_in(build(), "build must return")
        self._kinds = _kinds(self._sample)
        self.bridge = bridge_of(self._sample[0]) if self._sample else None
        if self.bridge:
            self.names = unique_names(map(self.bridge.name_of, self._sample))
        else:
            self.names = [name for name, _ in listed(self._sample)]
        self.before = Precedence(len(self.names))
        for pair in before:
            self._require(pair)

    def named(self, order: Order) -> tuple[str, ...]:
        return tuple([self.names[index] for index in order])

    def as_run(self, order: Order) -> Order:
        """A framework may run its layers otherwise than they are listed."""
        if not self.bridge:
            return order
        return tuple(order[n] for n in self.bridge.as_run([self._sample[i] for i in order], order))

    def fresh(self, order: Order) -> Arrangement[Any]:
        layers = list(self._build())
        if _kinds(layers) != self._kinds:
            raise ValueError(
                f"build() must return the same advisors each time; it gave {self.names}, "
                f"then {_kinds(layers)}."
            )
        if not self.bridge:
            layers = list(map(_unordered, layers, self.names))
        arrangement = Arrangement([layers[index] for index in order])
        arrangement.names = self.named(self.as_run(order))
        return arrangement

    def _require(self, pair: Sequence[str]) -> None:
        if isinstance(pair, str) or len(pair) != 2:
            raise ValueError(f"before takes pairs, as in [('Outer', 'Inner')]; got {pair!r}.")
        for name in pair:
            if name not in self.names:
                raise ValueError(
                    f"before names {name!r}, which build() does not make."
                    f"{did_you_mean(str(name), self.names)} It makes: {', '.join(self.names)}."
                )
        outer, inner = map(self.names.index, pair)
        if outer == inner or self.before.holds(inner, outer):
            raise ValueError(f"before has a cycle: no order has {pair[0]} outside {pair[1]} too.")
        self.before.add(outer, inner)


def _kinds(layers: list[Any]) -> list[str]:
    """By name: LangChain's decorators make a new class each time."""
    return [type(layer).__name__ for layer in layers]


def _unordered(advisor: Any, name: str) -> Any:
    """The advisor with no order number, and with the name that it has as listed."""
    if advisor.order or advisor.name != name:
        advisor = copy.copy(advisor)
        kind = type(advisor)
        if any(isinstance(getattr(kind, each), property) for each in ("order", "name")):
            advisor.__class__ = type(kind.__name__, (kind,), {"order": 0, "name": name})
        vars(advisor).update(order=0, name=name)
    return advisor
