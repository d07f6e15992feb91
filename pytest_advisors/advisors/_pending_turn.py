"""A turn on its way from recall to storage. It is stored only if its run succeeds."""

import threading
from collections.abc import Hashable
from weakref import WeakSet

from pytest_advisors.memory._memory import Write
from pytest_advisors.tracing._span import enclosing_spans

__tracebackhide__ = True

# For the whole process: a service may build a client, and its advisors, for each request.
_in_flight: "WeakSet[PendingTurn]" = WeakSet()
_lock = threading.Lock()


class PendingTurn:
    """`conversation` stands for the store and the id in it. `erase` deletes that conversation."""

    write: Write | None = None
    forgotten = False

    def __init__(self, conversation: Hashable, erase: Write) -> None:
        self.conversation = conversation
        self._erase = erase
        self._outer_steps = list(enclosing_spans())
        with _lock:
            _in_flight.add(self)

    async def store(self) -> None:
        """Writes it, at most once."""
        write, self.write = self.write, None
        # An advisor may have recovered from an error further out, but this answer was lost in it.
        if write and not self.forgotten and not any(span.error for span in self._outer_steps):
            await write()
            if self.forgotten:
                await self._erase()  # The deletion may have overtaken the write.


def forget_turns_in_flight(conversation: Hashable) -> None:
    with _lock:
        for turn in _in_flight:
            if turn.conversation == conversation:
                turn.forgotten = True
