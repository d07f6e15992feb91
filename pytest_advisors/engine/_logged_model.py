"""A model that logs its calls."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, contextmanager

from pytest_advisors.engine._model import ChatModel, aclosing, checked_model, closing
from pytest_advisors.tracing._log import Log, Report, prompt_entry, response_entry
from pytest_advisors.values._chunks import Chunk, Joiner
from pytest_advisors.values._requests import Prompt, Response

__tracebackhide__ = True


class LoggedChatModel(ChatModel):
    """Logs the whole prompt and reply of every call to a model.

    Args:
        model: The model that answers.
        logger: Where the entries go, in place of the package's own logger.
        level: The level of the entries.
    """

    def __init__(
        self, model: ChatModel, *, logger: logging.Logger | None = None, level: int = logging.INFO
    ) -> None:
        self._model = checked_model(model)
        self._log = Log(logger, level)
        self.name = model.name

    def call(self, prompt: Prompt) -> Response:
        with self._step(prompt) as report:
            response = self._model.call(prompt)
            report(lambda: response_entry(response))
            return response

    async def acall(self, prompt: Prompt) -> Response:
        with self._step(prompt) as report:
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
        with self._step(prompt) as report:
            yield (joiner := Joiner())
            report(lambda: response_entry(joiner.response()))

    def _step(self, prompt: Prompt) -> AbstractContextManager[Report]:
        return self._log.step(f"Model {self.name}", lambda: prompt_entry(prompt))
