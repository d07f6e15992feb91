"""A pydantic-ai agent as a ChatApp."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic_ai import (
    FunctionToolResultEvent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)

from pytest_advisors.checks._bridges import AgentTurn
from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.integrations.pydantic_ai._messages import output_text, reply_of
from pytest_advisors.values._parts import Opaque, ToolCall, merged

__tracebackhide__ = True


def chat_app(agent: Any) -> ChatApp:
    if not hasattr(agent, "run_stream_events"):
        raise TypeError(f"Expected a pydantic-ai Agent; got {type(agent).__name__}.")
    chat = Chat(agent)
    return ChatApp(acall=chat.run, astream=chat.run_stream_events)


class Chat:
    """Passes each finished turn's messages to the next, as `message_history`."""

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._histories: dict[str, list[Any]] = {}
        self._reasoning: str | None = None
        self._responses: list[ModelResponse] = []

    async def run(self, turn: Any, conversation_id: str, /, **arguments: Any) -> str:
        result = await self._agent.run(turn, **self._arguments(conversation_id, arguments))
        self._finished(conversation_id, result)
        self._reasoning = "".join(reply_of(each).reasoning for each in self._responses[-1:])
        return output_text(result.output)

    async def run_stream(
        self, turn: Any, conversation_id: str, /, **arguments: Any
    ) -> AsyncIterator[str]:
        arguments = self._arguments(conversation_id, arguments)
        async with self._agent.run_stream(turn, **arguments) as result:
            if self._gives_text(arguments):
                async for text in result.stream_text(delta=True, debounce_by=None):
                    yield text
            else:
                yield output_text(await result.get_output())
        self._finished(conversation_id, result)

    async def run_stream_events(
        self, turn: Any, conversation_id: str, /, **arguments: Any
    ) -> AsyncIterator[str]:
        arguments = self._arguments(conversation_id, arguments)
        thought, place = "", -1
        async with self._agent.run_stream_events(turn, **arguments) as events:
            async for event in events:
                if isinstance(event, PartStartEvent):  # Each response counts its parts anew.
                    thought, place = thought if event.index > place else "", event.index
                elif isinstance(event, FunctionToolResultEvent):  # The next may have no parts.
                    thought = ""
                self._reasoning = thought = thought + _thinking(event)
                yield _text(event) if self._gives_text(arguments) else ""
        if not self._gives_text(arguments):
            yield output_text(events.result.output)
        self._finished(conversation_id, events.result)

    @property
    def last_turn(self) -> AgentTurn:
        # `run_stream` shows no reasoning, and keeps the response as it was before any hook.
        shown = self._responses[-1:] if self._reasoning is not None else ()
        return AgentTurn(
            self._reasoning,
            response_fields=next(map(_fields_of, shown), None),
            # A trace shows only the calls of `chat_model`, which names no provider.
            has_untraced_model=any(each.provider_name for each in self._responses),
        )

    def _finished(self, conversation_id: str, result: Any) -> None:
        self._histories[conversation_id] = result.all_messages()
        self._responses = [e for e in result.new_messages() if isinstance(e, ModelResponse)]

    def _arguments(self, conversation_id: str, given: dict[str, Any]) -> dict[str, Any]:
        history = self._histories.get(conversation_id)
        return given | {"message_history": history} if history else given

    def _gives_text(self, arguments: dict[str, Any]) -> bool:
        return arguments.get("output_type", self._agent.output_type) is str


def _fields_of(response: ModelResponse) -> dict[str, Any]:
    """They are flat, since parity does not look inside a stream's values."""
    # A call's id may be random, and a provider's own block is filled differently in a stream.
    said = (each for each in reply_of(response).parts if not isinstance(each, ToolCall | Opaque))
    return {
        "response.parts": repr(merged(said)),
        "response.finish_reason": response.finish_reason,
        "response.usage.input_tokens": response.usage.input_tokens,
        "response.usage.output_tokens": response.usage.output_tokens,
        **{f"response.metadata.{key}": each for key, each in (response.metadata or {}).items()},
    }


def _text(event: object) -> str:
    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
        return event.part.content
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
        return event.delta.content_delta
    return ""


def _thinking(event: object) -> str:
    if isinstance(event, PartStartEvent) and isinstance(event.part, ThinkingPart):
        return event.part.content
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, ThinkingPartDelta):
        return event.delta.content_delta or ""
    return ""
