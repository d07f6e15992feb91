"""Turns advisors, whichever hooks they wrote, into the layers that the engine runs."""

import copy
import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, cast

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._attempt import Attempt
from pytest_advisors.engine._blocking import run_call_hook, run_stream_hook
from pytest_advisors.engine._chain import Chain, wrong_type
from pytest_advisors.engine._run import Advise
from pytest_advisors.engine._stepping import resolved
from pytest_advisors.values._errors import AdvisorSkippedWarning, InvalidAdvisor, did_you_mean
from pytest_advisors.values._foreign import foreign_advice
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True

HOOKS = ("before", "after", "advise", "advise_call", "advise_stream")
_LIKE_A_HOOK = re.compile(r"a?(before|after|wrap)_(model|tool|agent|run|call|request|response)")
_LIBRARY = re.compile(r"(langchain|pydantic|pydantic_ai)\.")


def checked_advisor(advisor: object) -> Advisor:
    if isinstance(advisor, type):
        raise InvalidAdvisor(
            f"{advisor.__name__} is a class. List an instance: {advisor.__name__}()."
        )
    if not isinstance(advisor, Advisor):
        raise InvalidAdvisor(
            f"{type(advisor).__name__} is not an advisor: {advisor!r}. "
            f"Subclass Advisor, CallAdvisor or StreamAdvisor.{foreign_advice(advisor)}"
        )
    if not isinstance(advisor.order, int | float):
        raise InvalidAdvisor(f"{advisor.name}.order must be a number; got {advisor.order!r}.")
    return advisor


def advise_of(advisor: Advisor) -> Advise:
    """The advisor's hooks as one coroutine function."""
    before, after, advise, on_call, on_stream = (getattr(advisor, hook, None) for hook in HOOKS)
    if advise and not inspect.iscoroutinefunction(advise):
        raise InvalidAdvisor(
            f"{advisor.name}.advise must be `async def`; it still runs in the sync modes. "
            "For blocking code, subclass CallAdvisor and write advise_call."
        )
    if blocking := on_call or on_stream:
        if advise:
            raise InvalidAdvisor(
                f"{advisor.name} has advise, so its {blocking.__name__} would never run. Keep one."
            )
        if inspect.iscoroutinefunction(on_call) or inspect.isasyncgenfunction(on_stream):
            raise InvalidAdvisor(
                f"{advisor.name}'s advise_call and advise_stream must be plain `def`. "
                "For async code, write `async def advise`."
            )
        advise = _by_mode(on_call, on_stream)
    if before or after:
        return _around(before, advise, after, holds=bool(after) and advisor.buffered)
    if not advise:
        hints = "".join(
            f" It has {name!r}.{hint}" for name, hint in near_misses(advisor, HOOKS, 0.6)
        )
        raise InvalidAdvisor(f"{advisor.name} has no hook ({', '.join(HOOKS)}).{hints}")
    return cast(Advise, advise)


def near_misses(layer: object, hooks: Collection[str], likeness: float) -> list[tuple[str, str]]:
    """The layer's methods that look like misspelled hooks, each with a suggestion."""
    hints = {
        name: did_you_mean(name, hooks, 0.4 if _LIKE_A_HOOK.match(name) else likeness)
        for name, method in inspect.getmembers(type(layer), inspect.isfunction)
        if name not in hooks and name[0] != "_" and not _LIBRARY.match(method.__module__)
    }
    return [(name, hint) for name, hint in hints.items() if hint]


def _around(
    before: Callable[[Request], Any] | None,
    advise: "Advise | None",
    after: Callable[[Response], Any] | None,
    holds: bool,
) -> Advise:
    async def around(request: Request, chain: Chain) -> Response:
        if before:
            request = before(request)
            if not isinstance(request, Request):
                request = await resolved(request)
                if not isinstance(request, Request):
                    raise wrong_type(f"{chain._span.name}.before returned", request, "a Request")
        if holds:
            chain._outward = Attempt()
        response = await (advise(request, chain) if advise else chain.next(request))
        if after:
            if holds:
                chain._span.held = chain._run.is_stream
            response = after(response)
            if not isinstance(response, Response):
                response = await resolved(response)
                if not isinstance(response, Response):
                    raise wrong_type(f"{chain._span.name}.after returned", response, "a Response")
        return response

    return around


def _by_mode(on_call: Any, on_stream: Any) -> Advise:
    def by_mode(request: Request, chain: Chain) -> Awaitable[Response]:
        if chain._run.is_stream and on_stream:
            return run_stream_hook(on_stream, request, chain)
        if not chain._run.is_stream and on_call:
            return run_call_hook(on_call, request, chain)
        missing = "advise_stream" if on_call else "advise_call"
        chain._span.skipped = f"it has no {missing}"
        chain._run.warn(
            AdvisorSkippedWarning,
            f"{chain._span.name} was skipped in {chain.mode}(): it has no {missing}. Add that "
            "hook, or write `async def advise`, which runs in all four modes.",
        )
        return chain.next(request)

    return by_mode


def unique_names(names: Iterable[str]) -> list[str]:
    """The second of one name is "Name#2"."""
    listed = list(names)
    unique: dict[str, None] = {}
    for name in listed:
        candidate, number = name, 1
        while candidate in unique or (number > 1 and candidate in listed):
            number += 1
            candidate = f"{name}#{number}"
        unique[candidate] = None
    return list(unique)


def renamed(advisor: Advisor, name: str) -> Advisor:
    """The advisor itself if it has that name, else a copy that has: others may share it."""
    if advisor.name != name:
        advisor = copy.copy(advisor)
        object.__setattr__(advisor, "name", name)
    return advisor
