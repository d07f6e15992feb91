"""What the three memory advisors share: which conversation it is, and when a turn is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.memory._redaction import redacted
from pytest_advisors.values._errors import MissingConversationId
from pytest_advisors.values._messages import Message
from pytest_advisors.values._output import is_readable
from pytest_advisors.values._requests import CONVERSATION_ID, Request, Response
from pytest_advisors.values._value import one_or_many

__tracebackhide__ = True


class MemoryAdvisor(Advisor, ABC):
    role = "memory"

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
        key = self._key(request.context)
        response = await chain.next(await self._recall(chain, key, request))
        if not response.tool_calls:
            turn = [each for each in request.prompt.messages if each.role != "system"]
            turn.append(response.message)
            if self._redact:
                turn = [redacted(each, self._redact) for each in turn]
            store = partial(self._store, chain, key, request, turn)
            if is_readable(response, chain.output):
                await store()
            else:
                # The run is about to fail, unless an advisor further out mends the reply.
                chain.on_success(lambda _: store())
        return response

    @abstractmethod
    def forget(self, context: Mapping[str, Any]) -> None:
        """Deletes the conversation that the context names. `ChatClient.forget` calls this."""

    @abstractmethod
    async def _recall(self, chain: Chain, key: str, request: Request) -> Request: ...

    @abstractmethod
    async def _store(
        self, chain: Chain, key: str, request: Request, turn: list[Message]
    ) -> None: ...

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
