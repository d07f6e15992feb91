"""What a script's rules show of a test that passed, though it checked less than it seems to."""

import re
from collections.abc import Iterator, Sequence

from pytest_advisors.fakes._script import Condition, Rule, describe
from pytest_advisors.values._requests import Prompt


def idle_rules(label: str, rules: Sequence[Rule], prompts: Sequence[Prompt]) -> Iterator[str]:
    """`label` names the fake that has these rules and got these prompts."""
    for rule in (each for each in rules if not each.matched):
        if isinstance(rule.steps[0], AssertionError):  # It forbids a call, so it should not match.
            missed = (n for n, each in enumerate(prompts, 1) if _is_said(rule.condition, each))
            if number := next(missed, None):
                yield (
                    f"{label}.when({describe(rule.condition)}) forbids a call, and call {number} "
                    "held that text, but the rule did not answer it. Put the rule first. To cover "
                    "any letter case and earlier messages, give it a function of the prompt."
                )
        elif not rule.is_shared:
            miss = rule.explain_miss(prompts[-1] if prompts else Prompt())
            yield f"A rule of {label} answered no call, so the test never met its reply: {miss}."


def _is_said(condition: Condition, prompt: Prompt) -> bool:
    """Whether any message but the instructions holds it. Plain text may be in any letter case."""
    said = "\n".join(each.text for each in prompt.messages if each.role != "system")
    if isinstance(condition, re.Pattern):
        return bool((found := condition.search(said)) and found[0])
    return (
        isinstance(condition, str) and bool(condition) and condition.casefold() in said.casefold()
    )
