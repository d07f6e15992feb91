"""Makes a Request of a caller's arguments."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from pytest_advisors.values._errors import TemplateError
from pytest_advisors.values._messages import Message, as_messages
from pytest_advisors.values._requests import CONVERSATION_ID, Prompt, Request
from pytest_advisors.values._templates import fill, placeholders, require_values
from pytest_advisors.values._tool import Tools, as_tools
from pytest_advisors.values._value import EMPTY, FrozenDict, frozen_copy

__tracebackhide__ = True

Input: TypeAlias = str | Message | Iterable[Message]

_USER, _SYSTEM = Message.user(""), Message.system("")
_PROMPT = Prompt()
_REQUEST = Request(prompt=_PROMPT)


def build_request(
    text_or_messages: Input,
    conversation_id: object = None,
    context: Mapping[str, Any] | None = None,
    tools: Tools = (),
    system: str | None = None,
    options: Mapping[str, Any] | None = None,
    params: Mapping[str, object] | None = None,
) -> Request:
    if params is not None:
        text_or_messages, system = _filled(text_or_messages, system or "", params)
    if isinstance(text_or_messages, str):
        messages: tuple[Message, ...] = (_USER.with_text(text_or_messages),)
    else:
        messages = as_messages(text_or_messages)
        if not messages:
            raise ValueError("There is nothing to send: the list of messages is empty.")
    if system:
        messages = (_SYSTEM.with_text(system), *messages)
    if conversation_id is not None:
        context = {**(context or {}), CONVERSATION_ID: conversation_id}
    prompt = _PROMPT._with(
        messages=messages,
        tools=as_tools(tools) if tools else (),
        options=frozen_copy(options) if options else EMPTY,
    )
    return _REQUEST._with(prompt=prompt, context=FrozenDict(context or ()))


def _filled(text: Input, system: str, params: Mapping[str, object]) -> tuple[Input, str]:
    require_values("The system text", system, tuple(params))
    if isinstance(text, str):
        # Params that are all for the system text do not make the user's braces an error.
        if not params or params.keys() - placeholders(system):
            require_values("The user text", text, tuple(params))
        text = fill(text, params)
    elif unused := sorted(params.keys() - placeholders(system)):
        raise TemplateError(
            f"Nothing uses params {unused}: Message objects are data, never templates. "
            "Pass the user's template as text, or fill the messages yourself."
        )
    return text, fill(system, params)
