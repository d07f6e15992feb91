"""Rules that forbid a call, and the calls that got past them."""

import dis
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from types import CodeType
from urllib.parse import unquote

from pytest_advisors.fakes._script import Rule, describe
from pytest_advisors.providers._http import RawRequest
from pytest_advisors.values._messages import said_in
from pytest_advisors.values._parts import Media, Opaque
from pytest_advisors.values._requests import Prompt, system_texts
from pytest_advisors.values._searching import unescaped

_CODED = re.compile(r"(^|_)(id|type|data|bytes)$|signature|encrypted|redacted", re.IGNORECASE)
_LIKE_A_PATTERN = re.compile(r"\\[bdsw]|\.[*+]|\w\|\w|\[\w-\w|\(\?i\)")


def evaded_bans(label: str, rules: Sequence[Rule], prompts: Sequence[Prompt]) -> Iterator[str]:
    @cache
    def texts_of(place: int, is_pattern: bool) -> set[str]:
        return _said_in(prompts[place], prompts[0], is_pattern)

    for rule in (each for each in rules if forbids(each) and not each.matched):
        if not isinstance(condition := rule.condition, str | re.Pattern):
            continue
        said = (texts_of(n, isinstance(condition, re.Pattern)) for n in range(len(prompts)))
        missed = (n for n, texts in enumerate(said, 1) if any(_holds(t, condition) for t in texts))
        if number := next(missed, None):
            yield (
                f"{label}.when({describe(rule.condition)}) forbids a call, and call {number} held "
                "that text, but the rule did not answer it. Put the rule first. It reads only the "
                "text of the last user message, in that letter case. For more, give it an "
                "re.compile(...) or a function."
            )


def bypassed_bans(
    label: str, rules: Sequence[Rule], requests: Sequence[RawRequest]
) -> Iterator[str]:
    """`requests` are those that no script answers, as for embeddings."""
    for rule in (each for each in rules if forbids(each) and not callable(each.condition)):
        holders = (each for each in requests if rule.condition and rule.condition in each)
        if request := next(holders, None):
            yield (
                f"{label}.when({describe(rule.condition)}) forbids a call, and that text was sent "
                f"to {request.path}, which rules do not answer. Assert on the API's `requests`."
            )


def forbids(rule: Rule) -> bool:
    first = rule.steps[0]
    code = getattr(first, "__code__", None)
    return isinstance(first, AssertionError) or (isinstance(code, CodeType) and _always_fails(code))


def _always_fails(code: CodeType) -> bool:
    """Even `assert False` has a branch, once pytest has rewritten it. But it returns no reply."""
    if not {"fail", "AssertionError"} & set(code.co_names):
        return False
    steps = list(dis.get_instructions(code))
    has_branches = any("JUMP" in step.opname for step in steps)
    returned = [before for before, step in pairwise(steps) if step.opname == "RETURN_VALUE"]
    returned += [step for step in steps if step.opname == "RETURN_CONST"]
    return not has_branches or all(step.argrepr == "None" for step in returned)


def _said_in(prompt: Prompt, first: Prompt, is_for_a_pattern: bool) -> set[str]:
    """The `first` prompt's instructions do not count, as they may well name what is forbidden."""
    usual = set("\n".join(system_texts(first)).split("\n"))
    lines = "\n".join(text for each in prompt.messages for text in said_in(each)).split("\n")
    parts = [part for each in prompt.messages if each.role != "system" for part in each.parts]
    labels = [each for part in parts for each in _labels(part) if not each.startswith("data:")]
    if is_for_a_pattern:  # It could match a number in an address by chance.
        labels = [each for each in labels if "://" not in each]
    said = [*(each for each in lines if each not in usual), *map(unquote, labels)]
    return {"\n".join(said), "\n".join(map(unescaped, said))}


def _labels(value: object) -> Iterator[str]:
    """Names and the like. Any short text may stand in an id, a signature or a file's bytes."""
    match value:
        case Media():
            yield from _labels([value.name, value.url])
        case Opaque():
            yield from _labels(value.block)
        case Mapping():
            yield from _labels([each for key, each in value.items() if not _CODED.search(key)])
        case list() | tuple():
            for each in value:
                yield from (each,) if isinstance(each, str) else _labels(each)


def _holds(text: str, condition: str | re.Pattern[str]) -> bool:
    if isinstance(condition, re.Pattern):
        return bool((found := condition.search(text)) and found[0])
    # One letter in another case is no sign, as when Hypothesis draws the text to forbid.
    is_letter = len(condition) == 1 and condition.isascii()
    if condition and (condition in text if is_letter else condition.casefold() in text.casefold()):
        return True
    with suppress(re.error, FutureWarning):
        return bool(_LIKE_A_PATTERN.search(condition)) and _holds(text, re.compile(condition))
    return False
