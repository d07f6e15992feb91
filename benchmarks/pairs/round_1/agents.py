"""Pairs on LangChain and pydantic-ai agents."""

import asyncio
from contextlib import aclosing, contextmanager
from functools import partial

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelCallLimitMiddleware
from langchain_core.messages import HumanMessage
from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, UsageLimits
from pydantic_ai.capabilities import AbstractCapability

from pytest_advisors import ChatApp
from pytest_advisors.integrations import langchain as on_langchain
from pytest_advisors.integrations import pydantic_ai as on_pydantic_ai

from .common import (
    LANGCHAIN4J,
    LIBRECHAT,
    MAX_ROUNDS,
    PARAGRAPH,
    SPRING,
    SYSTEM,
    History,
    NoAnswer,
    pair,
    repair_status,
    require_text,
    stock,
)

TURNS = 10


class EmptyReply(NoAnswer):
    pass


class CheckReplies(AgentMiddleware):
    """Fails on a cut or empty reply, and has unreadable arguments answered as missing ones."""

    def wrap_model_call(self, request, handler):
        return self._checked(handler(request))

    async def awrap_model_call(self, request, handler):
        return self._checked(await handler(request))

    def _checked(self, response):
        message = response.result[0]
        if message.response_metadata.get("finish_reason") not in ("stop", "tool_calls", "refusal"):
            raise NoAnswer("The reply was cut off or withheld.")
        message.tool_calls += [
            {"type": "tool_call", "id": call["id"], "name": call["name"], "args": {}}
            for call in message.invalid_tool_calls
        ]
        message.invalid_tool_calls = []
        if not message.tool_calls and not message.text.strip():
            raise EmptyReply("The reply was empty.")
        return response


def shop_agent(model, *, bounded=True):
    limit = [ModelCallLimitMiddleware(run_limit=MAX_ROUNDS, exit_behavior="error")]
    return create_agent(
        on_langchain.chat_model(model),
        tools=[stock, repair_status],
        system_prompt=SYSTEM,
        middleware=[*(limit if bounded else []), CheckReplies()],
    )


class LangChainChat:
    def __init__(self, model):
        self.agent = shop_agent(model)
        self.history = History()

    @classmethod
    def build(cls, model):
        chat = cls(model)
        return ChatApp(call=chat.call, acall=chat.acall)

    @contextmanager
    def turn(self, text, conversation_id):
        """Gives the history and the new turn, which is saved if the block ends well."""
        turn = [HumanMessage(text)]
        yield self.history.messages(conversation_id, TURNS), turn
        self.history.add(conversation_id, turn)

    def call(self, text, conversation_id):
        require_text(text)
        with self.turn(text, conversation_id) as (past, turn):
            state = self.agent.invoke({"messages": past + turn})
            turn += state["messages"][len(past) + 1 :]
        return str(turn[-1].text)

    async def acall(self, text, conversation_id):
        require_text(text)
        with self.turn(text, conversation_id) as (past, turn):
            state = await self.agent.ainvoke({"messages": past + turn})
            turn += state["messages"][len(past) + 1 :]
        return str(turn[-1].text)


class AdvancingOnEmptyReplies(LangChainChat):
    @contextmanager
    def turn(self, text, conversation_id):
        try:
            with super().turn(text, conversation_id) as messages:
                yield messages
        except EmptyReply:
            self.history.advance(conversation_id)
            raise


class SavingAsItGoes(LangChainChat):
    @contextmanager
    def turn(self, text, conversation_id):
        past, turn = self.history.messages(conversation_id, 2 * TURNS), [HumanMessage(text)]
        question = self.history.add(conversation_id, turn)
        try:
            yield past, turn
        except BaseException:
            self.history.erase(question)
            raise
        self.history.add(conversation_id, turn[1:])


class WholeReplies(AbstractCapability):
    async def after_model_request(self, ctx, *, request_context, response):
        if response.finish_reason not in ("stop", "tool_call"):
            raise NoAnswer("The reply was cut off or withheld.")
        if not response.tool_calls and not (response.text or "").strip():
            raise EmptyReply("The reply was empty.")
        return response


def text_of(event):
    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
        return event.part.content
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
        return event.delta.content_delta
    return ""


class PydanticChat:
    def __init__(self, model):
        self.agent = Agent(
            on_pydantic_ai.chat_model(model),
            instructions=SYSTEM,
            tools=[stock, repair_status],
            retries=3,
            capabilities=[WholeReplies()],
        )
        self.history = History()

    @classmethod
    def build(cls, model):
        chat = cls(model)
        return ChatApp(acall=chat.acall, astream=chat.astream)

    def settings(self, conversation_id):
        return {
            "message_history": self.history.messages(conversation_id, TURNS),
            "usage_limits": UsageLimits(request_limit=MAX_ROUNDS),
        }

    def is_worth_sending(self, piece):
        return bool(piece)

    async def acall(self, text, conversation_id):
        require_text(text)
        result = await self.agent.run(text, **self.settings(conversation_id))
        self.history.add(conversation_id, result.new_messages())
        return result.output

    async def astream(self, text, conversation_id):
        require_text(text)
        in_text = False
        async with self.agent.run_stream_events(text, **self.settings(conversation_id)) as events:
            async for event in events:
                if self.is_worth_sending(piece := text_of(event)):
                    in_text = True
                    yield piece
                elif event.event_kind == "function_tool_call" and in_text:
                    in_text = False
                    yield PARAGRAPH
                elif event.event_kind == "agent_run_result":
                    self.history.add(conversation_id, event.result.new_messages())


class SkippingBlankPieces(PydanticChat):
    def is_worth_sending(self, piece):
        return bool(piece.strip())


class AdvancingOnAbort(PydanticChat):
    async def astream(self, text, conversation_id):
        try:
            async with aclosing(super().astream(text, conversation_id)) as pieces:
                async for piece in pieces:
                    yield piece
        except (GeneratorExit, asyncio.CancelledError):
            self.history.advance(conversation_id)
            raise


PAIRS = [
    pair(
        "tool_loop_has_no_limit",
        f"{SPRING}/issues/3333",
        "A model that keeps asking for tools is called again and again, with no limit of the "
        "application's own.",
        partial(shop_agent, bounded=False),
        shop_agent,
    ),
    pair(
        "empty_reply_orphans_the_history",
        f"{LIBRECHAT}/issues/7614",
        "An empty reply moves the conversation to a turn that was never saved, so all earlier "
        "turns are lost.",
        AdvancingOnEmptyReplies.build,
        LangChainChat.build,
    ),
    pair(
        "overlapping_turns_interleave",
        f"{LANGCHAIN4J}/issues/1966",
        "Question and answer are saved apart, so overlapping turns of one conversation see each "
        "other's open question and are stored interleaved.",
        SavingAsItGoes.build,
        LangChainChat.build,
    ),
    pair(
        "blank_pieces_are_dropped",
        f"{LANGCHAIN4J}/issues/1218",
        "Streamed pieces that hold only white space never reach the caller, so words run together.",
        SkippingBlankPieces.build,
        PydanticChat.build,
    ),
    pair(
        "abort_loses_the_history",
        f"{LIBRECHAT}/issues/1509",
        "After the caller abandons a stream, the next turn is sent without any earlier turn.",
        AdvancingOnAbort.build,
        PydanticChat.build,
    ),
]
