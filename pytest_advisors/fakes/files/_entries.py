"""Checks what a file holds against a shape, and says where a mistake is."""

import json
import math
import re
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from pytest_advisors.fakes.files._data_file import DataFile, Unquoted, is_blank
from pytest_advisors.values._errors import did_you_mean

__tracebackhide__ = True

Shape = TypeVar("Shape", bound=BaseModel)

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


def as_data(value: Any) -> Any:
    """Where any JSON may stand, unquoted numbers, true, false and null are not text."""
    if isinstance(value, Unquoted):
        if _NUMBER.fullmatch(value) and abs(number := json.loads(value)) != math.inf:
            return number
        return _WORDS.get(value.lower(), str(value))
    if isinstance(value, dict):
        return {key: as_data(each) for key, each in value.items()}
    return [as_data(each) for each in value] if isinstance(value, list) else value


def as_text(value: Any) -> Any:
    if is_blank(value):
        raise ValueError('this is blank; write "" if you mean empty text')
    return json.dumps(value) if isinstance(value, bool) else value


Text = Annotated[str, BeforeValidator(as_text)]
Data = Annotated[dict[str, Any], BeforeValidator(as_data)]


class Entry(BaseModel):
    """A mapping in a file. A key with nothing after it counts as left out."""

    @classmethod
    def _spelled_out(cls, value: Any) -> Any:
        """The mapping that a short form stands for."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        value = cls._spelled_out(value)
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(value, dict):
            raise ValueError(f"expected keys such as {', '.join(keys[:3])}")
        for key in value.keys() - set(keys):
            hint = did_you_mean(key.lower(), keys) or " If this is text, put it in quotes."
            raise PydanticCustomError(
                "unknown_key",
                "unknown key {shown}.{hint} Valid keys: {keys}",
                {"key": key, "shown": repr(key), "hint": hint, "keys": ", ".join(keys)},
            )
        return {key: each for key, each in value.items() if each is None or not is_blank(each)}


class Versioned(Entry):
    version: int = 1

    @model_validator(mode="before")
    @classmethod
    def _known_version(cls, value: Any) -> Any:
        version = as_data(value.get("version", 1)) if isinstance(value, dict) else 1
        if version not in (1, "1"):
            raise ValueError(
                f"this release reads version 1, not {version!r}; upgrade pytest-advisors"
            )
        return value


def validated(file: DataFile, shape: type[Shape], data: Any, list_key: str) -> Shape:
    """A bare list stands for a mapping that has it under `list_key`."""
    bare = isinstance(data, list)
    try:
        return shape.model_validate({list_key: data} if bare else data)
    except ValidationError as error:
        first = error.errors()[0]
    place = first["loc"]
    if first["type"] == "unknown_key":
        place += (first["ctx"]["key"],)
    typed = place[1:] if bare else place
    known = (typed[:length] for length in range(len(typed), -1, -1))
    line = next((file.lines[each] for each in known if each in file.lines), None)
    where = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])
    problem = first["msg"].removeprefix("Value error, ")
    file.fail(f"at {where[1:]}: {problem}" if where else problem, line)
