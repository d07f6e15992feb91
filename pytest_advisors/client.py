"""ChatClient: a model, its advisors and the defaults for its requests."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Self, TypedDict, Unpack

from pytest_advisors.advisors._forgetting import forget_everywhere
from pytest_advisors.advisors._order import arranged, has_tool_loop, listed
from pytest_advisors.advisors._paused_run import PausedRun
from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import detached_chain, execute
from pytest_advisors.engine._hooks import advise_of, renamed
from pytest_advisors.engine._model import ChatModel, checked_model
from pytest_advisors.engine._run import Layer, Mode, Run
from pytest_advisors.engine._stepping import finish
from pytest_advisors.engine._streams import AsyncStream, Stream
from pytest_advisors.values._call_arguments import Input, build_request
from pytest_advisors.values._errors import did_you_mean
from pytest_advisors.values._output import checked_shape
from pytest_advisors.values._requests import CONVERSATION_ID, Output, Response
from pytest_advisors.values._tool import Tools, as_tools, kept_tools

__all__ = ["CallArguments", "ChatClient"]
__tracebackhide__ = True


class CallArguments(TypedDict, Generic[Output], total=False):
    """What all four modes take. `system` replaces the client's; the rest add to its defaults.

    Attributes:
        conversation_id: Which conversation this is. Memory advisors need it.
        context: Values that advisors and tools can read, and the model never sees.
        advisors: More advisors, for this request alone.
        tools: More tools, for this request alone.
        system: The instructions for the model.
        options: Model settings, such as temperature.
        params: Values for the {placeholders} in the text and the instructions.
        output: A pydantic model, or `list[Model]`, to read the reply as, into `response.output`.
        native_output: Has the provider enforce that shape, in place of a schema in the prompt.
    """

    conversation_id: object
    context: Mapping[str, Any] | None
    advisors: Iterable[Advisor]
    tools: Tools
    system: str | None
    options: Mapping[str, Any] | None
    params: Mapping[str, object] | None
    output: type[Output] | None
    native_output: bool | None


class ChatClient:
    """Sends requests through advisors to a model. Threads and tasks may share it.

    Args:
        model: The model that answers.
        advisors: The layers around it, outermost first unless their `order` says otherwise.
        system: The instructions for the model.
        tools: Functions that the model may ask for. The client runs them.
        options: Model settings, such as temperature.
        context: Values that advisors and tools can read, and the model never sees.
        native_output: Has the provider enforce each `output=`, in place of a schema in the prompt.
    """

    def __init__(
        self,
        model: ChatModel,
        advisors: Iterable[Advisor] = (),
        *,
        system: str | None = None,
        tools: Tools = (),
        options: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        native_output: bool = False,
    ) -> None:
        self._model = checked_model(model)
        self._listed = [advisor for _, advisor in listed(advisors)]
        self._system = system
        self._tools = kept_tools(tools)
        self._options = dict(options or {})
        self._context = dict(context or {})
        self._native_output = native_output
        self._chain = arranged(self._listed, bool(self._tools))
        self._layers = _layers(self._chain)

    @property
    def model(self) -> ChatModel:
        """The model that answers."""
        return self._model

    @property
    def advisors(self) -> list[Advisor]:
        """The chain as it runs, outermost first."""
        return [renamed(advisor, name) for name, advisor in self._chain]

    def call(
        self, text_or_messages: Input | PausedRun, **arguments: Unpack[CallArguments[Output]]
    ) -> Response[Output]:
        """Sends a request through the advisors, and returns the whole response.

        Args:
            text_or_messages: The user's text, a Message, a list of them, or a PausedRun to resume.
            **arguments: Any of `CallArguments`, such as `conversation_id` or `output`.
        """
        return finish(execute(self._plan("call", text_or_messages, **arguments)))

    async def acall(
        self, text_or_messages: Input | PausedRun, **arguments: Unpack[CallArguments[Output]]
    ) -> Response[Output]:
        """The async form of `call(text_or_messages, **arguments)`."""
        return await execute(self._plan("acall", text_or_messages, **arguments))

    def stream(
        self, text_or_messages: Input | PausedRun, **arguments: Unpack[CallArguments[Output]]
    ) -> Stream[Output]:
        """Like `call(text_or_messages, **arguments)`, but gives chunks as they come."""
        return Stream(partial(execute, self._plan("stream", text_or_messages, **arguments)))

    def astream(
        self, text_or_messages: Input | PausedRun, **arguments: Unpack[CallArguments[Output]]
    ) -> AsyncStream[Output]:
        """The async form of `stream(text_or_messages, **arguments)`."""
        return AsyncStream(partial(execute, self._plan("astream", text_or_messages, **arguments)))

    @contextmanager
    def override(self, *, model: ChatModel) -> Iterator[Self]:
        """Answers with this `model`, for all threads, until the block ends."""
        previous, self._model = self._model, checked_model(model)
        try:
            yield self
        finally:
            self._model = previous

    def forget(self, conversation_id: object, *, context: Mapping[str, Any] | None = None) -> None:
        """Deletes a conversation from every advisor that has a `forget(context)` method.

        If one fails, the others still delete, and then its error is raised.

        Args:
            conversation_id: Which conversation to delete.
            context: The rest of its identity, such as a tenant, if a memory has a `scope`.
        """
        finish(self._forget("call", conversation_id, context))

    async def aforget(
        self, conversation_id: object, *, context: Mapping[str, Any] | None = None
    ) -> None:
        """The async form of `forget(conversation_id, context=...)`. Async stores need it."""
        await self._forget("acall", conversation_id, context)

    async def _forget(
        self, mode: Mode, conversation_id: object, context: Mapping[str, Any] | None
    ) -> None:
        identity = {**self._context, **(context or {}), CONVERSATION_ID: conversation_id}
        await forget_everywhere(self._listed, identity, detached_chain(self._model, mode))

    def _plan(
        self,
        mode: Mode,
        text_or_messages: Input | PausedRun,
        /,
        *,
        conversation_id: object = None,
        context: Mapping[str, Any] | None = None,
        advisors: Iterable[Advisor] = (),
        tools: Tools = (),
        system: str | None = None,
        options: Mapping[str, Any] | None = None,
        params: Mapping[str, object] | None = None,
        output: Any = None,
        native_output: bool | None = None,
        **unknown: object,
    ) -> Run:
        for name in unknown:
            hint = did_you_mean(name, CallArguments.__annotations__)
            raise TypeError(
                f"{mode}() has no argument {name!r}." + (hint or " Model settings go in options=.")
            )
        paused = None
        if isinstance(text_or_messages, PausedRun):
            # Its messages were filled in, and given their instructions, when it began.
            paused, text_or_messages, params = text_or_messages, "", None
        request = build_request(
            text_or_messages,
            conversation_id,
            {**self._context, **context} if context else self._context,
            as_tools(tools, after=self._tools) if tools else self._tools,
            self._system if system is None else system,
            {**self._options, **options} if options else self._options,
            params,
        )
        layers = self._layers
        if advisors or tools:
            added = [advisor for _, advisor in listed(advisors)]
            layers = _layers(arranged(self._listed + added, bool(request.prompt.tools)))
        if paused:
            request = paused._resuming(request)
            if not has_tool_loop(layer.advisor for layer in layers):
                raise ValueError("This client has no tools. Pass those that the run began with.")
        native = self._native_output if native_output is None else native_output
        return Run(self._model, layers, mode, request, output and checked_shape(output), native)


def _layers(chain: list[tuple[str, Advisor]]) -> tuple[Layer, ...]:
    return tuple(Layer(name, advisor, advise_of(advisor)) for name, advisor in chain)
