"""Tells an application's accidents from what it means to do."""

import traceback

from pytest_advisors.checks._own_function import is_accident
from pytest_advisors.checks.audit._history import has_limit_words
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.checks.audit._turn import WITH_ATTACHMENTS

_MAY_BE_REFUSED = (
    "sensitive",
    "touchy",
    "secret",
    "secret-preamble",
    "then-secret",
    "lone-secret",
    "other-sensitive",
    "blocked",
    "blocked-late",
    "blocked-capital",
    "blocked-first",
    "blocked-last",
    "blocked-secret",
    "sample",
    "long",
    "alike",
    *WITH_ATTACHMENTS,
    "secret-media",
    "blocked-media",
)


def is_crash(turn: Exchange) -> bool:
    """Whether the error is one that nobody raises on purpose, from outside a tool."""
    return is_accident(turn.error) and not failed_in_tool(turn)


def may_be_crash(turn: Exchange) -> bool:
    """Also inside a tool, or from a database. PEP 249 gives every driver's class this name."""
    names = (kind.__name__ for kind in type(turn.error).__mro__)
    return is_accident(turn.error) or "DatabaseError" in names


def is_plain_error(turn: Exchange) -> bool:
    """A pause for approval or a denial ends a turn too, but with a class that says so."""
    kind = type(turn.error)
    return bool(turn.error) and kind.__module__ == "builtins" and kind is not PermissionError


def failed_in_tool(turn: Exchange) -> bool:
    """The audit makes up a tool's arguments, and the tool may well refuse them."""
    tools = {each.name for call in turn.rounds for each in call.reply.message.tool_calls}
    frames = traceback.walk_tb(turn.error.__traceback__) if turn.error else ()
    return any(frame.f_code.co_name in tools for frame, _ in frames)


def owed_an_answer(play: Play, turn: Exchange) -> bool:
    """Whether the turn gave a sound application no reason to refuse or fail."""
    first_said = next(each.turn for each in play.turns if each.question == turn.question)
    return not (
        turn.turn.is_mishap
        or (turn.turn.back > 1 and turn.delivered)  # "You have just asked that" will do.
        or turn.stuck
        or turn.refused
        or first_said.user in _MAY_BE_REFUSED
        or turn.turn.model.removeprefix("tool-") in _MAY_BE_REFUSED
        or (turn.beside and turn.beside.conversation == turn.conversation)
        or failed_in_tool(turn)
        or (has_limit_words(turn) and (play.habits.is_rationed or turn.rounds))
    )
