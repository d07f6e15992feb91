"""What a script shows of a test that passed, though it checked less than it seems to."""

import dis
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from types import CodeType

from pytest_advisors.fakes._forced_calls import (
    allows_parallel_calls,
    as_forced_call,
    why_not_callable,
)
from pytest_advisors.fakes._replies import Reply
from pytest_advisors.fakes._script import Condition, Rule, describe
from pytest_advisors.providers._http import RawRequest
from pytest_advisors.values._messages import said_in
from pytest_advisors.values._parts import Media, ToolCall, labels_in
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._searching import unescaped
from pytest_advisors.values._tool import Tool

_COMPLAINT = re.compile("error|invalid|missing|required|unknown|unexpected|fail", re.IGNORECASE)
_LIKE_A_PATTERN = re.compile(r"\\[bdsw]|\.[*+]|\w\|\w|\[\w-\w|\(\?i\)")
_ENCODED = re.compile(r"(?:^|;base64,)[\w+/=-]{100}")
"""A signature or a file's bytes, in which any short word may stand by chance."""


def unlikely_moves(
    reply: Reply, prompt: Prompt, forced: Sequence[Tool], number: int
) -> Iterator[tuple[str, str]]:
    """What a real model would not do in call `number`, each with its tool or other subject."""
    for call in reply.message.tool_calls:
        is_forced = any(tool.name == call.name for tool in forced)
        if not is_forced and (why := why_not_callable(call.name, prompt)):
            fix = "A real model would hardly ask for it. Offer the tool in that request."
            yield call.name, f"asked for the tool {call.name!r}, but call {number} {why}. {fix}"
        elif _is_nested(call, prompt):
            fix = f"Give each as a keyword: tool_call({call.name!r}, **arguments)."
            yield call.name, f"called {call.name!r} with one argument, named 'arguments'. {fix}"
    if reply.message.tool_calls[1:] and not allows_parallel_calls(prompt):
        fix = "A real model would ask for one at a time."
        yield (
            "parallel calls",
            f"asked for several tools, but call {number} forbids parallel calls. {fix}",
        )
    is_whole = not (reply.status or reply.finish_reason) and reply.fail_after is None
    if forced and is_whole and not as_forced_call(reply, forced).message.tool_calls:
        fix = "A real model would call one every time. Stop forcing it once the tool has run."
        yield "", f"answered call {number} with text, but its tool_choice forces a call. {fix}"


def _is_nested(call: ToolCall, prompt: Prompt) -> bool:
    takes_it = "arguments" in _names_in("properties", call.name, prompt)
    return list(call.arguments) == ["arguments"] and not takes_it


def misfit_calls(label: str, prompts: Sequence[Prompt]) -> Iterator[str]:
    """A call that works, though a model that reads the schema would use other names."""
    for prompt in (each for each in prompts if each.tools):
        for call in _calls_that_worked(prompt):
            missing = _names_in("required", call.name, prompt) - call.arguments.keys()
            unknown = call.arguments.keys() - _names_in("properties", call.name, prompt)
            if missing and unknown:
                yield (
                    f"{label} called {call.name} with {min(unknown)!r}, and it worked. But the "
                    f"schema asks for {min(missing)!r}, so a real model would send that."
                )
                return


def _calls_that_worked(prompt: Prompt) -> Iterator[ToolCall]:
    asked: dict[str | None, ToolCall] = {}  # A later round may use an id again.
    for each in prompt.messages:
        asked |= {call.id: call for call in each.tool_calls}
        call = asked.get(each.tool_call_id)
        if call and not (each.is_error or _COMPLAINT.search(each.text)):
            yield call


def _names_in(key: str, tool: str, prompt: Prompt) -> set[str]:
    listed = (each.parameters.get(key) for each in prompt.tools if each.name == tool)
    return {str(name) for each in listed if isinstance(each, Collection) for name in each}


def idle_rules(label: str, rules: Sequence[Rule], prompts: Sequence[Prompt]) -> Iterator[str]:
    """`label` names the fake that has these rules and got these prompts."""
    for rule in rules:
        if not (rule.matched or rule.is_shared or forbids(rule)):
            miss = rule.explain_miss(prompts[-1] if prompts else Prompt())
            yield f"A rule of {label} answered no call, so the test never met its reply: {miss}."


def evaded_bans(label: str, rules: Sequence[Rule], prompts: Sequence[Prompt]) -> Iterator[str]:
    for rule in (each for each in rules if forbids(each) and not each.matched):
        missed = (
            n for n, each in enumerate(prompts, 1) if _is_said(rule.condition, each, prompts[0])
        )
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


def _is_said(condition: Condition, prompt: Prompt, first: Prompt) -> bool:
    """The `first` prompt's instructions do not count, as they may well name what is forbidden."""
    lines = (
        line for each in prompt.messages for text in said_in(each) for line in text.split("\n")
    )
    instructions = [each.text for each in first.messages if each.role == "system"]
    usual = set("\n".join(instructions).split("\n"))
    parts = [part for each in prompt.messages if each.role != "system" for part in each.parts]
    names = [part.name for part in parts if isinstance(part, Media)]
    written = [*(line for line in lines if line not in usual), *names]
    said = "\n".join(written)
    if (decoded := "\n".join(map(unescaped, written))) != said:
        said += f"\n{decoded}"
    if isinstance(condition, re.Pattern):
        return bool((found := condition.search(said)) and found[0])
    text = condition if isinstance(condition, str) else ""
    labels = (each for each in labels_in(parts) if not _ENCODED.search(each))
    is_held = text.casefold() in "\n".join([said, *labels]).casefold()
    return bool(text) and (is_held or _matches_as_a_pattern(text, said))


def _matches_as_a_pattern(text: str, said: str) -> bool:
    with suppress(re.error, FutureWarning):
        return bool(_LIKE_A_PATTERN.search(text) and (found := re.search(text, said)) and found[0])
    return False
