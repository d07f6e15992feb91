"""Memories that keep the newest turns that fit a budget."""

from abc import abstractmethod
from collections.abc import Iterable

from pytest_advisors.memory._memory import StoredMemory, checked_id
from pytest_advisors.memory._repository import ChatMemoryRepository
from pytest_advisors.memory._turns import newest_turns, without_orphans
from pytest_advisors.values._conversation import TokenCounter, count_tokens, estimate_tokens
from pytest_advisors.values._errors import require_at_least
from pytest_advisors.values._messages import Message, as_messages

__tracebackhide__ = True


class _Window(StoredMemory):
    @abstractmethod
    def _fitted(self, messages: list[Message]) -> list[Message]: ...

    def add(self, conversation_id: str, messages: Iterable[Message] | Message) -> None:
        key, new = checked_id(conversation_id), as_messages(messages)

        def extended(stored: list[Message]) -> list[Message]:
            if any(each.role == "system" and each not in stored for each in new):
                stored = [each for each in stored if each.role != "system"]
            return self._window([*stored, *new])

        # Appending is cheaper than rewriting, and needs no turn-taking between writers.
        stored = self.repository.load(key)
        if len(extended(stored)) == len(stored) + len(new):
            self.repository.append(key, new)
        else:
            self.repository.update(key, extended)

    def get(self, conversation_id: str) -> list[Message]:
        return self._window(self.repository.load(checked_id(conversation_id)))

    def _window(self, messages: list[Message]) -> list[Message]:
        return list(without_orphans(self._fitted(messages)))


class MessageWindowChatMemory(_Window):
    """Keeps up to `max_messages`, cut at a user message. None keeps the full history."""

    def __init__(
        self, max_messages: int | None = 20, repository: ChatMemoryRepository | None = None
    ) -> None:
        require_at_least(1, max_messages=max_messages)
        super().__init__(repository)
        self.max_messages = max_messages

    def _fitted(self, messages: list[Message]) -> list[Message]:
        return newest_turns(messages, self.max_messages)


class TokenWindowChatMemory(_Window):
    """Keeps up to `max_tokens`, cut at a user message. `counter` counts a text's tokens."""

    def __init__(
        self,
        max_tokens: int,
        repository: ChatMemoryRepository | None = None,
        *,
        counter: TokenCounter = estimate_tokens,
    ) -> None:
        require_at_least(1, max_tokens=max_tokens)
        super().__init__(repository)
        self.max_tokens = max_tokens
        self._counter = counter

    def _fitted(self, messages: list[Message]) -> list[Message]:
        return newest_turns(
            messages, self.max_tokens, lambda message: count_tokens([message], self._counter)
        )
