"""An application sends only what the provider accepts."""

import re
from collections import Counter

from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._record import ModelCall, Play

_EMPTY = re.compile("no content|empty|blank")
_THINKING = re.compile("drops the thinking|signature")
_REASON = re.compile(r"(?:as a provider would|request): (.*)")


def is_accepted(play: Play) -> Outcomes:
    # A reply of white space is rare, and the frameworks themselves send it back.
    follows_a_blank = any(turn.model == "blank" for turn in play.story)
    for turn in play.turns:
        yield from (TESTED for _ in turn.calls)
        for why, prompt in turn.refused[:1]:
            reason = found[1] if (found := _REASON.search(why)) else why.partition("\n")[0]
            yield Broken(
                turn,
                f"A provider would reject a request of turn {turn.number}: {reason.rstrip('.')}.",
                _fix_for(reason),
                ModelCall(prompt, on_wire=False) if prompt else None,
                by_framework=follows_a_blank,
                may_be_meant=follows_a_blank,
            )


def _fix_for(reason: str) -> str:
    if _THINKING.search(reason):
        return "Send the model's message back with all its parts, not rebuilt from its text."
    if "tool" in reason.lower() and not _EMPTY.search(reason):
        return "Store, trim and drop a tool call together with all its results."
    return (
        "Store no reply that is blank or refused, and build each message as the provider's API "
        "defines it."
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
