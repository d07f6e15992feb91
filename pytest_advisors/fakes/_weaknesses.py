"""What a script shows of a test that passed, though it checked less than it seems to."""

import re
from collections.abc import Collection, Iterator, Sequence

from pytest_advisors.fakes._bans import forbids
from pytest_advisors.fakes._forced_calls import (
    allows_parallel_calls,
    as_forced_call,
    required_of_a_list,
    why_not_callable,
)
from pytest_advisors.fakes._replies import Reply
from pytest_advisors.fakes._script import Rule
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._tool import Tool

_COMPLAINT = re.compile("error|invalid|missing|required|unknown|unexpected|fail", re.IGNORECASE)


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
    forced = forced or required_of_a_list(prompt)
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
