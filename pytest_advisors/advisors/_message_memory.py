from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pytest_advisors.advisors._memory_base import MemoryAdvisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.memory._memory import ChatMemory
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Request

__tracebackhide__ = True


class MessageChatMemoryAdvisor(MemoryAdvisor):
    """Sends system messages, history, then the new messages, and stores each finished turn.

    `scope` names context keys, such as a tenant, that are part of a conversation's identity.
    `redact` rewrites text before it is stored.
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

    def forget(self, context: Mapping[str, Any]) -> None:
        self.memory.clear(self._key(context))

    async def _recall(self, chain: Chain, key: str, request: Request) -> Request:
        return self._with_history(request, await chain.run(self.memory.get, key))

    def _with_history(self, request: Request, history: list[Message]) -> Request:
        new = request.prompt.messages
        system = [each for each in new if each.role == "system"]
        system += [each for each in history if each.role == "system" and each not in system]
        dialogue = [each for each in (*history, *new) if each.role != "system"]
        return request.with_messages(system + dialogue)

    async def _store(self, chain: Chain, key: str, request: Request, turn: list[Message]) -> None:
        await self.memory._add_during(chain, key, turn)
