"""Puts advisors in the order that they run."""

from collections.abc import Iterable

from pytest_advisors.advisors._retry import RetryAdvisor
from pytest_advisors.advisors._tool_calling import ToolCallingAdvisor
from pytest_advisors.engine._advisor import Advisor, unwrapped
from pytest_advisors.engine._hooks import checked_advisor, unique_names
from pytest_advisors.values._errors import InvalidAdvisor
from pytest_advisors.values._foreign import foreign_advice

__tracebackhide__ = True

# Each layer takes up to 14 stack frames, and Python allows a thousand.
MAX_ADVISORS = 64


def listed(advisors: Iterable[Advisor]) -> list[tuple[str, Advisor]]:
    """Each advisor with its name in this chain."""
    if not isinstance(advisors, list | tuple) and (advice := foreign_advice(advisors)):
        raise InvalidAdvisor(f"advisors must be a list of advisors.{advice}")
    if not isinstance(advisors, Iterable):
        raise InvalidAdvisor(f"advisors must be a list, such as [{advisors!r}].")
    checked = [checked_advisor(advisor) for advisor in advisors]
    if len(checked) > MAX_ADVISORS:
        raise ValueError(f"A chain takes up to {MAX_ADVISORS} advisors; this has {len(checked)}.")
    return list(zip(unique_names(each.name for each in checked), checked, strict=True))


def has_tool_loop(advisors: Iterable[Advisor]) -> bool:
    return any(isinstance(unwrapped(each), ToolCallingAdvisor) for each in advisors)


def arranged(advisors: Iterable[Advisor], with_tools: bool = False) -> list[tuple[str, Advisor]]:
    chain = sorted(listed(advisors), key=lambda named: named[1].order)
    if with_tools and not has_tool_loop(each for _, each in chain):
        place = _place_for_tools([each for _, each in chain])
        chain.insert(place, (ToolCallingAdvisor.name, ToolCallingAdvisor()))
    return chain


def _place_for_tools(chain: list[Advisor]) -> int:
    """Outside what retries, so that no side effect is repeated, and what must see each call."""
    for place, advisor in enumerate(chain):
        # RetryAdvisor repeats no tool wherever it stands, so memory need not go inside the loop.
        if isinstance(unwrapped(advisor), RetryAdvisor) and any(
            inner.role in ("memory", "retrieval") for inner in chain[place:]
        ):
            continue
        if advisor.role in ("judge", "validator", "approval", "retry"):
            return place
    return len(chain)
