"""Memories that send the newest turns that fit a budget."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

from pytest_advisors.engine._stepping import resolved
from pytest_advisors.memory._memory import StoredMemory, called, checked_id
from pytest_advisors.memory._repository import ChatMemoryRepository, has_own_cap
from pytest_advisors.memory._turns import fitting_turns, unfinished_turn, without_orphans
from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.values._conversation import (
    MediaCounter,
    TokenCounter,
    estimate_media_tokens,
    estimate_tokens,
    message_tokens,
)
from pytest_advisors.values._errors import require_at_least
from pytest_advisors.values._messages import Message, as_messages

__tracebackhide__ = True


class _Window(StoredMemory):
    def __init__(self, repository: ChatMemoryRepository | None, trim: bool | None) -> None:
        super().__init__(repository)
        self._trim = not has_own_cap(self.repository) if trim is None else trim

    @abstractmethod
    def _fitted(self, messages: Sequence[Message]) -> list[Message]: ...

    def add(self, conversation_id: str, messages: Iterable[Message] | Message) -> None:
        """Adds the `messages` to the conversation. A new system message replaces the old ones."""
        return self._result_of(self._add(checked_id(conversation_id), as_messages(messages)))

    async def _add(self, key: str, new: Sequence[Message]) -> None:
        def extended(stored: list[Message]) -> list[Message]:
            if any(each.role == "system" and each not in stored for each in new):
                stored = [each for each in stored if each.role != "system"]
            return self._kept([*stored, *new])

        if new and not self._fitted(new):
            LOGGER.warning("A turn of %r is larger than the window, so it is not recalled.", key)
        # Appending is cheaper than rewriting, and needs no turn-taking between writers.
        stored = await resolved(self.repository.load(key))
        if len(extended(stored)) == len(stored) + len(new):
            await called(self.repository.append, key, new)
        else:
            await called(self.repository.update, key, extended)

    def _kept(self, messages: list[Message]) -> list[Message]:
        if not self._trim:
            return messages
        shown, waiting = self._shown(messages), unfinished_turn(messages)
        if waiting and not any(each is waiting[0] for each in shown):
            # Too large, but its answer is still to come, and would join the turn before it.
            return shown + waiting
        return shown

    def _shown(self, stored: list[Message]) -> list[Message]:
        return list(without_orphans(self._fitted(stored)))


class MessageWindowChatMemory(_Window):
    """Sends the newest whole turns that fit in a number of messages.

    Args:
        max_messages: The size of the window. None sends the full history.
        repository: Where the messages are kept. The default is in this process.
        trim: Whether what falls out of the window is deleted. By default it is, unless the
            repository has a `max_messages` of its own.
    """

    def __init__(
        self,
        max_messages: int | None = 20,
        repository: ChatMemoryRepository | None = None,
        *,
        trim: bool | None = None,
    ) -> None:
        require_at_least(1, max_messages=max_messages)
        super().__init__(repository, trim)
        self.max_messages = max_messages

    def _fitted(self, messages: Sequence[Message]) -> list[Message]:
        return fitting_turns(messages, self.max_messages)


class TokenWindowChatMemory(_Window):
    """Sends the newest whole turns that fit in a number of tokens.

    Args:
        max_tokens: The size of the window.
        repository: Where the messages are kept. The default is in this process.
        counter: Gives the tokens of a text.
        media_counter: Gives the tokens of an attachment. The default is 1,000 for each.
        trim: Whether what falls out of the window is deleted. By default it is, unless the
            repository has a `max_messages` of its own.
    """

    def __init__(
        self,
        max_tokens: int,
        repository: ChatMemoryRepository | None = None,
        *,
        counter: TokenCounter = estimate_tokens,
        media_counter: MediaCounter = estimate_media_tokens,
        trim: bool | None = None,
    ) -> None:
        require_at_least(1, max_tokens=max_tokens)
        super().__init__(repository, trim)
        self.max_tokens = max_tokens
        self._counters = counter, media_counter

    def _fitted(self, messages: Sequence[Message]) -> list[Message]:
        return fitting_turns(
            messages, self.max_tokens, lambda message: message_tokens(message, *self._counters)
        )
