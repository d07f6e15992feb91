"""Plays a conversation with a framework's agent in one way."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from pytest_advisors.checks._bridges import AgentTurn
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.engine._run import Mode

__tracebackhide__ = True


class AgentCaller:
    """`chat(agent)` keeps the history, and `way` is the function of its class that plays a turn."""

    def __init__(
        self, chat: Callable[[Any], object], way: Callable[..., Any], mode: Mode, loop: OwnLoop
    ) -> None:
        self.mode = mode
        self.delivered = ""
        self._new_chat, self._way, self._loop = chat, way, loop
        self._chat: Any = None

    @property
    def last_turn(self) -> AgentTurn:
        return self._chat.last_turn if self._chat else AgentTurn()

    def __call__(self, agent: Any, turn: Any, /, **arguments: Any) -> None:
        self.delivered, self._chat = "", self._chat or self._new_chat(agent)
        answer = self._way(self._chat, turn, "parity", **arguments)
        if self.mode == "astream":
            self._loop.run(self._drain(answer))
        elif self.mode == "stream":
            for piece in answer:
                self.delivered += piece
        else:
            self.delivered = self._loop.run(answer) if self.mode == "acall" else answer

    async def _drain(self, pieces: AsyncIterator[str]) -> None:
        async for piece in pieces:
            self.delivered += piece
