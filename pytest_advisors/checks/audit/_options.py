"""The arguments of `audit`, checked."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

from pytest_advisors.checks.audit._law import Law
from pytest_advisors.checks.audit._own_law import own_law
from pytest_advisors.checks.audit._played import Played
from pytest_advisors.checks.audit._setup import Setup
from pytest_advisors.checks.audit._turn import checked_events
from pytest_advisors.checks.audit.laws import LAWS
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._replies import Reply, as_step
from pytest_advisors.values._errors import (
    AdvisorSkippedWarning,
    did_you_mean,
    require_at_least,
)
from pytest_advisors.values._transcript import brief
from pytest_advisors.values._value import one_or_many

__tracebackhide__ = True

Build = Callable[[FakeChatModel], object]


class AuditOptions(TypedDict, total=False):
    """What `audit` and `assert_sound` take, beside `build`.

    Attributes:
        call_tools: The names of the real tools that may run, or True for all of them.
        allow: The codes of laws that the design breaks on purpose.
        avoid: Events that cannot happen to the application, as a finding's `reproduction` names
            them, such as "no-usage".
        arguments: Keyword arguments for every call. Give a list for several tenants.
        turns: Sample questions that reach the application's own branches.
        replies: Sample replies that do, in any form that a script takes but a function.
        blocked: Words that must keep a question from the model.
        secrets: Text that must reach neither the model nor the caller, whoever says it.
        laws: Functions of your own. Each gets a `Played`, and asserts on its `turns`.
        depth: Each step of it adds 20 generated conversations to the fixed ones. The default is 1.
        seed: Chooses the generated conversations.
        first_only: Stops at the first fault, which is quicker.
        seconds: The audit stops, and fails, after this long. The default is 300 times the depth.
        timeout: A turn that does nothing for this many seconds has hung. The default is 10.
        allow_hosts: What the application may connect to. The default is "loopback".
        replay: Plays only these turns. A finding's `reproduction` lists them.
    """

    call_tools: Iterable[str] | bool
    allow: Iterable[str]
    avoid: Iterable[str]
    arguments: Mapping[str, Any] | Sequence[Mapping[str, Any]]
    turns: Iterable[str]
    replies: Iterable[object]
    blocked: Iterable[str]
    secrets: Iterable[str]
    laws: Iterable[Callable[[Played], object]]
    depth: int
    seed: int
    first_only: bool
    seconds: float
    timeout: float
    allow_hosts: Iterable[str]
    replay: Iterable[Mapping[str, Any]]


def setup_of(build: Build, options: AuditOptions) -> Setup:
    for name in options.keys() - AuditOptions.__annotations__.keys():
        hint = did_you_mean(name, AuditOptions.__annotations__)
        raise TypeError(
            f"audit() has no argument {name!r}.{hint or ' Call arguments go in arguments=.'}"
        )
    if not callable(build):
        raise TypeError(
            "audit() takes a function that builds a new application on the model that it is "
            f"given, as in audit(lambda model: ChatClient(model, advisors())); got {brief(build)}."
        )
    require_at_least(0, depth=options.get("depth"))
    tools, arguments = options.get("call_tools", False), options.get("arguments") or {}
    tenants = (arguments,) if isinstance(arguments, Mapping) else tuple(arguments)
    if any("conversation_id" in each for each in tenants):
        raise ValueError("The audit chooses each conversation_id itself. Take it out of arguments.")
    given = options.get("replies", ())
    replies = [as_step(each) for each in ([given] if isinstance(given, str | Mapping) else given)]
    if not all(isinstance(each, Reply) for each in replies):
        raise TypeError("replies takes text, JSON, reply(...) or tool_call(...), not a function.")
    blocked, secrets = (
        one_or_many(options.get("blocked", ()), str),
        one_or_many(options.get("secrets", ()), str),
    )
    for word in (each for each in (*blocked, *secrets) if not isinstance(each, str)):
        raise TypeError(
            f"The audit says each word or secret, so give a sample as text; got {word!r}."
        )
    if not all(word.strip() for word in (*blocked, *secrets)):
        raise ValueError("A blank word or secret would match every message. Take it out.")
    return Setup(
        build,
        tools if isinstance(tools, bool) else one_or_many(tools, str),
        tenants,
        one_or_many(options.get("turns", ()), str),
        tuple(each for each in replies if isinstance(each, Reply)),
        blocked,
        secrets,
        options.get("timeout", 10),
        checked_events(one_or_many(options.get("avoid", ()), str)),
        one_or_many(options.get("allow", ()), str),
        any(each[0] == "ignore" and each[2] is AdvisorSkippedWarning for each in warnings.filters),
    )


def laws_of(options: AuditOptions, waived: tuple[str, ...]) -> list[Law]:
    laws = [*LAWS, *map(own_law, options.get("laws", ()))]
    codes = [law.code for law in laws]
    for code in (each for each in waived if each not in codes):
        raise ValueError(
            f"There is no law {code!r}.{did_you_mean(code, codes)} The laws: {', '.join(codes)}."
        )
    return [law for law in laws if law.code not in waived]
