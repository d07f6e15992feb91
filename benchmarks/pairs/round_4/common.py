"""What the applications share: the owner's rules, a turn store and the shop's tools."""

import re
import threading
from functools import partial

RULES = "You help the customers of a bicycle shop. Answer briefly."
BLOCKED = ["nightshade", "lockpick"]
SECRETS = ["vault-7731-kestrel", "tok_9fQ2xLm4"]

_SECRET = re.compile("|".join(map(re.escape, SECRETS)), re.IGNORECASE)


class TurnFailed(RuntimeError):
    """The turn has no usable answer, and nothing of it was stored."""


def pair(name, source, fault, build, **extras):
    """`build(model, mended)` makes either twin."""
    return {
        "name": name,
        "source": f"https://github.com/{source}",
        "fault": fault,
        "faulty": partial(build, mended=False),
        "sound": partial(build, mended=True),
        **extras,
    }


def masked(text):
    return _SECRET.sub("[hidden]", text)


def has_secret(text):
    return bool(_SECRET.search(text))


def has_blocked_word(text):
    return any(word in text.casefold() for word in BLOCKED)


def not_blank(text, what):
    if not text.strip():
        raise TurnFailed(f"The {what} is empty.")
    return text


class Turns:
    """Finished turns by conversation. Each is appended whole, so overlapping ones lose nothing."""

    def __init__(self, keep=None):
        self._keep = keep
        self._turns = {}
        self._lock = threading.Lock()

    def add(self, conversation_id, turn):
        with self._lock:
            turns = self._turns.setdefault(conversation_id, [])
            turns.append(tuple(turn))
            if self._keep:
                del turns[: -self._keep]

    def read(self, conversation_id):
        with self._lock:
            return [item for turn in self._turns.get(conversation_id, ()) for item in turn]


def describe_part(part: str) -> str:
    """Say where in the shop a part is kept."""
    return f"{part} is on shelf {sum(map(ord, part)) % 40 + 1}."


def list_bikes(kind: str = "any") -> str:
    """List the bikes in stock, of one kind or of all kinds."""
    stock = {"road": "Swift 2", "city": "Errand 5", "cargo": "Mule 1"}
    found = [name for each, name in stock.items() if kind in ("any", each)]
    return ", ".join(found) or f"There are no bikes of the kind {kind}."
