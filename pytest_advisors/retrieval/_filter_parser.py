"""Reads filter expressions. NOT binds tightest, then AND, then OR."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NoReturn

from pytest_advisors.values._errors import FilterError
from pytest_advisors.values._transcript import brief

if TYPE_CHECKING:
    from pytest_advisors.retrieval._filter import Constant, Filter

__tracebackhide__ = True

MAX_LENGTH = 100_000
MAX_NESTING = 64
KEYWORDS = {"AND", "OR", "NOT", "IN", "NIN", "IS", "NULL", "TRUE", "FALSE", "WHERE"}

_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
      | (?P<number>[+-]?(?:[0-9]{1,400}\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)[lL]?
      | (?P<word>[^\W\d]\w*(?:\.\w+)*)
      | ==|!=|<=|>=|&&|\|\||\S""",
    re.VERBOSE | re.DOTALL,
)
_ALIASES = {"&&": "AND", "||": "OR"}
_HINTS = {
    "=": " Write == to compare.",
    "!": " Write NOT or !=.",
    **dict.fromkeys("'\"", " This quote is never closed."),
    **dict.fromkeys("‘’“”", " Use straight quotes."),
}


def parse(text: str, tree_type: type[Filter]) -> Filter:
    """`tree_type` is any kind of Filter. Each names the classes that a tree is made of."""
    if len(text) > MAX_LENGTH:
        raise FilterError(f"The filter has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    parser = _Parser(text, tree_type)
    parser.accept("WHERE")
    tree = parser.any_of(depth=0)
    if parser.token:
        parser.fail("AND, OR or the end")
    return tree


class _Parser:
    def __init__(self, text: str, tree_type: type[Filter]) -> None:
        self._tree = tree_type
        self._text = text
        self._tokens = _TOKEN.finditer(text)
        self.token = next(self._tokens, None)

    def any_of(self, depth: int) -> Filter:
        operands = [self._all_of(depth)]
        while self.accept("OR"):
            operands.append(self._all_of(depth))
        return self._tree.Or._of(*operands) if operands[1:] else operands[0]

    def _all_of(self, depth: int) -> Filter:
        operands = [self._operand(depth)]
        while self.accept("AND"):
            operands.append(self._operand(depth))
        return self._tree.And._of(*operands) if operands[1:] else operands[0]

    def _operand(self, depth: int) -> Filter:
        if depth > MAX_NESTING:
            raise FilterError(f"The filter is nested more than {MAX_NESTING} deep. Flatten it.")
        if self.accept("NOT"):
            return ~self._operand(depth + 1)
        if self.accept("("):
            group = self.any_of(depth + 1)
            self._expect(")")
            return group
        return self._comparison(self._key())

    def _comparison(self, key: str) -> Filter:
        if operator := self.accept("==", "!=", "<", "<=", ">", ">="):
            return self._tree.Comparison(key, operator, self._constant())
        if self.accept("IS"):
            operator = "IS NOT NULL" if self.accept("NOT") else "IS NULL"
            self._expect("NULL")
            return self._tree.Comparison(key, operator)
        if self.accept("NOT"):
            self._expect("IN")
            operator = "NIN"
        elif not (operator := self.accept("IN", "NIN")):
            self.fail("a comparison such as ==, >=, IN or IS NULL")
        self._expect("[")
        values = [self._constant()]
        while self.accept(","):
            values.append(self._constant())
        self._expect("]")
        return self._tree.Comparison(key, operator, tuple(values))

    def _key(self) -> str:
        if self.token and self.token["text"]:
            return _unquoted(self._take())
        if self.token and self.token["word"] and self.token[0].upper() not in KEYWORDS:
            return self._take()
        self.fail("a metadata key")

    def _constant(self) -> Constant:
        if self.token and self.token["text"]:
            return _unquoted(self._take())
        if self.token and self.token["number"]:
            number = self._take().rstrip("lL")
            return int(number) if re.fullmatch(r"[+-]?\d{1,400}", number) else float(number)
        if boolean := self.accept("TRUE", "FALSE"):
            return boolean == "TRUE"
        self.fail("a number, true, false or text in quotes")

    def _take(self) -> str:
        taken, self.token = self.token, next(self._tokens, None)
        return taken[0] if taken else ""

    def accept(self, *symbols: str) -> str | None:
        symbol = self.token and _ALIASES.get(self.token[0], self.token[0].upper())
        if symbol not in symbols:
            return None
        self._take()
        return symbol

    def _expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            self.fail(repr(symbol))

    def fail(self, expected: str) -> NoReturn:
        found = "the end."
        if self.token:
            hint = _HINTS.get(self.token[0], "")
            found = f"{brief(self.token[0])} at column {self.token.start() + 1}.{hint}"
        raise FilterError(
            f"Cannot read the filter {brief(self._text, 200)}: expected {expected}, found {found}"
        )


def _unquoted(token: str) -> str:
    return re.sub(rf"\\([\\{token[0]}])", r"\1", token[1:-1])
