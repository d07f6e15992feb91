"""An application sends only what the provider accepts."""

import re
from collections import Counter

from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._record import ModelCall, Play

_EMPTY = re.compile("no content|empty|blank")
_REASON = re.compile(r"(?:as a provider would|request): (.*)")


def is_accepted(play: Play) -> Outcomes:
    for turn in play.turns:
        yield from (TESTED for _ in turn.calls)
        for why, prompt in turn.refused[:1]:
            reason = found[1] if (found := _REASON.search(why)) else why.partition("\n")[0]
            is_empty = _EMPTY.search(reason)
            is_pair = "tool" in reason.lower() and not is_empty
            yield Broken(
                turn,
                f"A provider would reject a request of turn {turn.number}: {reason.rstrip('.')}.",
                "Store, trim and drop a tool call together with all its results."
                if is_pair
                else "Store no reply that is empty or refused, and build each message as the "
                "provider's API defines it.",
                ModelCall(prompt, on_wire=False) if prompt else None,
            )


def names_each_tool_once(play: Play) -> Outcomes:
    for turn, call in play.rounds():
        for name, times in Counter(tool.name for tool in call.prompt.tools).items():
            yield TESTED
            if times != 1:
                yield Broken(
                    turn,
                    f"Turn {turn.number} offered the tool {name} {times} times.",
                    "Make a new list of tools for each request, and do not add to a shared one.",
                    call,
                )


LAW = Law("valid-prompt", (is_accepted, names_each_tool_once), covers_branches=True)
