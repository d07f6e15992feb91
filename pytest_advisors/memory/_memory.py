"""The chat memory interface, and the base of memories that sit on a repository."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from pytest_advisors.engine._chain import Chain
from pytest_advisors.memory._repository import ChatMemoryRepository, InMemoryChatMemoryRepository
from pytest_advisors.values._errors import MissingConversationId
from pytest_advisors.values._messages import Message

__tracebackhide__ = True


class ChatMemory(ABC):
    """Decides how much of a conversation a model gets to see again."""

    @abstractmethod
    def add(self, conversation_id: str, messages: Iterable[Message]) -> None: ...

    @abstractmethod
    def get(self, conversation_id: str) -> list[Message]: ...

    @abstractmethod
    def clear(self, conversation_id: str) -> None: ...

    async def _add_during(self, chain: Chain, conversation_id: str, turn: list[Message]) -> None:
        """`add` inside a run, where a memory's own model calls are traced and counted."""
        await chain.run(self.add, conversation_id, turn)


class StoredMemory(ChatMemory):
    def __init__(self, repository: ChatMemoryRepository | None) -> None:
        self.repository = InMemoryChatMemoryRepository() if repository is None else repository

    def clear(self, conversation_id: str) -> None:
        self.repository.delete(checked_id(conversation_id))


def checked_id(conversation_id: object) -> str:
    if conversation_id is None or not str(conversation_id).strip():
        raise MissingConversationId(f"A conversation id cannot be blank; got {conversation_id!r}.")
    return str(conversation_id)
