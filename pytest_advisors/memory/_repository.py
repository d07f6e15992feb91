"""Where conversations are kept."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import TypeAlias

from pytest_advisors.memory._turns import fitting_turns
from pytest_advisors.values import _clock
from pytest_advisors.values._errors import require_at_least
from pytest_advisors.values._messages import Message

__tracebackhide__ = True

Change: TypeAlias = Callable[[list[Message]], Sequence[Message]]


class ChatMemoryRepository(ABC):
    """Where conversations are kept. Its methods may be async.

    Test your own against `pytest_advisors.contracts.ChatMemoryRepositoryContract`.
    """

    @abstractmethod
    def load(self, conversation_id: str) -> list[Message]:
        """The messages of `conversation_id`, oldest first; none for an unknown id."""

    @abstractmethod
    def update(self, conversation_id: str, change: Change) -> None:
        """Replaces the messages of `conversation_id` with `change(messages)`, atomically. `change`
        may be called again.
        """

    @abstractmethod
    def conversation_ids(self) -> list[str]:
        """The ids of the conversations that have messages."""

    def append(self, conversation_id: str, messages: Sequence[Message]) -> None:
        """Adds all of the `messages` to `conversation_id`, or none. It loses nothing to another
        writer.
        """
        return self.update(conversation_id, lambda stored: [*stored, *messages])

    def delete(self, conversation_id: str) -> None:
        """Deletes the conversation `conversation_id`, if there is one."""
        return self.update(conversation_id, lambda stored: [])


class RetainingRepository(ChatMemoryRepository):
    """The retention that all of this package's repositories offer."""

    def __init__(
        self, *, max_messages: int | None = None, max_idle_days: int | None = None
    ) -> None:
        require_at_least(1, max_messages=max_messages, max_idle_days=max_idle_days)
        self._max_messages = max_messages
        self._max_idle_days = max_idle_days

    def append(self, conversation_id: str, messages: Sequence[Message]) -> None:
        if self._max_messages is not None:
            super().append(conversation_id, messages)
        elif messages:
            self._append(conversation_id, messages)

    def update(self, conversation_id: str, change: Change) -> None:
        self._update(conversation_id, lambda old: fitting_turns(change(old), self._max_messages))

    def purge(self) -> list[str]:
        """Deletes the conversations last written over `max_idle_days` ago; returns their ids."""
        if self._max_idle_days is None:
            raise ValueError(
                "purge needs a limit: build the repository with max_idle_days=30, say."
            )
        return sorted(self._purge(_clock.now() - timedelta(days=self._max_idle_days)))

    @abstractmethod
    def _append(self, conversation_id: str, messages: Sequence[Message]) -> None: ...

    @abstractmethod
    def _update(self, conversation_id: str, change: Change) -> None: ...

    @abstractmethod
    def _purge(self, cutoff: datetime) -> list[str]: ...


def has_own_cap(repository: ChatMemoryRepository) -> bool:
    return isinstance(repository, RetainingRepository) and repository._max_messages is not None


class InMemoryChatMemoryRepository(RetainingRepository):
    """Conversations in this process, safe to share between threads.

    Args:
        max_messages: The most that a conversation keeps, in whole turns.
        max_idle_days: How long after its last write `purge` deletes a conversation.
    """

    def __init__(
        self, *, max_messages: int | None = None, max_idle_days: int | None = None
    ) -> None:
        super().__init__(max_messages=max_messages, max_idle_days=max_idle_days)
        self._messages: dict[str, list[Message]] = {}
        self._written: dict[str, datetime] = {}
        self._lock = threading.RLock()

    def load(self, conversation_id: str) -> list[Message]:
        with self._lock:
            return list(self._messages.get(conversation_id, ()))

    def conversation_ids(self) -> list[str]:
        with self._lock:
            return sorted(self._messages)

    def _append(self, conversation_id: str, messages: Sequence[Message]) -> None:
        with self._lock:
            self._messages.setdefault(conversation_id, []).extend(messages)
            self._written[conversation_id] = _clock.now()

    def _update(self, conversation_id: str, change: Change) -> None:
        with self._lock:
            messages = change(self.load(conversation_id))
            self._messages.pop(conversation_id, None)
            self._written.pop(conversation_id, None)
            if messages:
                self._append(conversation_id, messages)

    def _purge(self, cutoff: datetime) -> list[str]:
        with self._lock:
            idle = [each for each, written in self._written.items() if written < cutoff]
            for conversation_id in idle:
                self.delete(conversation_id)
        return idle

    def _checkpoint(self) -> Callable[[], None]:
        messages = {each: self.load(each) for each in self._messages}
        written = dict(self._written)

        def restore() -> None:
            self._messages = {each: list(stored) for each, stored in messages.items()}
            self._written = dict(written)

        return restore
