"""Reads what a user's own function returned or raised."""

import dis
import json
from collections.abc import ValuesView
from types import FunctionType, GeneratorType

_ACCIDENTS = (
    *(AttributeError, LookupError, NameError, TypeError, ZeroDivisionError, StopIteration),
    *(RecursionError, UnicodeError, json.JSONDecodeError),
)


def says_no(result: object) -> bool:
    """A function that only asserts returns None. `a and b` may give 0, "" or [] for False."""
    return result is not None and (not result or _holds_false(result))


def _holds_false(result: object) -> bool:
    """Several verdicts, or one and its message, are true whatever they say."""
    if isinstance(result, dict):  # One that holds other values too is data, such as a state.
        return all(type(each) is bool for each in result.values()) and not all(result.values())
    if isinstance(result, list | tuple | set):
        return any(map(_holds_false, result))
    return result is False


def worked_out(result: object) -> object:
    """A generator has run none of its code yet."""
    if isinstance(result, GeneratorType | map | filter | ValuesView):
        return list(result)
    return result


def is_accident(error: BaseException | None) -> bool:
    # A library's own subclass, such as a graph's recursion limit, is raised on purpose.
    return type(error).__module__ in ("builtins", "json.decoder") and isinstance(error, _ACCIDENTS)


def ignores_its_argument(function: object) -> bool:
    if not isinstance(function, FunctionType) or not function.__code__.co_argcount:
        return False
    name = function.__code__.co_varnames[0]
    # Since Python 3.13, one instruction may load two variables.
    used = (step.argval for step in dis.get_instructions(function))
    return not any(each == name or (type(each) is tuple and name in each) for each in used)
