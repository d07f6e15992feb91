"""Logs a step and its outcome."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias, TypeVar, cast

from pytest_advisors.values import _clock
from pytest_advisors.values._parts import arguments_text
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._transcript import transcript

__tracebackhide__ = True

T = TypeVar("T")
Report: TypeAlias = Callable[[Callable[[], str]], None]

LOGGER = logging.getLogger("pytest_advisors")


class Log:
    def __init__(self, logger: logging.Logger | None, level: int) -> None:
        self._logger = logger or LOGGER
        self._level = level

    @contextmanager
    def step(self, subject: str, given: Callable[[], str]) -> Iterator[Report]:
        """Logs what a step is given, then its error or the result that the body reports.

        Both are functions, so that nothing is formatted while the level is off.
        """
        started = _clock.timestamp()

        def milliseconds() -> float:
            return (_clock.timestamp() - started) * 1000

        def report(result: Callable[[], str]) -> None:
            if self._logger.isEnabledFor(self._level):
                self._logger.log(
                    self._level, "%s response (%.1f ms): %s", subject, milliseconds(), result()
                )

        if self._logger.isEnabledFor(self._level):
            self._logger.log(self._level, "%s request: %s", subject, given())
        try:
            yield report
        except Exception as error:
            level = max(self._level, logging.WARNING)
            self._logger.log(level, "%s failed (%.1f ms): %r", subject, milliseconds(), error)
            raise

    def call(
        self,
        subject: str,
        given: Callable[[], str],
        function: Callable[[], T],
        describe: Callable[[Any], str],
        convert: Callable[[Any], Any] = lambda result: result,
    ) -> T:
        """Logs a function that may be plain or async, and stays whichever it is."""

        def finished(result: Any) -> Any:
            result = convert(result)
            report(lambda: describe(result))
            return result

        async def awaited(step: ExitStack, result: Awaitable[Any]) -> Any:
            with step:
                return finished(await result)

        with ExitStack() as step:
            report = step.enter_context(self.step(subject, given))
            result = function()
            if inspect.isawaitable(result):
                return cast(T, awaited(step.pop_all(), result))
            return cast(T, finished(result))


def prompt_entry(prompt: Prompt) -> str:
    return "\n" + transcript(prompt).rstrip("\n")


def response_entry(response: Response) -> str:
    calls = [f"calls {call.name!r} with {arguments_text(call)!r}" for call in response.tool_calls]
    usage = [f"usage {response.usage}"] if response.usage else []
    return ", ".join([repr(response.text), *calls, *usage])
