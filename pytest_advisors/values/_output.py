"""Structured output: asks for a shape, and reads it from a reply."""

import json
import re
from functools import lru_cache
from typing import Any, TypeAlias, get_args, get_origin

from pydantic import BaseModel, RootModel, ValidationError, create_model
from pydantic_core import PydanticCustomError, from_json

from pytest_advisors.values._errors import OutputError
from pytest_advisors.values._requests import Request, Response, added_to_user
from pytest_advisors.values._tool import schema_of
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True

Shape: TypeAlias = Any
"""A pydantic model class, or a list[...] of one."""

OUTPUT_SCHEMA = "output_schema"
"""The option that asks for native structured output. Each adapter gives it its provider's form."""

# Only around the JSON: the same tags inside one of its strings are data.
_REASONING = re.compile(r"\s*<(think|thinking|reasoning)>.*?</\1>", re.DOTALL | re.IGNORECASE)
_LAST_TAG = re.compile(r"</(think|thinking|reasoning)>\Z", re.IGNORECASE)
_FENCE = re.compile(r"```[A-Za-z0-9]*+(.*)```", re.DOTALL)
_EACH_FENCE = re.compile(r"```[A-Za-z0-9]*+(.*?)```", re.DOTALL)
_WRAPPED_LIST = re.compile(r'\s*\{\s*"items"')
_REFUSALS = (None, "refusal", "content_filter")


def checked_shape(shape: Shape) -> Shape:
    item = get_args(shape)[0] if _is_list(shape) else shape
    if not (isinstance(item, type) and issubclass(item, BaseModel)):
        raise TypeError(
            f"output must be a pydantic model class, not {shape!r}. It may also be list[Model]."
        )
    return shape


def _is_list(shape: Shape) -> bool:
    origin: object = get_origin(shape)
    return origin is list and len(get_args(shape)) == 1


def _name_of(shape: Shape) -> str:
    return f"list[{get_args(shape)[0].__name__}]" if _is_list(shape) else str(shape.__name__)


@lru_cache(maxsize=128)
def _model_of(shape: Shape) -> type[BaseModel]:
    return RootModel[shape] if _is_list(shape) else shape


@lru_cache(maxsize=128)
def _as_object(shape: Shape) -> type[BaseModel]:
    """Providers take only an object as a native schema, so a list goes inside one."""
    return create_model("Items", items=(shape, ...)) if _is_list(shape) else _model_of(shape)


@lru_cache(maxsize=128)
def _native_schema(shape: Shape) -> dict[str, Any]:
    schema = schema_of(_as_object(shape))
    # The schema of a model that contains itself is only a reference.
    if reference := schema.pop("$ref", None):
        schema |= schema["$defs"][reference.rpartition("/")[2]]
    return schema


@lru_cache(maxsize=128)
def format_instructions(shape: Shape) -> str:
    schema = schema_of(_model_of(shape))
    if _is_list(shape):
        del schema["title"]
    text = json.dumps(schema, ensure_ascii=False)
    return f"Reply with JSON only. It must follow this JSON Schema:\n{text}"


def asking_for(shape: Shape, request: Request, native: bool = False) -> Request:
    if native:
        return request.with_options(**{OUTPUT_SCHEMA: _native_schema(shape)})
    return added_to_user(request, format_instructions(shape))


def problems(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ")
        for each in error.errors()
    )


def read_output(response: Response, shape: Shape) -> Any:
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
        return _only_valid(_candidates(text), shape)
    except ValidationError:
        if response.finish_reason in _REFUSALS:
            return None
        raise


def _candidates(text: str) -> list[str]:
    """Where the JSON may be. Backticks may also be data, inside one of its strings."""
    widest = _FENCE.search(text)
    if not widest or _is_json(text):
        return [text]
    return [widest[1]] if _is_json(widest[1]) else _EACH_FENCE.findall(text)


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except (TypeError, ValueError):
        return False
    return True


def _validated(text: str, shape: Shape) -> Any:
    if not _is_list(shape):
        return shape.model_validate_json(text)
    model = _as_object(shape) if _WRAPPED_LIST.match(text) else _model_of(shape)
    [(_, items)] = model.model_validate_json(text)
    return items


def _only_valid(candidates: list[str], shape: Shape) -> Any:
    values, errors = [], []
    for text in candidates:
        try:
            values.append(_validated(text, shape))
        except ValidationError as error:
            errors.append(error)
    if not values:
        raise errors[-1]
    if any(value != values[0] for value in values):
        several = PydanticCustomError("ambiguous", "Several code blocks fit, and they differ")
        raise ValidationError.from_exception_data(
            _name_of(shape), [{"type": several, "input": candidates}]
        )
    return values[0]


def unreadable(response: Response, shape: Shape, error: ValidationError) -> OutputError:
    cut = " It was cut off at the token limit." if response.finish_reason == "length" else ""
    return OutputError(
        f"The reply is not a valid {_name_of(shape)}: {problems(error)}. "
        f"The reply was {brief(response.text, 300)}.{cut}",
        response.text,
    )


def is_readable(response: Response, shape: Shape | None) -> bool:
    try:
        with_output(response, shape)
    except OutputError:
        return False
    return True


def with_output(response: Response, shape: Shape | None) -> Response:
    """Reads the shape that was asked for, if any, from the response's text."""
    if shape is None:
        return response
    try:
        return response._with(output=read_output(response, shape))
    except ValidationError as error:
        raise unreadable(response, shape, error) from None
