"""Makes a law of a user's function."""

import inspect
import re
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
        raise TypeError(
            "A law is a plain function that asserts. With `async` or `yield` it would never run; "
            f"got {brief(function)}."
        )
    name = getattr(function, "__name__", "own-law")
    returned: set[type] = set()

    def check(play: Play) -> Iterator[Broken | None]:
        try:
            with warnings.catch_warnings(
                record=True, action="always", category=WeakTestWarning
            ) as weak:
                result = worked_out(function(played(play)))
            returned.add(type(result))
            what = f"It returned {brief(result)}." if says_no(result) else None
        except AssertionError as error:
            what = str(error).partition("\n")[0] or "Its assertion failed."
        fix = (function.__doc__ or f"See {name}.").strip()
        yield Broken(play.turns[-1], what, fix) if what else None
        for warning in weak:
            yield Broken(play.turns[-1], f"In {name}:", str(warning.message), may_be_meant=True)
        if not what and (str in returned or {re.Match, NoneType} <= returned):
            gave = "text, which is a pass whatever it says"
            gave = gave if str in returned else "None for no match, which is a pass"
            yield Broken(
                play.turns[-1],
                f"It returned {gave}.",
                f"Use `assert` in {name}.",
                may_be_meant=True,
            )

    return Law(name.strip("_<>").replace("_", "-"), (check,), covers_branches=True)
