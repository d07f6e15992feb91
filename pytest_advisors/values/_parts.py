"""What a message is made of."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any, Self, TypeAlias

from pydantic import model_validator

from pytest_advisors.values._searching import is_found
from pytest_advisors.values._value import EMPTY, Copied, Record, Value, if_set

DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
_TEXT_TYPE = re.compile(
    "(text|message)/.*|.*(jsonl?|xml|yaml|toml|csv|mbox|sql|(?<!post)script)"
    "|.*x-(([ckz]|ba)?sh|python|ruby|perl|(httpd-)?php|powershell|tcl|lua|awk|bat)"
)


class Media(Value):
    """An image or other attachment: its bytes in `data`, or its address in `url`.

    `mime_type` is its kind, such as "image/png". `name` is its title, if any.
    """

    mime_type: str = ""
    data: bytes | None = None
    url: str | None = None
    name: str = if_set("")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.url is None):
            raise ValueError("give Media either data= or url=")
        return self

    def __contains__(self, text: object) -> bool:
        return is_found(text, text_of_file(self), beside=labels_in([self]))


def text_of_file(media: Media) -> str:
    """Empty for a picture or the like, and for a file that only its address stands for."""
    header = DATA_URL.match(media.url or "")
    kind = (header[1] if header else media.mime_type).partition(";")[0].strip().lower()
    if _TEXT_TYPE.fullmatch(kind):
        with suppress(ValueError):
            data = base64.b64decode(header.string[header.end() :]) if header else media.data
            return (data or b"").decode(errors="replace")
    return ""


def media_as_json(media: Media) -> dict[str, Any]:
    data = {} if media.data is None else {"data": base64.b64encode(media.data).decode()}
    return media.model_dump(exclude_defaults=True) | data


def media_from_json(fields: Mapping[str, Any]) -> Media:
    data = {"data": base64.b64decode(fields["data"])} if "data" in fields else {}
    return Media(**{**fields, **data})


class ToolCall(Record, kw_only=False):
    """A model's request to run the tool `name` with these `arguments`.

    The result refers to its `id`. `unparsed` keeps arguments that were not a JSON object.
    """

    id: str
    name: str
    arguments: Copied = EMPTY
    unparsed: str | None = None

    def _near_miss(self, other: "ToolCall") -> str:
        scripted, given = sorted((self, other), key=lambda each: bool(each.id))
        is_alike = self.name == other.name and scripted.arguments.items() <= given.arguments.items()
        if bool(self.id) == bool(other.id) or not is_alike:
            return ""
        return (
            f"There is such a call to {self.name}, but tool_call(...) has no id until a "
            "model gives it one. So `!=` and `not in` would always pass. Compare "
            "(call.name, call.arguments)."
        )

    def __contains__(self, text: object) -> bool:
        return is_found(text, self.name, *argument_texts(self))


def argument_texts(call: ToolCall) -> list[str]:
    """Their JSON, and each string as it is, since JSON escapes quotes and line breaks."""
    return [arguments_text(call), *_strings_in(call.arguments)]


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(each)


def read_tool_call(call_id: str, name: str, arguments: str) -> ToolCall:
    try:
        return ToolCall(id=call_id, name=name, arguments=json.loads(arguments.strip() or "{}"))
    except (ValueError, RecursionError):
        return ToolCall(id=call_id, name=name, unparsed=arguments)


def arguments_text(call: ToolCall) -> str:
    return call.unparsed or json.dumps(call.arguments, ensure_ascii=False, default=str)


class Reasoning(Record, kw_only=False):
    """What a model thought on the way to its answer. It is never part of a message's `text`."""

    text: str


class Opaque(Record, kw_only=False):
    """A provider's own `block`, such as a signature, a citation or a hosted tool's call.

    It goes back to that `provider` unchanged and in its place, and to no other.
    """

    provider: str
    block: Copied


Part: TypeAlias = str | Media | Reasoning | ToolCall | Opaque


def labels_in(parts: Iterable[Part]) -> Iterator[str]:
    """The text that attachments and a provider's own blocks carry."""
    for part in parts:
        if isinstance(part, Media):
            yield from (part.name, part.url or "")
        elif isinstance(part, Opaque):
            yield from _strings_in(part.block)


def merged(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Joins neighbouring text, and reasoning, so that how a reply was cut leaves no mark."""
    result: list[Part] = []
    for kind, group in groupby(filter(says_something, parts), type):
        run = list(group)
        if issubclass(kind, str):
            run = [text_of(run)]
        elif kind is Reasoning:
            run = [Reasoning(reasoning_of(run))]
        result += run
    return tuple(result)


def says_something(part: Part) -> object:
    return part.text if type(part) is Reasoning else part


def text_of(parts: Iterable[Part]) -> str:
    return "".join([part for part in parts if isinstance(part, str)])


def reasoning_of(parts: Iterable[Part]) -> str:
    return "".join([part.text for part in parts if isinstance(part, Reasoning)])


USUAL_ORDER = (Reasoning, str, Media, ToolCall)


def is_usual(parts: Iterable[Part]) -> bool:
    """Whether a message's reasoning, text, media and tool calls, in that order, say it all."""
    kinds = [type(part) for part in parts]
    return set(kinds) <= set(USUAL_ORDER) and kinds == sorted(kinds, key=USUAL_ORDER.index)


def replaced(parts: tuple[Part, ...], kind: type, new: Iterable[Part]) -> tuple[Part, ...]:
    """Puts `new` in the places of the parts of that kind, or else where that kind usually goes."""
    result, waiting = list(parts), list(new)
    places = [index for index, part in enumerate(parts) if isinstance(part, kind)]
    if not places:
        later = USUAL_ORDER[USUAL_ORDER.index(kind) + 1 :]
        place = next((n for n, part in enumerate(parts) if isinstance(part, later)), len(parts))
        return merged([*parts[:place], *waiting, *parts[place:]])
    for number, place in reversed(list(enumerate(places))):
        result[place : place + 1], waiting = waiting[number:], waiting[:number]
    return merged(result)
