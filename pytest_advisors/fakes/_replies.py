"""The things that a script can hold."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from pytest_advisors.values._errors import require_at_least
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._transcript import brief
from pytest_advisors.values._value import one_or_many
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True


@dataclass(frozen=True)
class Reply:
    """One scripted reply. `reply` and `failure` make it.

    Attributes:
        message: What the model says.
        chunks: The pieces that a stream gives the text in.
        usage: The tokens that it reports. "counted" estimates them.
        delay: The seconds that the call takes on the fake clock.
        fail_after: The reply breaks off after this many chunks.
        finish_reason: Why the reply ended.
        status: The HTTP status of a failure.
        code: The failure's name.
        retry_after: The seconds that a failure asks the client to wait.
    """

    message: Message
    chunks: tuple[str, ...] | None = None
    usage: Usage | Literal["counted"] | None = "counted"
    delay: float = 0.0
    fail_after: int | None = None
    finish_reason: str | None = None
    status: int | None = None
    """If it is set, the call fails with this status, and the message's text says why."""
    code: str | None = None
    retry_after: float | None = None

    def __repr__(self) -> str:
        return f"failure({self.status})" if self.status else brief(self.message)


Step: TypeAlias = Reply | BaseException | Callable[[Prompt], Any]
_EMPTY = Message.assistant()


def tool_call(name: str, /, **arguments: Any) -> ToolCall:
    """A request for a tool, as a reply or in `reply(tool_calls=...)`. The model gives it an id.

    `name` is the tool's, and the keyword `arguments` are what the model passes to it.
    """
    return ToolCall(id="", name=name, arguments=to_jsonable_python(arguments))


def failure(
    status: int = 500,
    message: str = "",
    *,
    delay: float = 0.0,
    code: str | None = None,
    retry_after: float | None = None,
) -> Reply:
    """A call that raises ModelError.

    Args:
        status: The HTTP status, from 400 to 599.
        message: The error's text.
        delay: The seconds that the call takes on the fake clock.
        code: The error's name. "context_length_exceeded" becomes each provider's and framework's
            own overflow error.
        retry_after: The seconds that the provider asks its client to wait.
    """
    if not isinstance(status, int) or not 400 <= status <= 599:
        raise ValueError(f"A failure's status is from 400 to 599, such as 429; got {status!r}.")
    text = message or f"Scripted failure with status {status}."
    return Reply(
        Message.assistant(text),
        delay=_checked_seconds("delay", delay),
        status=status,
        code=code,
        retry_after=retry_after and _checked_seconds("retry_after", retry_after),
    )


def reply(
    text: str | Mapping[str, Any] | list[Any] | BaseModel | None = None,
    *,
    tool_calls: Iterable[ToolCall] | ToolCall = (),
    chunks: Iterable[str] | None = None,
    usage: Usage | tuple[int, int] | Literal["counted"] | None = "counted",
    delay: float = 0.0,
    fail_after: int | None = None,
    finish_reason: str | None = None,
    reasoning: str = "",
) -> Reply:
    """A reply in full.

    Args:
        text: The answer. A dict, list or pydantic model is sent as JSON.
        tool_calls: The tools that the model asks for, each made by `tool_call`.
        chunks: The pieces that a stream gives the text in. The default is word by word.
        usage: A Usage, or (prompt tokens, completion tokens). None reports no usage.
        delay: The seconds that the call takes on the fake clock.
        fail_after: The reply breaks off with a ModelError after this many chunks.
        finish_reason: Why the reply ended, such as "length" or "refusal".
        reasoning: What the model thought first.
    """
    require_at_least(0, fail_after=fail_after)
    pieces = None if chunks is None else one_or_many(chunks, str)
    whole = "".join(pieces or ()) if text is None else _as_text(text)
    if pieces is not None and "".join(pieces) != whole:
        raise ValueError(
            f"The chunks join to {brief(''.join(pieces))}, not to the text {brief(whole)}. "
            "Give only the chunks, or make the two agree."
        )
    if not (usage is None or usage == "counted" or isinstance(usage, Usage)):
        if not isinstance(usage, tuple | list) or len(usage) != 2:
            raise ValueError(f"usage is (prompt tokens, completion tokens); got {usage!r}.")
        usage = Usage(prompt_tokens=usage[0], completion_tokens=usage[1])
    calls = one_or_many(tool_calls, ToolCall)
    message = Message(role="assistant", text=whole, tool_calls=calls, reasoning=reasoning)
    return Reply(
        message, pieces, usage, _checked_seconds("delay", delay), fail_after, finish_reason
    )


def as_step(given: object) -> Step:
    if isinstance(given, str):
        return Reply(_EMPTY.with_text(given))
    if isinstance(given, ToolCall):
        return reply(tool_calls=given)
    if isinstance(given, Message):
        return Reply(given._with(role="assistant", tool_call_id=None))
    if isinstance(given, Response):
        return Reply(given.message, usage=given.usage, finish_reason=given.finish_reason)
    if isinstance(given, type) and issubclass(given, BaseException):
        return given("Scripted failure.")
    if isinstance(given, Reply | BaseException) or callable(given):
        return given
    if isinstance(given, list) and any(isinstance(each, ToolCall | Reply) for each in given):
        raise TypeError(
            "A list is one JSON reply. For several replies, write script(a, b); "
            "for several tool calls in one, reply(tool_calls=[a, b])."
        )
    if isinstance(given, Mapping) and (meant := _file_form(given)):
        warn_the_checks_caller(
            f"The dict {brief(given)} is scripted as JSON text. That is a script file's form for "
            f"what in Python is {meant}(...)."
        )
    return as_step(_as_text(given))


def _file_form(given: Mapping[str, object]) -> str | None:
    call = given.get("tool_call")
    if len(given) == 1 and isinstance(call, Mapping) and "name" in call:
        return "tool_call"
    status = given.get("failure")
    return "failure" if isinstance(status, int) and 400 <= status < 600 else None


def _as_text(given: object) -> str:
    if isinstance(given, str):
        return given
    if isinstance(given, Mapping | list | BaseModel):
        return json.dumps(to_jsonable_python(given), ensure_ascii=False)
    raise TypeError(
        f"{given!r} is not a reply. Use text, a dict or list (sent as JSON), tool_call(...), "
        "reply(...), failure(...), an exception, or a function of the prompt that returns one."
    )


def _checked_seconds(name: str, seconds: float) -> float:
    if not 0 <= seconds <= 1e9:
        raise ValueError(f"{name} is in seconds, from 0 to 1e9; got {seconds!r}.")
    return seconds
