"""What the three memory advisors share: which conversation it is, and when a turn is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, ClassVar
from urllib.parse import quote
from weakref import WeakValueDictionary

from pytest_advisors.advisors._pending_turn import PendingTurn, forget_turns_in_flight
from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.memory._memory import Write
from pytest_advisors.memory._redaction import redacted
from pytest_advisors.memory._turns import is_empty_reply
from pytest_advisors.values._errors import MissingConversationId
from pytest_advisors.values._messages import Message
from pytest_advisors.values._output import is_readable
from pytest_advisors.values._requests import CONVERSATION_ID, Request, Response
from pytest_advisors.values._value import one_or_many

__tracebackhide__ = True


class MemoryAdvisor(Advisor, ABC):
    role = "memory"
    _last_turn_of_run: ClassVar[WeakValueDictionary[object, PendingTurn]] = WeakValueDictionary()

    def __init__(
        self,
        scope: Iterable[str],
        redact: Callable[[str], str] | None,
        order: int | None,
        name: str | None,
    ) -> None:
        super().__init__(order=order, name=name)
        self._scope = one_or_many(scope, str)
        self._redact = redact
        self.requires = (*self._scope, CONVERSATION_ID)

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Adds the history to the `request` and runs the `chain`. The turn is stored once the whole
        run succeeds.
        """
        key, run = self._key(request.context), (id(self), id(chain.original))
        if earlier := self._last_turn_of_run.pop(run, None):
            # An advisor further out is asking again, and may build on the last answer.
            await earlier.store()
        pending = PendingTurn((id(self._storage), key), partial(chain.run, self._erase, key))
        history = await self._recall(chain, key, request)
        response = await self._answer(chain, request, history)
        if response.tool_calls or is_empty_reply(response.message) or pending.forgotten:
            return response
        turn = [each for each in request.prompt.messages if each.role != "system"]
        turn.append(response.message)
        if self._redact:
            turn = redacted(turn, self._redact)
        pending.write = await self._prepare(chain, key, request, history, turn)
        chain.on_success(lambda _: pending.store())
        if is_readable(response, chain.output):
            self._last_turn_of_run[run] = pending
        return response

    def forget(self, context: Mapping[str, Any]) -> Any:
        """Deletes the conversation that the `context` names. `ChatClient.forget` calls this.

        Turns of it that this process is still answering will not be stored. With an async store,
        the result must be awaited.
        """
        key = self._key(context)
        forget_turns_in_flight((id(self._storage), key))
        return self._erase(key)

    @property
    @abstractmethod
    def _storage(self) -> object:
        """What holds the conversations. Other advisors may share it."""

    @abstractmethod
    def _erase(self, key: str) -> object: ...

    @abstractmethod
    async def _recall(self, chain: Chain, key: str, request: Request) -> list[Message]: ...

    @abstractmethod
    async def _answer(self, chain: Chain, request: Request, history: list[Message]) -> Response: ...

    @abstractmethod
    async def _prepare(
        self, chain: Chain, key: str, request: Request, history: list[Message], turn: list[Message]
    ) -> Write: ...

    def _key(self, context: Mapping[str, Any], last: str = CONVERSATION_ID) -> str:
        """The id that is stored: "c1" or, with a scope, "acme/c1", each part URL-quoted."""
        parts = []
        for name in (*self._scope, last):
            value = context.get(name)
            if value is None or not str(value).strip():
                fix = f"{name}=..." if name == CONVERSATION_ID else f"context={{{name!r}: ...}}"
                raise MissingConversationId(
                    f"{self.name} needs context key {name!r} to keep conversations apart, and it "
                    f"is missing or blank. Pass {fix}, or set it in an advisor further out."
                )
            parts.append(str(value))
        return "/".join(quote(part, safe="") for part in parts) if self._scope else parts[0]
