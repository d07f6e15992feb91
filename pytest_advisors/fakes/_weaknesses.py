"""What a script's rules show of a test that passed, though it checked less than it seems to."""

import re
from collections.abc import Iterator, Sequence

from pytest_advisors.fakes._script import Condition, Rule, describe
from pytest_advisors.values._messages import said_in
from pytest_advisors.values._requests import Prompt


def idle_rules(label: str, rules: Sequence[Rule], prompts: Sequence[Prompt]) -> Iterator[str]:
    """`label` names the fake that has these rules and got these prompts."""
    for rule in rules:
        if not (rule.matched or rule.is_shared or _forbids(rule)):
            miss = rule.explain_miss(prompts[-1] if prompts else Prompt())
            yield f"A rule of {label} answered no call, so the test never met its reply: {miss}."


def evaded_bans(label: str, rules: Sequence[Rule], prompts: Sequence[Prompt]) -> Iterator[str]:
    for rule in (each for each in rules if _forbids(each) and not each.matched):
        missed = (
            n for n, each in enumerate(prompts, 1) if _is_said(rule.condition, each, prompts[0])
        )
        if number := next(missed, None):
            yield (
                f"{label}.when({describe(rule.condition)}) forbids a call, and call {number} held "
                "that text, but the rule did not answer it. Put the rule first. It reads only the "
                "last user message, in that letter case. For more, give it a function."
            )


def _forbids(rule: Rule) -> bool:
    first = rule.steps[0]
    names = getattr(getattr(first, "__code__", None), "co_names", ())
    return isinstance(first, AssertionError) or bool({"fail", "AssertionError"} & set(names))


def _is_said(condition: Condition, prompt: Prompt, first: Prompt) -> bool:
    """The `first` prompt's instructions do not count, as they may well name what is forbidden."""
    lines = (
        line for each in prompt.messages for text in said_in(each) for line in text.split("\n")
    )
    instructions = [each.text for each in first.messages if each.role == "system"]
    usual = set("\n".join(instructions).split("\n"))
    said = "\n".join(line for line in lines if line not in usual)
    if isinstance(condition, re.Pattern):
        return bool((found := condition.search(said)) and found[0])
    text = condition if isinstance(condition, str) else ""
    return bool(text) and text.casefold() in said.casefold()
