"""Structured output: asks for a shape, and reads it from a reply."""

import json
import re
from functools import lru_cache
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pytest_advisors.values._errors import OutputError
from pytest_advisors.values._requests import Request, Response, added_to_user
from pytest_advisors.values._tool import schema_of
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True

Shape = TypeVar("Shape", bound=BaseModel)

# Only around the JSON: the same tags inside one of its strings are data.
_REASONING = re.compile(r"\s*<(think|thinking|reasoning)>.*?</\1>", re.DOTALL | re.IGNORECASE)
_LAST_TAG = re.compile(r"</(think|thinking|reasoning)>\Z", re.IGNORECASE)
_FENCE = re.compile(r"```[A-Za-z0-9]*(.*)```", re.DOTALL)
_REFUSALS = (None, "refusal", "content_filter")


def checked_shape(shape: type[Shape]) -> type[Shape]:
    if not (isinstance(shape, type) and issubclass(shape, BaseModel)):
        raise TypeError(f"output must be a pydantic model class, not {shape!r}.")
    return shape


@lru_cache(maxsize=128)
def format_instructions(shape: type[BaseModel]) -> str:
    schema = json.dumps(schema_of(shape), ensure_ascii=False)
    return f"Reply with JSON only. It must follow this JSON Schema:\n{schema}"


def asking_for(shape: type[BaseModel], request: Request) -> Request:
    return added_to_user(request, format_instructions(shape))


def problems(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ")
        for each in error.errors()
    )


def read_output(response: Response, shape: type[Shape]) -> Shape | None:
    """None for a refusal or a tool request. Raises ValidationError for other unreadable text."""
    if response.tool_calls:
        return None
    text, start = response.text, 0
    while reasoning := _REASONING.match(text, start):
        start = reasoning.end()
    text = text[start:].strip()
    if closing := _LAST_TAG.search(text[-20:]):
        text = text.rsplit(f"<{closing[1]}>", 1)[0].strip()
    try:
        return shape.model_validate_json(fenced[1] if (fenced := _FENCE.fullmatch(text)) else text)
    except ValidationError:
        if response.finish_reason in _REFUSALS:
            return None
        raise


def unreadable(response: Response, shape: type[BaseModel], error: ValidationError) -> OutputError:
    cut = " It was cut off at the token limit." if response.finish_reason == "length" else ""
    return OutputError(
        f"The reply is not a valid {shape.__name__}: {problems(error)}. "
        f"The reply was {brief(response.text, 300)}.{cut}",
        response.text,
    )


def is_readable(response: Response, shape: type[BaseModel] | None) -> bool:
    try:
        with_output(response, shape)
    except OutputError:
        return False
    return True


def with_output(response: Response, shape: type[BaseModel] | None) -> Response:
    """Reads the shape that was asked for, if any, from the response's text."""
    if shape is None:
        return response
    try:
        return response._with(output=read_output(response, shape))
    except ValidationError as error:
        raise unreadable(response, shape, error) from None
