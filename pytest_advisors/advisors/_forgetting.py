"""Deletes one conversation from all the advisors that keep some of it."""

from collections.abc import Iterable, Mapping
from typing import Any

from pytest_advisors.engine._advisor import Advisor, unwrapped
from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._stepping import raise_if_loop_needed
from pytest_advisors.values._errors import EventLoopRequired

__tracebackhide__ = True


async def forget_everywhere(
    advisors: Iterable[Advisor], identity: Mapping[str, Any], chain: Chain
) -> None:
    failures = []
    for advisor in map(unwrapped, advisors):
        if hasattr(advisor, "forget"):
            try:
                await chain.run(advisor.forget, identity)
            except Exception as error:
                failures.append((advisor.name, error))
    if not failures:
        return
    name, first = failures[0]
    try:
        raise_if_loop_needed(first, name)
    except EventLoopRequired:
        raise EventLoopRequired(
            f"{name} needs a running event loop to delete the conversation, and forget() has "
            "none. Use `await client.aforget(...)`."
        ) from first
    first.add_note(f"The conversation may remain in: {', '.join(name for name, _ in failures)}.")
    raise first
