"""Replaces what changes from run to run, such as ids and dates, in a transcript.

Users store masked transcripts, so what each named mask matches is fixed.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from pytest_advisors.values._errors import did_you_mean

__tracebackhide__ = True

Mask: TypeAlias = str | re.Pattern[str]

_WEEKDAY = r"(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?,? )?"
_MONTH = (
    "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    "|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY, _YEAR = "(?:0?[1-9]|[12][0-9]|3[01])", "[12][0-9]{3}"
_NTH = f"{_DAY}(?:st|nd|rd|th)?"
_DATES = (
    f"{_YEAR}[-/](?:0?[1-9]|1[0-2])[-/]{_DAY}",
    f"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    f"{_MONTH}  ?{_NTH},? {_YEAR}",
    f"{_NTH} {_MONTH},? {_YEAR}",
    f"{_YEAR}年{_DAY}月{_DAY}日",
)
_DATE = f"{_WEEKDAY}(?<![0-9])(?:{'|'.join(_DATES)})(?![0-9])"
_TIME = (
    r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[AP]M\b)?"
    r"(?:Z| ?[+-][0-9]{2}:?[0-9]{2}| UTC| GMT)?"
)
_HEX = "[0-9a-fA-F]"
# The date in gpt-4o-2024-08-06 says which model it is.
_MODEL_NAME = re.compile(r"^\[option model\]\n.*", re.MULTILINE)

_COMMA_FRACTION = re.compile(r"(?<=:[0-9]{2}),[0-9]+$")
HIDDEN_FIELD = (
    'The "datetime" mask took {} for a fraction of a second, but it may be the next field of a '
    'row. In place of "datetime", use a pattern such as '
    r"re.compile(r'[\d-]{{10}}.[\d:]{{8}}'). If it is a fraction, end that pattern with ,\d+ too."
)

NAMED_MASKS = {
    "uuid": re.compile(
        f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}|(?<!{_HEX}){_HEX}{{32}}(?!{_HEX})"
    ),
    "datetime": re.compile(
        f"{_DATE}(?:T|,? | at ){_TIME}|{_WEEKDAY}{_MONTH}  ?{_DAY} {_TIME} {_YEAR}"
    ),
    "date": re.compile(_DATE),
}


def checked_masks(given: Mask | Iterable[Mask]) -> tuple[Mask, ...]:
    """One mask or several, as a user gave them."""
    many = isinstance(given, Iterable) and not isinstance(given, str)
    masks = tuple(given) if many else (given,)  # type: ignore[arg-type]
    for mask in masks:
        is_pattern = isinstance(mask, re.Pattern) and isinstance(mask.pattern, str)
        if not (is_pattern or (isinstance(mask, str) and mask in NAMED_MASKS)):
            raise ValueError(
                f"A mask is {', '.join(map(repr, NAMED_MASKS))} or a text pattern from "
                f"re.compile(...); got {mask!r}.{did_you_mean(str(mask).lower(), NAMED_MASKS)}"
            )
    return masks  # type: ignore[return-value]


def masked(text: str, masks: Iterable[Mask]) -> str:
    """The text with a placeholder, such as ⟦uuid 1⟧, for each match. Equal ones share a number."""
    numbers: dict[str, dict[str, int]] = {}

    def placeholder(value: str, kind: str) -> str:
        seen = numbers.setdefault(kind, {})
        return f"⟦{kind} {seen.setdefault(value, len(seen) + 1)}⟧"

    return with_matches_replaced(text, masks, placeholder)


def hidden_fields(text: str, masks: Iterable[Mask]) -> list[str]:
    """Each number after a time and a comma that "datetime" hides, if it may be a CSV field."""
    return [
        number[0]
        for match, kind in mask_matches(text, masks)
        if kind == "datetime" and (number := _COMMA_FRACTION.search(match[0]))
        # A logger's fraction has 3, 6 or 9 digits.
        if len(number[0][1:]) not in (3, 6, 9) or _is_in_a_row(text, match)
    ]


def _is_in_a_row(text: str, time: re.Match[str]) -> bool:
    before = text[text.rfind("\n", 0, time.start()) + 1 : time.start()].lstrip()
    after = text[time.end() : time.end() + 2]
    fills_its_line = not (before or after[:1].strip("\r\n"))
    return bool(before.endswith(",") or fills_its_line or re.match(r",\S|\.[0-9]", after))


def with_matches_replaced(text: str, masks: Iterable[Mask], new: Callable[[str, str], str]) -> str:
    """`new` is given each value that a mask matches, and its kind."""
    pieces, done = [], 0
    for match, kind in mask_matches(text, masks):
        pieces += [text[done : match.start()], new(match[0], kind)]
        done = match.end()
    return "".join(pieces) + text[done:]


def mask_matches(text: str, masks: Iterable[Mask]) -> Iterator[tuple[re.Match[str], str]]:
    """Each match and its kind. Of matches that overlap, the first wins, and then the longest."""
    names = [range(*each.span()) for each in _MODEL_NAME.finditer(text)]
    matches = [
        (match, mask if isinstance(mask, str) else "masked")
        for mask in masks
        for match in (NAMED_MASKS[mask] if isinstance(mask, str) else mask).finditer(text)
        if match[0] and not (mask == "date" and any(match.start() in each for each in names))
    ]
    done = 0
    for match, kind in sorted(matches, key=lambda each: (each[0].start(), -each[0].end())):
        if match.start() >= done:
            yield match, kind
            done = match.end()
