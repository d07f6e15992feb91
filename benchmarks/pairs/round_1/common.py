"""What the applications share: a history store, a shop's tools, and the shape of a pair."""

import itertools
import threading

from pydantic import ValidationError, validate_call

SPRING = "https://github.com/spring-projects/spring-ai"
LANGCHAIN4J = "https://github.com/langchain4j/langchain4j"
KERNEL = "https://github.com/microsoft/semantic-kernel"
VERCEL = "https://github.com/vercel/ai"
LIBRECHAT = "https://github.com/danny-avila/LibreChat"

SYSTEM = "You are the assistant of a bicycle shop. Answer briefly and do not invent prices."
MAX_ROUNDS = 8
PARAGRAPH = "\n\n"


class NoAnswer(RuntimeError):
    """The model gave no whole answer, so the turn did not happen."""


def pair(name, source, fault, faulty, sound, **extras):
    return dict(name=name, source=source, fault=fault, faulty=faulty, sound=sound, **extras)


def require_text(text):
    if not text.strip():
        raise ValueError("The message is blank.")


class History:
    """Turns that each point to the one before, and each conversation's newest turn."""

    def __init__(self):
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._turns = {}
        self._heads = {}

    def add(self, conversation_id, messages):
        with self._lock:
            turn_id = next(self._ids)
            self._turns[turn_id] = self._heads.get(conversation_id), list(messages)
            self._heads[conversation_id] = turn_id
            return turn_id

    def advance(self, conversation_id):
        """Gives the conversation a new head without saving a turn under it."""
        with self._lock:
            self._heads[conversation_id] = next(self._ids)

    def erase(self, turn_id):
        with self._lock:
            self._turns[turn_id] = self._turns[turn_id][0], []

    def newest(self, conversation_id, count):
        """Up to `count` turns, oldest first."""
        turns = []
        with self._lock:
            turn_id = self._heads.get(conversation_id)
            while turn_id in self._turns and len(turns) < count:
                turn_id, messages = self._turns[turn_id]
                if messages:
                    turns.append(messages)
        return turns[::-1]

    def messages(self, conversation_id, count):
        return flat(self.newest(conversation_id, count))


def flat(turns):
    return [message for turn in turns for message in turn]


def stock(part: str) -> str:
    """Says how many of a bicycle part are in stock."""
    count = {"chain": 14, "saddle": 3, "tyre": 22}.get(part.strip().lower(), 0)
    return f"{count} in stock."


def repair_status(ticket: str) -> str:
    """Says how far the repair with this ticket has come."""
    return {"R-1": "Ready to collect.", "R-2": "Waiting for a part."}.get(ticket, "No such ticket.")


def opening_hours() -> str:
    """Says when the shop is open."""
    return "Tuesday to Saturday, 9:00 to 18:00."


def schema_of(function):
    names = [name for name in function.__annotations__ if name != "return"]
    properties = {name: {"type": "string"} for name in names}
    return {"type": "object", "properties": properties, "required": names}


def run_tool(tools, name, arguments):
    """The result for the model, and whether it is an error."""
    function = next((each for each in tools if each.__name__ == name), None)
    if function is None:
        return "Error: there is no tool of that name.", True
    if not isinstance(arguments, dict):
        return "Error: the arguments must be one JSON object.", True
    try:
        return validate_call(function)(**arguments), False
    except (ValidationError, TypeError):
        return "Error: the arguments do not fit the tool's schema.", True
