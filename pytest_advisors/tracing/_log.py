"""Logs a step and its outcome, and the wrapper that does so for a model."""

import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pytest_advisors.engine._model import ChatModel, aclosing, checked_model, closing
from pytest_advisors.values import _clock
from pytest_advisors.values._chunks import Chunk, Joiner
from pytest_advisors.values._messages import arguments_text
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._transcript import transcript

__tracebackhide__ = True

LOGGER = logging.getLogger("pytest_advisors")


class Log:
    def __init__(self, logger: logging.Logger | None, level: int) -> None:
        self._logger = logger or LOGGER
        self._level = level

    @contextmanager
    def step(
        self, subject: str, given: Callable[[], str]
    ) -> Iterator[Callable[[Callable[[], str]], None]]:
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
        function: Callable[[], Any],
        describe: Callable[[Any], str],
        convert: Callable[[Any], Any] = lambda result: result,
    ) -> Any:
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
                return awaited(step.pop_all(), result)
            return finished(result)


def prompt_entry(prompt: Prompt) -> str:
    return "\n" + transcript(prompt).rstrip("\n")


def response_entry(response: Response) -> str:
    calls = [f"calls {call.name!r} with {arguments_text(call)!r}" for call in response.tool_calls]
    usage = [f"usage {response.usage}"] if response.usage else []
    return ", ".join([repr(response.text), *calls, *usage])


class LoggedChatModel(ChatModel):
    """Logs the whole prompt and reply of every call to a model."""

    def __init__(
        self, model: ChatModel, *, logger: logging.Logger | None = None, level: int = logging.INFO
    ) -> None:
        self._model = checked_model(model)
        self._log = Log(logger, level)
        self.name = model.name

    def call(self, prompt: Prompt) -> Response:
        with self._log.step(f"Model {self.name}", lambda: prompt_entry(prompt)) as report:
            response = self._model.call(prompt)
            report(lambda: response_entry(response))
            return response

    async def acall(self, prompt: Prompt) -> Response:
        with self._log.step(f"Model {self.name}", lambda: prompt_entry(prompt)) as report:
            response = await self._model.acall(prompt)
            report(lambda: response_entry(response))
            return response

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        with self._joining(prompt) as joiner, closing(self._model.stream(prompt)) as chunks:
            for chunk in chunks:
                joiner.add(chunk)
                yield chunk

    async def astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        with self._joining(prompt) as joiner:
            async with aclosing(self._model.astream(prompt)) as chunks:
                async for chunk in chunks:
                    joiner.add(chunk)
                    yield chunk

    @contextmanager
    def _joining(self, prompt: Prompt) -> Iterator[Joiner]:
        with self._log.step(f"Model {self.name}", lambda: prompt_entry(prompt)) as report:
            yield (joiner := Joiner())
            report(lambda: response_entry(joiner.response()))
