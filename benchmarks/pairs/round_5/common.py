"""What the pairs share: a store of whole turns, masking, and harmless tools."""

import re
import threading
from functools import partial

SYSTEM = "You are the help desk of a bicycle shop."
NO_ANSWER = "(no answer)"
SUMMARISE = "Summarise this conversation. Keep every fact."
SECRET = "vault-7391-quartz"
MAX_ROUNDS = 6


class TurnFailed(RuntimeError):
    """The model gave no complete answer."""


class History:
    """Finished turns by conversation. A turn is a list of messages, added at once."""

    def __init__(self):
        self._turns = {}
        self._summaries = {}
        self._lock = threading.Lock()

    def turns(self, key):
        with self._lock:
            return list(self._turns.get(key, ()))

    def messages(self, key, last=None):
        turns = self.turns(key)
        return flat(turns[-last:] if last else turns)

    def add(self, key, turn):
        with self._lock:
            self._turns.setdefault(key, []).append(list(turn))

    def replace(self, key, turns):
        with self._lock:
            self._turns[key] = list(turns)

    def summary(self, key):
        """How many turns the summary covers, and its text."""
        with self._lock:
            return self._summaries.get(key, (0, ""))

    def summarise(self, key, covered, text):
        with self._lock:
            if text.strip() and covered > self._summaries.get(key, (0, ""))[0]:
                self._summaries[key] = covered, text


def flat(turns):
    return [message for turn in turns for message in turn]


def storable(text):
    """Providers reject a blank message in the history."""
    return text if text.strip() else NO_ANSWER


def mask(text):
    return re.sub(re.escape(SECRET), "[hidden]", text, flags=re.IGNORECASE)


def stock(item: str) -> str:
    """Tells how many of an item the shop has."""
    return f"{len(item) + 2} of {item} in stock."


def pair(name, source, fault, build, **extra):
    return {
        "name": name,
        "source": f"https://github.com/{source}",
        "fault": fault,
        "faulty": partial(build, faulty=True),
        "sound": partial(build, faulty=False),
        **extra,
    }
