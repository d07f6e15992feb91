"""A pydantic-ai agent as a ChatApp."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic_ai import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta

from pytest_advisors.checks._chat_app import ChatApp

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

    async def run(self, turn: Any, conversation_id: str, /, **arguments: Any) -> str:
        result = await self._agent.run(turn, **self._arguments(conversation_id, arguments))
        self._histories[conversation_id] = result.all_messages()
        return str(result.output)

    async def run_stream(
        self, turn: Any, conversation_id: str, /, **arguments: Any
    ) -> AsyncIterator[str]:
        arguments = self._arguments(conversation_id, arguments)
        async with self._agent.run_stream(turn, **arguments) as result:
            if self._gives_text(arguments):
                async for text in result.stream_text(delta=True, debounce_by=None):
                    yield text
            else:
                yield str(await result.get_output())
        self._histories[conversation_id] = result.all_messages()

    async def run_stream_events(
        self, turn: Any, conversation_id: str, /, **arguments: Any
    ) -> AsyncIterator[str]:
        arguments = self._arguments(conversation_id, arguments)
        async with self._agent.run_stream_events(turn, **arguments) as events:
            async for event in events:
                yield _text(event) if self._gives_text(arguments) else ""
        if not self._gives_text(arguments):
            yield str(events.result.output)
        self._histories[conversation_id] = events.result.all_messages()

    def _arguments(self, conversation_id: str, given: dict[str, Any]) -> dict[str, Any]:
        history = self._histories.get(conversation_id)
        return given | {"message_history": history} if history else given

    def _gives_text(self, arguments: dict[str, Any]) -> bool:
        return arguments.get("output_type", self._agent.output_type) is str


def _text(event: object) -> str:
    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
        return event.part.content
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
        return event.delta.content_delta
    return ""
