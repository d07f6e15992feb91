"""Finds faults in a chain from what its advisors declare, without running it."""

import inspect
import re
from collections.abc import Iterable, Iterator
from itertools import combinations
from types import CodeType
from typing import Any, TypeAlias, get_args

from pytest_advisors.advisors._order import arranged, listed
from pytest_advisors.advisors._token_usage import TokenUsageAdvisor
from pytest_advisors.checks._bridges import bridge_of, layers_in
from pytest_advisors.checks._dropped_result import warn_if_dropped
from pytest_advisors.checks._finding import Finding
from pytest_advisors.engine._advisor import Advisor, AdvisorRole, Wrapper, unwrapped
from pytest_advisors.engine._hooks import HOOKS, advise_of, near_misses, unique_names
from pytest_advisors.values._errors import InvalidAdvisor, did_you_mean
from pytest_advisors.values._requests import CONVERSATION_ID, USER_ID
from pytest_advisors.values._vain_comparisons import CheckedList
from pytest_advisors.values._value import one_or_many
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True

Named: TypeAlias = list[tuple[str, Advisor]]

# What follows when the first role stands inside the second. A validator retries as a judge does.
_MISPLACED = {
    ("observer", "memory"): "it sees the prompt with history added, not as the caller sent it",
    ("observer", "retrieval"): "it sees the prompt with documents added, not as the caller sent it",
    ("observer", "tools"): "it sees each model round as a request of its own",
    ("observer", "judge"): "it sees each draft as a request of its own, and no side calls",
    ("guard", "memory"): "a refused message is stored, and goes to the model with the next turn",
    ("guard", "retrieval"): "a message is sent to the search before it is refused",
    ("guard", "tools"): "it runs again for each model round, and never sees a direct tool result",
    (
        "guard",
        "judge",
    ): "its refusal is checked like an answer, so a judge is sent the refused text",
    ("memory", "retrieval"): "the documents are stored as history, and sent again with every turn",
    ("memory", "tools"): "tool traffic fills the history, and a turn with a direct result is lost",
    ("memory", "judge"): "rejected drafts and their feedback are stored as history",
    ("retrieval", "tools"): "the same search runs again for each model round",
    ("retrieval", "judge"): "a retry searches for the feedback as well as the question",
    ("tools", "judge"): "a retry runs the tools, and their side effects, again",
    ("memory", "retry"): "a retry reads the history again, and a tool loop has no safe place",
    ("retrieval", "retry"): "a retry searches again, and a tool loop has no safe place",
    ("tools", "retry"): "an error after a tool has run either runs it again or is not retried",
    ("memory", "approval"): "the tool loop must be outside both, so tool traffic fills the history",
    ("retrieval", "approval"): "the tool loop must be outside both, so each round searches again",
    ("tools", "approval"): "the tools have run before any call gets out to be approved",
}
_DECLARATIONS = {
    "roles": "role",
    **dict.fromkeys(("require", "required", "requirements"), "requires"),
    **dict.fromkeys(("provide", "provided"), "provides"),
}
_RETRIES = re.compile("retry|retries|fallback", re.IGNORECASE)
_APPROVES = re.compile("approv|confirm|consent|permi[st]|authori[sz]|human", re.IGNORECASE)


def lint_chain(advisors: Iterable[Any] | Any, *, context: Iterable[str] = ()) -> list[Finding]:
    """Lints advisors, LangChain middleware or pydantic-ai capabilities.

    In place of the list, it takes a pydantic-ai Agent, or a LangChain agent that was built with
    `traced(build)`.

    `context` names the keys that the caller passes, besides "conversation_id"; for LangChain,
    those in the agent's own state schema.

    Returns the findings about the `advisors`.
    """
    if not (findings := CheckedList(_findings(advisors, set(one_or_many(context, str))))):
        return []
    warn_if_dropped("lint_chain", findings, "assert lint_chain(...) == []")
    return findings


def _findings(advisors: Any, given: set[str]) -> Iterable[Finding]:
    if bridge := bridge_of(advisors):
        chains = bridge.assemblies_of(advisors)
        found = (each for one, keys in chains for each in _findings(one, given | keys))
        return dict.fromkeys(found)
    layers = layers_in(advisors, "lint_chain takes")
    if not layers and isinstance(advisors, Iterator):
        warn_the_checks_caller(
            "lint_chain got an iterator with nothing in it, so it checked nothing. If a client has "
            "used it up, make it a list first."
        )
    if layers and (bridge := bridge_of(layers[0])):
        names = unique_names(map(bridge.name_of, layers))
        return bridge.lint(list(zip(names, layers, strict=True)), given)
    chain = arranged(layers)
    _warn_of_usage_without_a_user(chain, given)
    return [
        *_overriding_orders(listed(layers)),
        *_misplaced(chain),
        *_undeclared_roles(chain),
        *_missing_context(chain, given),
        *(finding for name, advisor in chain for finding in _faults_of(name, advisor)),
    ]


def misspelled_hooks(name: str, layer: object, hooks: Iterable[str]) -> Iterator[Finding]:
    for method, hint in near_misses(layer, list(hooks), likeness=0.8):
        yield Finding(
            "misspelled-hook",
            (name,),
            f"{name}.{method} is no hook, so it never runs.",
            hint.strip(),
        )


def _overriding_orders(as_listed: Named) -> Iterator[Finding]:
    for index, (name, advisor) in enumerate(as_listed):
        passed = [(other, each) for other, each in as_listed[index:] if each.order < advisor.order]
        for other, outer in passed[:1]:
            yield Finding(
                "order-overrides-position",
                (name, other),
                f"{name} (order={advisor.order}) is listed before {other} (order={outer.order}) "
                "but runs inside it: the lower number is further out, and the highest, Spring's "
                "LOWEST_PRECEDENCE, is next to the model.",
                "Drop the numbers, so that the list runs as written.",
            )


def _misplaced(chain: Named) -> Iterator[Finding]:
    outermost: dict[type, str] = {}
    for name, advisor in chain:
        outermost.setdefault(type(unwrapped(advisor)), name)
    for (outer_name, outer), (name, inner) in combinations(chain, 2):
        roles = str(inner.role), "judge" if outer.role == "validator" else str(outer.role)
        # A second logger, or a conditional search in the tool loop, is there by intent.
        twin = inner.role == "observer" and outermost[type(unwrapped(inner))] != name
        conditional = roles == ("retrieval", "tools") and isinstance(inner, Wrapper)
        if roles in _MISPLACED and not twin and not conditional:
            yield Finding(
                f"{inner.role}-inside-{outer.role}",
                (name, outer_name),
                f"{name} is inside {outer_name}: {_MISPLACED[roles]}.",
                f"List {name} before {outer_name}.",
            )


def _undeclared_roles(chain: Named) -> Iterator[Finding]:
    """Advisors with no role that are plainly at odds with a tool loop inside them."""
    for index, (name, advisor) in enumerate(chain):
        if advisor.role:
            continue
        inside = [other for other, each in chain[index:] if each.role == "tools"]
        is_automatic = not any(each.role == "tools" for _, each in chain)
        if _APPROVES.search(name) and _reads(advisor, "tool_calls") and (inside or is_automatic):
            role = "approval"
        elif _RETRIES.search(name) and _reads(advisor, "next", "next_call") and inside:
            role = "retry"
        else:
            continue
        loop = inside[0] if inside else "The loop that tools= adds"
        yield Finding(
            f"tools-inside-{role}",
            (*inside[:1], name),
            f"{loop} is inside {name}: {_MISPLACED['tools', role]}.",
            f'Give {name} role = "{role}", and list it after any ToolCallingAdvisor.',
        )


def _reads(advisor: Advisor, *attributes: str) -> bool:
    return not names_in(type(unwrapped(advisor))).isdisjoint(attributes)


def names_in(*kinds: type) -> set[str]:
    """The attributes and globals that the methods of these classes use."""
    methods = [each for kind in kinds for _, each in inspect.getmembers(kind, inspect.isfunction)]
    written = filter(inspect.isfunction, map(inspect.unwrap, methods))
    code = [each.__code__ for each in (*methods, *written)]
    for each in code:  # The list grows by the functions that are defined inside others.
        code += [inner for inner in each.co_consts if isinstance(inner, CodeType)]
    return {name for each in code for name in each.co_names}


def _warn_of_usage_without_a_user(chain: Named, given: set[str]) -> None:
    """It is no finding, since a counter may be meant to keep one total."""
    counters = [
        n for n, (_, each) in enumerate(chain) if isinstance(unwrapped(each), TokenUsageAdvisor)
    ]
    logins = [n for n, (_, each) in enumerate(chain) if USER_ID in one_or_many(each.provides, str)]
    if counters and logins and counters[-1] < logins[0] and USER_ID not in given:
        counter, login = chain[counters[-1]][0], chain[logins[0]][0]
        warn_the_checks_caller(
            f"{counter} counts by {USER_ID!r}, which comes later, so every user is anonymous. "
            f"List {login} before {counter}."
        )


def _missing_context(chain: Named, provided: set[str]) -> Iterator[Finding]:
    for index, (name, advisor) in enumerate(chain):
        for key in one_or_many(advisor.requires, str):
            late = [
                other
                for other, each in chain[index + 1 :]
                if key in one_or_many(each.provides, str)
            ]
            if key not in provided and (late or key != CONVERSATION_ID):
                yield Finding(
                    "missing-context",
                    (name, *late[:1]),
                    f"{name} requires context key {key!r}, and no advisor outside it provides it.",
                    f"List {late[0]} before {name}."
                    if late
                    else f"Add one or, if the caller passes it, use lint_chain(context=[{key!r}]).",
                )
        provided.update(one_or_many(advisor.provides, str))


def _faults_of(name: str, advisor: Advisor) -> Iterator[Finding]:
    advisor = unwrapped(advisor)
    try:
        advise_of(advisor)
    except InvalidAdvisor as error:
        yield Finding("invalid-advisor", (name,), "No client can be built.", str(error))
        return
    written = {hook for hook in HOOKS if hasattr(advisor, hook)}
    halves = written & {"advise", "advise_call", "advise_stream"}
    if halves in ({"advise_call"}, {"advise_stream"}):
        missing = "stream" if "advise_call" in halves else "call"
        yield Finding(
            f"missing-{missing}-half",
            (name,),
            f"{name} has no advise_{missing}, so {missing}() and a{missing}() skip it.",
            "Add that hook, or write `async def advise`, which runs in all four modes.",
        )
    if advisor.role not in (None, *get_args(AdvisorRole)):
        yield Finding(
            "unknown-role",
            (name,),
            f"{name} has the unknown role {advisor.role!r}, so its place is not checked.",
            did_you_mean(str(advisor.role), get_args(AdvisorRole)).strip()
            or f"Use one of: {', '.join(get_args(AdvisorRole))}.",
        )
    yield from misspelled_hooks(name, advisor, HOOKS)
    _warn_of_misspelled_declarations(name, advisor)


def _warn_of_misspelled_declarations(name: str, advisor: Advisor) -> None:
    """It is no finding, since other code may read the attribute."""
    for typed, meant in _DECLARATIONS.items():
        value = getattr(type(advisor), typed, None)
        words = one_or_many(value, str) if isinstance(value, str | list | tuple | set) else ()
        fits = meant != "role" or all(word in get_args(AdvisorRole) for word in words)
        if words and fits and not getattr(advisor, meant) and not _reads(advisor, typed):
            warn_the_checks_caller(f"Lint does not read {name}.{typed}. Did you mean {meant!r}?")
