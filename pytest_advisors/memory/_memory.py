"""The chat memory interface, and the base of memories that sit on a repository."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, TypeAlias, TypeVar, cast

from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._stepping import finish, resolved
from pytest_advisors.memory._repository import ChatMemoryRepository, InMemoryChatMemoryRepository
from pytest_advisors.values._errors import MissingConversationId
from pytest_advisors.values._messages import Message

__tracebackhide__ = True

T = TypeVar("T")
Write: TypeAlias = Callable[[], Awaitable[object]]


class ChatMemory(ABC):
    """Decides how much of a conversation a model gets to see again. Its methods may be async."""

    @abstractmethod
    def add(self, conversation_id: str, messages: Iterable[Message]) -> None:
        """Adds the `messages` to the end of the conversation `conversation_id`."""

    @abstractmethod
    def get(self, conversation_id: str) -> list[Message]:
        """The messages of `conversation_id` that the model is to see, oldest first."""

    @abstractmethod
    def clear(self, conversation_id: str) -> None:
        """Deletes the conversation `conversation_id`."""

    async def _prepare(self, chain: Chain, conversation_id: str, turn: list[Message]) -> Write:
        """The `add` of this turn, to run later. Model calls for it are made, and counted, now."""
        return partial(chain.run, self.add, conversation_id, turn)


class StoredMemory(ChatMemory):
    """On an async repository, its methods return something to await."""

    def __init__(self, repository: ChatMemoryRepository | None) -> None:
        self.repository = InMemoryChatMemoryRepository() if repository is None else repository

    def get(self, conversation_id: str) -> list[Message]:
        """The messages of `conversation_id` that the model is to see, oldest first."""
        return self._result_of(self._get(checked_id(conversation_id)))

    def clear(self, conversation_id: str) -> None:
        """Deletes the conversation `conversation_id`."""
        return self._result_of(self._clear(checked_id(conversation_id)))

    @abstractmethod
    def _shown(self, stored: list[Message]) -> list[Message]: ...

    async def _get(self, key: str) -> list[Message]:
        return self._shown(await resolved(self.repository.load(key)))

    async def _clear(self, key: str) -> None:
        await called(self.repository.delete, key)

    @property
    def _is_async(self) -> bool:
        methods = ("load", "update", "append", "delete")
        return any(iscoroutinefunction(getattr(self.repository, name, None)) for name in methods)

    def _result_of(self, steps: Coroutine[Any, Any, T]) -> T:
        return cast(T, steps) if self._is_async else finish(steps)


async def called(method: Callable[..., object], *arguments: object) -> None:
    await resolved(method(*arguments))


def checked_id(conversation_id: object) -> str:
    if conversation_id is None or not str(conversation_id).strip():
        raise MissingConversationId(f"A conversation id cannot be blank; got {conversation_id!r}.")
    return str(conversation_id)
