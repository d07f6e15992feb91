"""The chat model interface."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from pytest_advisors.values._chunks import Chunk, as_chunks
from pytest_advisors.values._foreign import foreign_advice
from pytest_advisors.values._requests import Prompt, Response

__tracebackhide__ = True


class ChatModel(ABC):
    """Write `call`; the other three modes default to it. Traces show the model's `name`."""

    name: str = "ChatModel"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls):
            cls.name = cls.__name__

    @abstractmethod
    def call(self, prompt: Prompt) -> Response:
        """Returns the reply to the `prompt`, or raises ModelError."""

    async def acall(self, prompt: Prompt) -> Response:
        """The async form of `call(prompt)`. The default runs that on a thread."""
        return await asyncio.to_thread(self.call, prompt)

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        """Yields the reply to the `prompt` in chunks. The default waits for all of `call`."""
        yield from as_chunks(checked_reply(self, self.call(prompt)))

    async def astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        """The async form of `stream(prompt)`. The default waits for all of `acall`."""
        response = checked_reply(self, await self.acall(prompt))
        for chunk in as_chunks(response):
            yield chunk


def is_or_holds(model: ChatModel, other: ChatModel) -> bool:
    """It runs on every call, so it does not search a model's lists and caches."""
    return model is other or any(each is other for each in getattr(model, "__dict__", {}).values())


def checked_model(model: object) -> ChatModel:
    if not isinstance(model, ChatModel):
        raise TypeError(
            f"The model must be a ChatModel, such as FakeChatModel(); got {model!r}. "
            "To use your own, subclass ChatModel and write call(prompt)." + foreign_advice(model)
        )
    return model


def checked_reply(model: ChatModel, response: object) -> Response:
    if not isinstance(response, Response):
        raise TypeError(
            f"{model.name} returned {type(response).__name__}. A model returns a Response, "
            "such as Response(message=Message.assistant(text))."
        )
    return response


@contextmanager
def closing(chunks: Iterator[Chunk]) -> Iterator[Iterator[Chunk]]:
    """Unlike contextlib's, it takes a model's stream that is a plain iterator too."""
    try:
        yield chunks
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


@asynccontextmanager
async def aclosing(chunks: AsyncIterator[Chunk]) -> AsyncIterator[AsyncIterator[Chunk]]:
    try:
        yield chunks
    finally:
        if hasattr(chunks, "aclose"):
            await chunks.aclose()
