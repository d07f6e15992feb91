"""What the applications share: a history, harmless tools and the shape of a pair."""

import threading
from functools import partial

SYSTEM = "You are the assistant of a bicycle shop. Answer briefly."
MAX_ROUNDS = 6


class NoAnswer(RuntimeError):
    """The turn ended without a whole answer."""


def pair(name, source, fault, build, **extras):
    """`build(model, mended)` makes either twin. `source` is a path on GitHub."""
    return {
        "name": name,
        "source": f"https://github.com/{source}",
        "fault": fault,
        "faulty": partial(build, mended=False),
        "sound": partial(build, mended=True),
        **extras,
    }


def require_text(text):
    if not text.strip():
        raise ValueError("The message is empty.")


class History:
    """Whole turns by conversation. A turn is a list of messages; `keep` counts turns."""

    def __init__(self, keep=None):
        self._keep = keep
        self._turns = {}
        self._lock = threading.Lock()

    def turns(self, conversation_id):
        with self._lock:
            return list(self._turns.get(conversation_id, ()))

    def messages(self, conversation_id):
        return [message for turn in self.turns(conversation_id) for message in turn]

    def add(self, conversation_id, turn):
        with self._lock:
            turns = [*self._turns.get(conversation_id, ()), turn]
            self._turns[conversation_id] = turns[-self._keep :] if self._keep else turns

    def replace(self, conversation_id, turns):
        with self._lock:
            self._turns[conversation_id] = turns


def order_status(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} is on its way."


def stock(part: str) -> str:
    """Says how many of a part the shop has."""
    return f"The shop has {len(part) + 2} of {part}."


def repair_slots(day: str = "today") -> str:
    """Lists the free repair slots of a day."""
    return f"Free slots for {day}: 10:00 and 15:30."


TOOLS = (order_status, stock, repair_slots)
