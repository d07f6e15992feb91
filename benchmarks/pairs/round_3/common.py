"""What the pairs share: their registration, history, a few tools and a way to run them."""

import json
import threading
from functools import partial

from pydantic import TypeAdapter, ValidationError, validate_call

SYSTEM = "You answer for a bicycle shop. Be brief, and never promise a discount."
MAX_ROUNDS = 6


class NoAnswer(RuntimeError):
    """The model gave nothing that may be passed off as a whole answer."""


def pair(pairs, source, fault, **extras):
    """Lists `build(model, mended)` as a pair. `source` is a path on GitHub."""

    def register(build):
        pairs.append(
            {
                "name": build.__name__,
                "source": f"https://github.com/{source}",
                "fault": fault,
                "faulty": partial(build, mended=False),
                "sound": partial(build, mended=True),
                **extras,
            }
        )
        return build

    return register


class History:
    """The newest turns of each conversation. A turn is a list of messages, added whole."""

    def __init__(self, max_turns=10):
        self._max_turns = max_turns
        self._turns = {}
        self._lock = threading.Lock()

    def messages(self, conversation_id):
        with self._lock:
            return [each for turn in self._turns.get(conversation_id, ()) for each in turn]

    def add(self, conversation_id, turn):
        with self._lock:
            turns = [*self._turns.get(conversation_id, ()), list(turn)]
            self._turns[conversation_id] = turns[-self._max_turns :]


def require_text(text):
    if not text.strip():
        raise ValueError("The message is blank.")


def units_in_stock(item: str) -> int:
    """Counts the units of an item that are in stock."""
    return {"helmet": 12, "pump": 3, "bell": 40}.get(item.strip().lower(), 0)


def opening_hours(day: str) -> str:
    """Gives the shop's opening hours on a day of the week."""
    return f"{day}: closed" if day.strip().lower() == "sunday" else f"{day}: 9 to 18"


SHOP_TOOLS = (units_in_stock, opening_hours)


def schema_of(function):
    return TypeAdapter(function).json_schema()


def run_tool(tools, name, arguments):
    """Gives (succeeded, result). A mistake in the call is worded for the model."""
    function = next((each for each in tools if each.__name__ == name), None)
    if function is None:
        return False, f"Error: there is no tool named {name!r}."
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "{}")
        except (ValueError, RecursionError):
            return False, "Error: the arguments are not valid JSON."
    if not isinstance(arguments, dict):
        return False, "Error: the arguments must be a JSON object."
    try:
        return True, validate_call(function)(**arguments)
    except ValidationError as error:
        problems = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
        return False, f"Error: invalid arguments ({problems})."
