from collections.abc import Callable, Iterable

from pytest_advisors.advisors._memory_base import MemoryAdvisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.memory._memory import ChatMemory, StoredMemory, Write
from pytest_advisors.memory._turns import is_empty_reply
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True


class MessageChatMemoryAdvisor(MemoryAdvisor):
    """Sends system messages, history, then the new messages, and stores each finished turn.

    Args:
        memory: Keeps the turns, and decides which are sent again.
        scope: Context keys, such as a tenant, that are part of a conversation's identity.
        redact: Rewrites text before it is stored.
        order: Its place in the chain. Lower is further out.
        name: What traces and checks call it.
    """

    def __init__(
        self,
        memory: ChatMemory,
        scope: Iterable[str] = (),
        *,
        redact: Callable[[str], str] | None = None,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(memory, ChatMemory):
            raise TypeError(
                f"Expected a ChatMemory, such as MessageWindowChatMemory(repository=...); "
                f"got {memory!r}."
            )
        super().__init__(scope, redact, order, name)
        self.memory = memory

    @property
    def _storage(self) -> object:
        return self.memory.repository if isinstance(self.memory, StoredMemory) else self.memory

    def _erase(self, key: str) -> object:
        return self.memory.clear(key)

    async def _recall(self, chain: Chain, key: str, request: Request) -> list[Message]:
        return [each for each in await chain.run(self.memory.get, key) if not is_empty_reply(each)]

    async def _answer(self, chain: Chain, request: Request, history: list[Message]) -> Response:
        new = request.prompt.messages
        system = [each for each in new if each.role == "system"]
        system += [each for each in history if each.role == "system" and each not in system]
        dialogue = [each for each in (*history, *new) if each.role != "system"]
        return await chain.next(request.with_messages(system + dialogue))

    async def _prepare(
        self, chain: Chain, key: str, request: Request, history: list[Message], turn: list[Message]
    ) -> Write:
        write = await self.memory._prepare(chain, key, turn)

        async def unless_deleted() -> None:
            # Another process may have forgotten the history that this answer was written from.
            if await chain.run(self.memory.get, key):
                await write()

        return unless_deleted if history and isinstance(self.memory, StoredMemory) else write
