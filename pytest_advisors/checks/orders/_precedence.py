"""Sets of "outer before inner" pairs over the numbers 0..n-1, and the orders that keep them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations, permutations
from random import Random
from typing import TypeAlias

Order: TypeAlias = tuple[int, ...]
Pair: TypeAlias = tuple[int, int]


class Precedence:
    def __init__(self, size: int, pairs: Iterable[Pair] = ()) -> None:
        self.size = size
        self._outside = [0] * size
        """For each item, a bit set of all that must come before it, directly or not."""
        for pair in pairs:
            self.add(*pair)

    def copy(self) -> "Precedence":
        copy = Precedence(self.size)
        copy._outside = list(self._outside)
        return copy

    def holds(self, outer: int, inner: int) -> bool:
        return bool(self._outside[inner] >> outer & 1)

    def allows(self, items: Sequence[int]) -> bool:
        return not any(self.holds(later, earlier) for earlier, later in combinations(items, 2))

    def add(self, outer: int, inner: int) -> None:
        if not self.holds(outer, inner):
            gained = self._outside[outer] | 1 << outer
            for item in range(self.size):
                if item == inner or self.holds(inner, item):
                    self._outside[item] |= gained

    def reduction(self) -> set[Pair]:
        """The pairs that do not follow from two others."""
        items = range(self.size)
        return {
            (outer, inner)
            for outer, inner in permutations(items, 2)
            if self.holds(outer, inner)
            and not any(self.holds(outer, via) and self.holds(via, inner) for via in items)
        }

    def order(self, choose: Callable[[list[int]], int] = min) -> Order:
        """An allowed order, built by choosing among the items that are free to come next."""
        order: Order = ()
        placed = 0
        while len(order) < self.size:
            order += (choose(self._free(placed)),)
            placed |= 1 << order[-1]
        return order

    def orders(self) -> Iterator[Order]:
        """Every allowed order."""
        if not any(self._outside):
            return permutations(range(self.size))
        return self._completions((), 0)

    def covering_orders(self, random: Random) -> Iterator[Order]:
        """A few allowed orders in which every three items stand in every allowed way."""
        uncovered = [each for each in permutations(range(self.size), 3) if self.allows(each)]
        while uncovered:
            random.shuffle(uncovered)
            wanted = self.copy()
            for first, second, third in uncovered:
                if wanted.allows((first, second, third)):
                    wanted.add(first, second)
                    wanted.add(second, third)
            yield (order := wanted.order())
            place = {item: index for index, item in enumerate(order)}
            uncovered = [(a, b, c) for a, b, c in uncovered if not place[a] < place[b] < place[c]]

    def _free(self, placed: int) -> list[int]:
        return [
            item
            for item, outside in enumerate(self._outside)
            if not placed >> item & 1 and not outside & ~placed
        ]

    def _completions(self, start: Order, placed: int) -> Iterator[Order]:
        if len(start) == self.size:
            yield start
        for item in self._free(placed):
            yield from self._completions((*start, item), placed | 1 << item)


def kept_by_all(size: int, orders: Iterable[Order]) -> Precedence:
    common = Precedence(size)
    outside = common._outside = [-1] * size
    for order in orders:
        placed = 0
        for item in order:
            outside[item] &= placed
            placed |= 1 << item
    return common


def one_move_from(order: Order) -> Iterator[Order]:
    """The orders made by moving one item, the shortest moves first."""
    for old, new in sorted(permutations(range(len(order)), 2), key=lambda p: abs(p[0] - p[1])):
        rest = order[:old] + order[old + 1 :]
        yield (*rest[:new], order[old], *rest[new:])


def inversions(order: Order) -> int:
    """How many pairs stand otherwise than as listed."""
    return sum(earlier > later for earlier, later in combinations(order, 2))
