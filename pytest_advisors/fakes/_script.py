"""Decides which reply a call gets: the first matching rule, the next in line, or the default."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from pytest_advisors.fakes._replies import Step
from pytest_advisors.values._requests import Prompt

__tracebackhide__ = True

Condition: TypeAlias = str | re.Pattern[str] | Callable[[Prompt], object]


@dataclass
class Rule:
    condition: Condition
    steps: tuple[Step, ...]
    is_shared: bool = False
    """It is a file's or a fixture's, so it may be there for other tests."""
    matched: int = 0

    def matches(self, prompt: Prompt) -> bool:
        if isinstance(self.condition, str):
            return self.condition in prompt.user_text
        if isinstance(self.condition, re.Pattern):
            return self.condition.search(prompt.user_text) is not None
        answer = self.condition(prompt)
        if inspect.iscoroutine(answer) or inspect.isgenerator(answer):
            answer.close()
            raise TypeError(
                f"when({describe(self.condition)}) gave a {type(answer).__name__}, which is always "
                "true. Use a plain function that returns True or False, with any(...) for a loop."
            )
        return bool(answer)

    def explain_miss(self, prompt: Prompt) -> str:
        condition = self.condition
        if isinstance(condition, str) and condition in prompt.user_text:
            return f"when({condition!r}): an earlier rule answers first, or it was added too late"
        if isinstance(condition, str) and condition.casefold() in prompt.user_text.casefold():
            return f"when({condition!r}): only the letter case differs"
        return f"when({describe(condition)})"


@dataclass
class Script:
    steps: list[Step] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    default: Step | None = None
    context_window: int | None = None
    used: int = 0

    def take(self, prompt: Prompt) -> Step | None:
        for rule in self.rules:
            if rule.matches(prompt):
                rule.matched += 1
                return rule.steps[min(rule.matched, len(rule.steps)) - 1]
        if self.used < len(self.steps):
            self.used += 1
            return self.steps[self.used - 1]
        return self.default

    def copy(self) -> "Script":
        return replace(self, steps=list(self.steps), rules=[replace(each) for each in self.rules])


def describe(step: object) -> str:
    code = getattr(step, "__code__", None)
    return f"{code.co_name} on line {code.co_firstlineno}" if code else repr(step)
