"""Tells a mistake in a test's reply function, fake tool or route from a failure that it scripts."""

import dis
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import dropwhile
from pathlib import Path
from types import TracebackType
from typing import NoReturn

from pytest_advisors.tracing._evidence import report
from pytest_advisors.values._errors import ModelError, ToolError

__tracebackhide__ = True

_CALLERS = ("pytest_advisors.fakes._model", "pytest_advisors.fakes._tools", "respx.router")
_PLUMBING = ("pytest_advisors.", "respx.", "contextlib")
_RAISE = dis.opmap["RAISE_VARARGS"]


@contextmanager
def reporting_mistakes(kept: list[BaseException] | None = None) -> Iterator[None]:
    """Around the test's own function. Its mistakes are reported, added to `kept`, and raised."""
    try:
        yield
    except BaseException as error:
        if is_mistake(error):
            report(error)
            if kept is not None:
                kept.append(error)
        raise


def raise_scripted(
    error: BaseException | type[BaseException], kept: list[BaseException] | None = None
) -> NoReturn:
    """An AssertionError in a script says that the call must not happen, so it is reported."""
    kind = error if isinstance(error, type) else type(error)
    with reporting_mistakes(kept) if issubclass(kind, AssertionError) else nullcontext():
        raise error


def caught_text(error: BaseException) -> str:
    """Says that the error was raised and caught, and where if it is the test's own."""
    own = _own_steps(error)
    place = ""
    if own:
        code = own[-1].tb_frame.f_code
        place = f" in {code.co_name} ({Path(code.co_filename).name}:{own[-1].tb_lineno})"
    return f"{type(error).__name__} was raised{place}, and something caught it: {error}"


def is_mistake(error: BaseException) -> bool:
    if isinstance(error, AssertionError) or type(error).__name__ == "Failed":  # pytest.fail
        return True
    if not isinstance(error, Exception) or isinstance(error, ModelError | ToolError):
        return False
    if _module(_steps(error)[-1]) == "respx.router":
        # A route was given this very error, unless its list of answers ran out.
        return isinstance(error.__cause__, StopIteration)
    # A `raise` in the function's own file is meant.
    own = _own_steps(error)
    return not own or bool(own[-1].tb_next) or not raising_module(error)


def raising_module(error: BaseException) -> str | None:
    """The module whose `raise` the error came from. None if Python itself raised it."""
    last = _steps(error)[-1]
    return _module(last) if last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE else None


def _steps(error: BaseException) -> list[TracebackType]:
    steps, step = [], error.__traceback__
    while step:
        steps.append(step)
        step = step.tb_next
    return steps


def _own_steps(error: BaseException) -> list[TracebackType]:
    """The traceback's steps in the file of the function that a fake called."""
    in_a_fake = dropwhile(lambda each: _module(each) not in _CALLERS, _steps(error))
    called = list(dropwhile(lambda each: _module(each).startswith(_PLUMBING), in_a_fake))
    files = [each.tb_frame.f_code.co_filename for each in called]
    return [each for each, file in zip(called, files, strict=True) if file == files[0]]


def _module(step: TracebackType) -> str:
    return str(step.tb_frame.f_globals.get("__name__"))
