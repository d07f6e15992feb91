"""What a mutant changed for the caller or a model, and the assertion that would catch it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

from pytest_advisors.checks._difference import ABSENT, from_first_difference
from pytest_advisors.checks.mutation._facts import (
    ERROR,
    IN_CONTEXT,
    IN_METADATA,
    OF_THE_ERROR,
    TOKENS,
    Fact,
    Observation,
)
from pytest_advisors.tracing._changes import same
from pytest_advisors.values._transcript import brief, clip, without_addresses

_WIDTH = 70
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Thai, Japanese, Chinese and Korean, which have no spaces around an id."""
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W{_UNSPACED}]+|\W")


class Difference(NamedTuple):
    receiver: str
    what: str
    expected: str
    actual: str


class Change(NamedTuple):
    request: str
    differences: list[Difference]
    """The first for the caller and the first for a model, if there is one."""
    assertion: str
    may_be_chance: bool = False
    """Whether it is in an error, whose wait may have a jitter, or at an end of a text whose number
    of words varies between unchanged runs."""


def change(
    before: Sequence[Observation], mutated: Sequence[Observation], after: Sequence[Observation]
) -> Change | None:
    """The first request that went otherwise than it did unchanged, both `before` and `after`.

    Whatever differs between those two, such as a time or an id, is not the mutant's doing.
    """
    for number, (one, broken, other) in enumerate(zip(before, mutated, after, strict=False), 1):
        firsts: dict[str, tuple[Fact, object]] = {}
        for fact, value in _changed_facts(one, broken, other):
            # Tokens just follow from a change that is already shown.
            if not (firsts and fact.what == TOKENS):
                firsts.setdefault(fact.receiver, (fact, value))
        if firsts and _only_reordered(before, mutated):
            return None
        if firsts:
            request = f"request {number}, {one.mode}({brief(one.question, 50)})"
            differences = [_difference(*each) for each in firsts.values()]
            fact, value = next(iter(firsts.values()))
            texts = _text(fact.value), _text(other.facts[fact.expression].value)
            varies, lengths = texts[0] != texts[1], {len(_WORD.findall(each)) for each in texts}
            caveat = "  # Leave out the part that differs in every run." if varies else ""
            may_be_chance = isinstance(value, str) and len(lengths) > 1
            may_be_chance |= fact.what.startswith(OF_THE_ERROR)
            return Change(request, differences, _assertion(fact, value) + caveat, may_be_chance)
    if len(mutated) != len(before) == len(after):
        fact = Fact("caller", "the number of requests", "len(advisor_traces)", len(before))
        return Change("its end", [_difference(fact, len(mutated))], _assertion(fact, len(mutated)))
    return None


def _changed_facts(
    one: Observation, broken: Observation, other: Observation
) -> Iterator[tuple[Fact, object]]:
    for name, fact in one.facts.items():
        if name in broken.facts and name in other.facts:
            value, again = broken.facts[name].value, other.facts[name].value
            if not same(fact.value, value) and _stands_out(value, fact.value, again):
                yield fact, value
        elif name in other.facts and name.startswith((IN_CONTEXT, IN_METADATA)):
            yield fact, ABSENT


def _stands_out(value: object, *unchanged: object) -> bool:
    """Whether it differs from the two unchanged values in a word on which they agree."""
    words, one, other = (_WORD.findall(_text(each)) for each in (value, *unchanged))
    if len(one) != len(other):
        if isinstance(value, str):
            return _differs_at_an_end(words, one, other)
        # A history that outlives the test grows with every run, unless the mutant cuts it.
        return isinstance(value, list) and len(words) < min(len(one), len(other))
    return len(words) != len(one) or any(
        a == b != word for word, a, b in zip(words, one, other, strict=True)
    )


def _differs_at_an_end(words: list[str], one: list[str], other: list[str]) -> bool:
    """Only the ends of two such texts can be matched. More or fewer of their words is no change."""
    start, end = one[: _shared(one, other)], one[::-1][: _shared(one[::-1], other[::-1])]
    has_both_ends = words[: len(start)] == start and words[::-1][: len(end)] == end
    return not (has_both_ends or {*one} & {*other} <= {*words} <= {*one, *other})


def _only_reordered(*reruns: Sequence[Observation]) -> bool:
    """Requests on several threads start in any order."""
    one, other = (Counter(_text(each) for each in rerun) for rerun in reruns)
    return one == other


def _text(value: object) -> str:
    return without_addresses(repr(value))


def _difference(fact: Fact, actual: object) -> Difference:
    expected = fact.value
    if fact.what == ERROR:
        return Difference(fact.receiver, fact.what, str(expected or "none"), str(actual or "none"))
    if actual is ABSENT:
        shown = [clip(_text(expected), _WIDTH), "absent"]
    elif isinstance(expected, str) and isinstance(actual, str):
        shown = [repr(each) for each in from_first_difference(expected, actual, _WIDTH)]
    else:
        shown = list(from_first_difference(_text(expected), _text(actual), _WIDTH))
    return Difference(fact.receiver, fact.what, *shown)


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return len(commonprefix([list(one), list(other)]))  # noqa: RUF071


def _assertion(fact: Fact, actual: object) -> str:
    """One that holds for the fact, and not for the `actual` value."""
    name, expected = fact.expression, fact.value
    if fact.what == ERROR:
        return f"with pytest.raises({expected}): ..." if expected else "assert response.text"
    if actual is ABSENT:
        holder, _, key = name[:-1].partition("[")
        return f"assert {key} in {holder}"
    if isinstance(expected, str) and isinstance(actual, str) and len(expected) > _WIDTH:
        start = max(0, _shared(expected, actual) - 10)
        for text, other, operator in ((expected, actual, "in"), (actual, expected, "not in")):
            if (piece := text[start : start + 50]) not in other:
                return f"assert {piece!r} {operator} {name}"
    written = _text(expected)
    return f"assert {name} == {written if len(written) <= 3 * _WIDTH else '...'}"
