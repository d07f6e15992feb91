"""Makes a law of a user's function."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from types import NoneType

from pytest_advisors.checks._own_function import says_no, worked_out
from pytest_advisors.checks.audit._law import Broken, Law
from pytest_advisors.checks.audit._played import Played, played
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.values._errors import WeakTestWarning
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True


def own_law(function: Callable[[Played], object]) -> Law:
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if not callable(function) or any(is_lazy(function) for is_lazy in lazy):
        raise _never_runs(function)
    name = getattr(function, "__name__", "own-law")
    returned: set[type] = set()
    reads_response = "response" in getattr(getattr(function, "__code__", None), "co_names", ())

    def check(play: Play) -> Iterator[Broken | None]:
        last = play.turns[-1]
        with warnings.catch_warnings(
            record=True, action="always", category=WeakTestWarning
        ) as weak:
            try:
                result = worked_out(function(played(play)))
                _require_it_ran(function, result)
                returned.add(bool if _holds_verdicts(result) else type(result))
                what = f"It returned {brief(result)}, which is false." if says_no(result) else None
            except AssertionError as error:
                what = str(error).partition("\n")[0] or "Its assertion failed."
        yield Broken(last, what, (function.__doc__ or f"See {name}.").strip()) if what else None
        doubts = [str(each.message) for each in weak]
        if not what:
            doubts += _vain_results(returned)
        if reads_response and any(each.ended_well and not each.response for each in play.turns):
            doubts.append("This application gives text, so `response` is None. Read `delivered`.")
        for doubt in doubts:
            yield Broken(last, f"In {name}:", doubt, may_be_meant=True)

    return Law(name.strip("_<>").replace("_", "-"), (check,))


def _require_it_ran(function: object, result: object) -> None:
    results = result if isinstance(result, list | tuple) else [result]
    coroutines = list(filter(inspect.iscoroutine, results))
    for coroutine in coroutines:
        coroutine.close()
    if coroutines or any(map(inspect.isasyncgen, results)):
        raise _never_runs(function)


def _never_runs(function: object) -> TypeError:
    return TypeError(
        "A law is a plain function that asserts. With `async` or `yield` it would never run; "
        f"got {brief(function)}."
    )


def _holds_verdicts(result: object) -> bool:
    return isinstance(result, list | tuple | set) and all(type(each) is bool for each in result)


def _vain_results(returned: set[type]) -> Iterator[str]:
    """A law that returns only these can never fail."""
    others = sorted(each.__name__ for each in returned - {bool, NoneType})
    if str in returned:
        yield "It returned text, which is a pass whatever it says. Use `assert`."
    elif others and NoneType in returned:
        yield f"It returned a {others[0]} or None, and both are a pass. Use `assert`."
