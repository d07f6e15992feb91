"""What travels through a chain: a prompt in a request, and a response."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, Self

from pydantic import Field
from typing_extensions import TypeVar

from pytest_advisors.values._messages import Message, Usage, as_messages, said_in
from pytest_advisors.values._parts import ToolCall, labels_in
from pytest_advisors.values._searching import is_found
from pytest_advisors.values._tool import Tool, Tools, as_tools
from pytest_advisors.values._vain_comparisons import warn_a_test
from pytest_advisors.values._value import EMPTY, Copied, FrozenDict, ReadOnly, Value, frozen_copy

if TYPE_CHECKING:
    from pytest_advisors.advisors._paused_run import PausedRun
    from pytest_advisors.tracing._trace import Trace
else:
    PausedRun = Trace = Any

__tracebackhide__ = True

CONVERSATION_ID = "conversation_id"
USER_ID = "user_id"
# The earlier messages, for inner layers, where a memory has put them into the system text.
RECALLED_HISTORY = "recalled_history"

Output = TypeVar("Output", default=Any)


class Prompt(Value):
    """All that a model is sent: `messages`, `tools` on offer, and `options` like temperature."""

    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    options: Copied = EMPTY

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            messages: Iterable[Message] = (),
            tools: Iterable[Tool] = (),
            options: Mapping[str, Any] = EMPTY,
        ) -> None: ...

    @property
    def user_text(self) -> str:
        """The text of the last user message, or ""."""
        index = last_user_index(self.messages)
        if index and self.messages[index - 1].role == "user":
            warn_a_test(
                "user_text is only the last user message, and another comes just before it. Use "
                "`not in` on the prompt, or read its messages.",
                through=("user_text",),
                if_line_has=r"^\s*assert .*not in \S*\.user_text",
            )
        return "" if index is None else self.messages[index].text

    @property
    def system_text(self) -> str:
        """The text of the first system message, or ""."""
        texts = system_texts(self)
        if texts[1:]:
            warn_a_test(
                f"system_text is only the first of {len(texts)} system messages. Use `in` on the "
                "prompt, or read its messages.",
                through=("system_text",),
            )
        return texts[0]

    def __contains__(self, text: object) -> bool:
        if isinstance(text, Message):
            return text in self.messages
        labels = labels_in(part for each in self.messages for part in each.parts)
        return is_found(text, *chain.from_iterable(map(said_in, self.messages)), beside=labels)


def system_texts(prompt: Prompt) -> list[str]:
    return [each.text for each in prompt.messages if each.role == "system"] or [""]


def last_user_index(messages: Sequence[Message]) -> int | None:
    for index in range(len(messages) - 1, -1, -1):
        if messages[index].role == "user":
            return index
    return None


class Request(Value):
    """A `prompt`, and the `context` that advisors share and the model never sees."""

    prompt: Prompt
    context: ReadOnly = EMPTY

    @property
    def user_text(self) -> str:
        """The text of the last user message, or ""."""
        return self.prompt.user_text

    @property
    def system_text(self) -> str:
        """The text of the first system message, or ""."""
        return system_texts(self.prompt)[0]

    def __contains__(self, text: object) -> bool:
        return text in self.prompt

    def with_messages(self, messages: Iterable[Message]) -> Self:
        """A copy with these `messages` in place of the present ones."""
        return self._with(prompt=self.prompt._with(messages=as_messages(messages)))

    def with_user_text(self, text: str) -> Self:
        """Makes this the `text` of the last user message, or adds one at the end."""
        index = last_user_index(self.prompt.messages)
        if index is None:
            return self.with_messages([*self.prompt.messages, Message.user(text)])
        return self._with_text_at(index, text)

    def with_system_text(self, text: str) -> Self:
        """Makes this the `text` of the first system message, or adds one at the start."""
        for index, message in enumerate(self.prompt.messages):
            if message.role == "system":
                return self._with_text_at(index, text)
        return self.with_messages([Message.system(text), *self.prompt.messages])

    def _with_text_at(self, index: int, text: str) -> Self:
        messages = list(self.prompt.messages)
        messages[index] = messages[index].with_text(text)
        return self.with_messages(messages)

    def with_tools(self, tools: Tools) -> Self:
        """Offers the model these `tools` in place of the present ones."""
        return self._with(prompt=self.prompt._with(tools=as_tools(tools)))

    def with_options(self, /, **options: Any) -> Self:
        """A copy with these model `options` set, and the others kept."""
        merged = frozen_copy(self.prompt.options | options)
        return self._with(prompt=self.prompt._with(options=merged))

    def with_context(self, /, **values: Any) -> Self:
        """A copy with these context `values` set, and the others kept."""
        return self._with(context=FrozenDict(self.context, **values))

    def without_context(self, *keys: str) -> Self:
        """A copy without these context `keys`."""
        kept = {key: value for key, value in self.context.items() if key not in keys}
        return self._with(context=FrozenDict(kept))

    def reply(self, text: str) -> "Response":
        """An advisor's own answer of this `text`, such as a refusal, with the request's context."""
        return Response(message=Message.assistant(text), context=self.context, request=self)


class Response(Value, Generic[Output]):
    """A reply. Inside a chain, `finish_reason` is None if an advisor, not a model, wrote it.

    Attributes:
        message: What was said.
        usage: The tokens spent, if they are known.
        finish_reason: Why it ended, such as "stop" or "length".
        context: The values that advisors hand back to the caller.
        output: The reply read as the shape that `output=` named. It is None for a refusal.
        request: The request as the model, or the advisor that answered, got it.
        trace: What ran. The client sets it once the chain has finished.
        paused: The run so far, if it stopped at tool calls that wait for the caller.
    """

    message: Message
    usage: Usage | None = None
    finish_reason: str | None = None
    context: ReadOnly = EMPTY
    output: Output = None  # type: ignore[assignment]
    request: Request | None = Field(default=None, exclude=True, repr=False)
    trace: Trace = Field(default=None, exclude=True, repr=False)  # type: ignore[assignment]
    paused: PausedRun | None = Field(default=None, exclude=True, repr=False)

    def _compared(self) -> tuple[object, ...]:
        return self.message, self.usage, self.finish_reason, self.context, self.output

    def __contains__(self, text: object) -> bool:
        return text in self.message

    @property
    def text(self) -> str:
        """The answer, without any reasoning."""
        return self.message.text

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The tools that the reply asks for."""
        return self.message.tool_calls

    def with_text(self, text: str) -> Self:
        """A copy with this `text` as the answer."""
        output = self.output if text == self.text else None  # It was read from the old text.
        return self._with(message=self.message.with_text(text), output=output)

    def with_usage(self, usage: Usage | None) -> Self:
        """A copy with this `usage`."""
        if not isinstance(usage, Usage | None):
            raise TypeError(f"with_usage takes a Usage or None, not {type(usage).__name__}.")
        return self._with(usage=usage)

    def with_context(self, /, **values: Any) -> Self:
        """A copy with these context `values` set, and the others kept."""
        return self._with(context=FrozenDict(self.context, **values))


def conversation_of(request: Request) -> str | None:
    conversation = request.context.get(CONVERSATION_ID)
    return None if conversation is None else str(conversation)


def finish_reason_of(response: Response) -> str:
    return response.finish_reason or ("tool_calls" if response.message.tool_calls else "stop")


def next_round(request: Request, response: Response) -> Request:
    """The request for a loop's next round, with the context that the last one returned."""
    return request._with(context=response.context)


def added_to_system(request: Request, text: str) -> Request:
    return request.with_system_text(
        f"{request.system_text}\n\n{text}" if request.system_text else text
    )


def added_to_user(request: Request, text: str) -> Request:
    return request.with_user_text(f"{request.user_text}\n\n{text}")
