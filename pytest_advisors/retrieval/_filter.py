"""Filters on a document's metadata, as trees."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from pytest_advisors.retrieval._filter_parser import KEYWORDS, parse
from pytest_advisors.values._errors import FilterError

__tracebackhide__ = True

Constant: TypeAlias = str | int | float | bool
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Filter(ABC):
    """A condition on metadata. Combine with `&`, `|` and `~`; values are always data.

    The tree is made of Filter.Comparison, Filter.And, Filter.Or and Filter.Not.
    """

    Comparison: "type[_Comparison]"
    And: "type[_And]"
    Or: "type[_Or]"
    Not: "type[_Not]"

    @abstractmethod
    def matches(self, metadata: Mapping[str, Any]) -> bool:
        """Whether a document with this `metadata` meets the condition."""

    @staticmethod
    def parse(text: str) -> "Filter":
        """Reads `text` such as "year >= 2020 AND kind == 'faq'", or raises FilterError."""
        return parse(text, _Comparison)

    @staticmethod
    def eq(key: str, value: Constant) -> "Filter":
        """The condition that the metadata's `key` has this `value`."""
        return _Comparison(key, "==", value)

    @staticmethod
    def one_of(key: str, values: Iterable[Constant]) -> "Filter":
        """The condition that the metadata's `key` has one of the `values`."""
        return _Comparison(key, "IN", tuple(values))

    def __and__(self, other: "Filter") -> "Filter":
        return _And._of(self, other)

    def __or__(self, other: "Filter") -> "Filter":
        return _Or._of(self, other)

    def __invert__(self) -> "Filter":
        return _Not(self)

    def __repr__(self) -> str:
        return f"Filter.parse({str(self)!r})"


@dataclass(frozen=True, repr=False)
class _Comparison(Filter):
    """`operator` is ==, !=, <, <=, >, >=, IN, NIN, IS NULL or IS NOT NULL.

    It compares the metadata's `key` with the `value`.
    """

    key: str
    operator: str
    value: Any = None

    def __post_init__(self) -> None:
        if self.operator in ("IS NULL", "IS NOT NULL"):
            return
        if self.operator not in ("==", "!=", "IN", "NIN", *ORDERINGS):
            raise FilterError(f"{self.operator!r} is not a filter operator.")
        for value in self.constants:
            if not kind_of(value) or (isinstance(value, float) and not math.isfinite(value)):
                raise FilterError(
                    f"A filter compares {self.key!r} with text, a number or a boolean, "
                    f"not {value!r}."
                )

    @property
    def constants(self) -> tuple[Constant, ...]:
        return tuple(self.value) if self.operator in ("IN", "NIN") else (self.value,)

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        found = metadata.get(self.key)
        if found is None or self.operator.startswith("IS"):
            return self.operator == ("IS NULL" if found is None else "IS NOT NULL")
        comparable = [value for value in self.constants if kind_of(value) == kind_of(found)]
        if self.operator in ORDERINGS:
            return any(ORDERINGS[self.operator](found, value) for value in comparable)
        return (found in comparable) == (self.operator in ("==", "IN"))

    def __str__(self) -> str:
        plain = self.key.isascii() and self.key.isidentifier() and self.key.upper() not in KEYWORDS
        subject = f"{self.key if plain else _literal(self.key)} {self.operator}"
        if self.operator.startswith("IS"):
            return subject
        values = ", ".join(map(_literal, self.constants))
        return f"{subject} [{values}]" if self.operator in ("IN", "NIN") else f"{subject} {values}"


@dataclass(frozen=True, repr=False)
class _Group(Filter):
    operands: tuple[Filter, ...]

    @classmethod
    def _of(cls, *filters: Filter) -> Filter:
        operands: list[Filter] = []
        for each in filters:
            if not isinstance(each, Filter):
                raise FilterError(f"Cannot combine a Filter with {each!r}. Use Filter.parse(text).")
            operands += each.operands if isinstance(each, cls) else [each]
        return cls(tuple(operands))


@dataclass(frozen=True, repr=False)
class _And(_Group):
    """Holds if all of its `operands` do."""

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        return all(each.matches(metadata) for each in self.operands)

    def __str__(self) -> str:
        return " AND ".join(map(_grouped, self.operands))


@dataclass(frozen=True, repr=False)
class _Or(_Group):
    """Holds if any of its `operands` does."""

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        return any(each.matches(metadata) for each in self.operands)

    def __str__(self) -> str:
        return " OR ".join(map(_grouped, self.operands))


@dataclass(frozen=True, repr=False)
class _Not(Filter):
    """Holds if its `operand` does not."""

    operand: Filter

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        return not self.operand.matches(metadata)

    def __str__(self) -> str:
        return f"NOT {_grouped(self.operand)}"


Filter.Comparison, Filter.And, Filter.Or, Filter.Not = _Comparison, _And, _Or, _Not


def kind_of(value: object) -> str | None:
    """Only values of one kind compare: true is not 1, and 1 is not "1"."""
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    return "string" if isinstance(value, str) else None


def as_filter(given: Filter | str | None) -> Filter | None:
    if isinstance(given, str):
        return Filter.parse(given) if given.strip() else None
    if not isinstance(given, Filter | None):
        raise FilterError(f'A filter is text such as "year >= 2020", or a Filter; got {given!r}.')
    return given


def all_of(*filters: Filter | str | None) -> Filter | None:
    """Each is parsed alone, so an OR in one cannot loosen another."""
    parsed = [each for each in map(as_filter, filters) if each]
    return _And._of(*parsed) if parsed[1:] else next(iter(parsed), None)


def _grouped(operand: Filter) -> str:
    return f"({operand})" if isinstance(operand, _And | _Or) else str(operand)


def _literal(value: Constant) -> str:
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return str(value).lower()
