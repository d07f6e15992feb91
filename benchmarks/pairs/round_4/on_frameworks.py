"""Pairs that are a LangChain or a pydantic-ai agent."""

import asyncio
import itertools

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import (
    Agent,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    UserPromptPart,
)

from pytest_advisors import ChatApp
from pytest_advisors.integrations.langchain import chat_model as langchain_model
from pytest_advisors.integrations.pydantic_ai import chat_model as pydantic_model

from .common import (
    RULES,
    SECRETS,
    TurnFailed,
    Turns,
    describe_part,
    has_secret,
    masked,
    not_blank,
    pair,
)


class UsableReplies(AgentMiddleware):
    """Fails on an empty reply, and has cut or unreadable calls answered with an error."""

    def wrap_model_call(self, request, handler):
        return self._checked(handler(request).result[-1])

    async def awrap_model_call(self, request, handler):
        return self._checked((await handler(request)).result[-1])

    def _checked(self, message):
        good, bad = message.tool_calls, message.invalid_tool_calls
        if not good and not bad:
            not_blank(message.text, "reply")
        if message.response_metadata.get("finish_reason") == "length":
            good, bad = [], [*good, *bad]
        # The tool's required argument is missing from these, so they fail its validation.
        rejected = [
            {**call, "type": "tool_call", "args": {"unreadable": str(call["args"])}} for call in bad
        ]
        calls = good + [{k: v for k, v in call.items() if k != "error"} for call in rejected]
        return message.model_copy(update={"tool_calls": calls, "invalid_tool_calls": []})


class StepLimit(AgentMiddleware):
    """Allows a turn eight model calls."""

    def __init__(self, mended=True):
        super().__init__()
        self._mended = mended
        self._steps = itertools.count()

    def before_model(self, state, runtime):
        if self._mended:
            turn = itertools.takewhile(lambda m: m.type != "human", reversed(state["messages"]))
            steps = sum(message.type == "ai" for message in turn)
        else:
            steps = next(self._steps)
        if steps >= 8:
            raise TurnFailed("The agent reached its step limit.")


def parts_agent(model, mended=True):
    layers = [StepLimit(mended), UsableReplies()]
    return create_agent(
        langchain_model(model), [describe_part], system_prompt=RULES, middleware=layers
    )


def replaying_bot(model, mended):
    """Stores each tool round as one record, and rebuilds the messages from it."""
    agent, turns = parts_agent(model), Turns(keep=10)
    field = "id" if mended else "name"

    def records(messages):
        for place, message in enumerate(messages):
            if message.type == "human":
                yield {"question": message.text}
            elif message.type == "ai":
                calls = message.tool_calls
                results = {m.tool_call_id: m for m in messages[place + 1 : place + 1 + len(calls)]}
                yield {
                    "text": message.text,
                    "calls": [{"id": call["id"], "name": call["name"]} for call in calls],
                    "inputs": {call[field]: call["args"] for call in calls},
                    "outputs": {call[field]: results[call["id"]] for call in calls},
                }

    def replayed(conversation_id):
        for record in turns.read(conversation_id):
            if "question" in record:
                yield HumanMessage(record["question"])
                continue
            calls = [{**call, "args": record["inputs"][call[field]]} for call in record["calls"]]
            yield AIMessage(record["text"], tool_calls=calls)
            for call in calls:
                result = record["outputs"][call[field]]
                yield ToolMessage(result.text, tool_call_id=call["id"], status=result.status)

    def finish(conversation_id, sent, state):
        turns.add(conversation_id, records(state["messages"][len(sent) - 1 :]))
        return str(state["messages"][-1].text)

    def call(text, conversation_id):
        sent = [*replayed(conversation_id), HumanMessage(text)]
        return finish(conversation_id, sent, agent.invoke({"messages": sent}))

    async def acall(text, conversation_id):
        sent = [*replayed(conversation_id), HumanMessage(text)]
        return finish(conversation_id, sent, await agent.ainvoke({"messages": sent}))

    return ChatApp(call=call, acall=acall)


def plain_agent(model, **settings):
    # Without retries, an empty reply or a stray tool call fails the turn and is never sent back.
    return Agent(pydantic_model(model), instructions=RULES, retries=0, **settings)


def instructed_agent(model, mended):
    return plain_agent(model, system_prompt=() if mended else RULES)


def remembering(answer, prepare=str):
    """An application that keeps ten turns around `await answer(text, history, conversation_id)`."""
    turns = Turns(keep=10)

    async def acall(text, conversation_id):
        text = prepare(text)
        reply = not_blank(await answer(text, turns.read(conversation_id), conversation_id), "reply")
        turn = [ModelRequest([UserPromptPart(text)]), ModelResponse([TextPart(reply)])]
        turns.add(conversation_id, turn)
        return reply

    def call(text, conversation_id):
        return asyncio.run(acall(text, conversation_id))

    return ChatApp(call=call, acall=acall)


def line_filter_bot(model, mended):
    agent = plain_agent(model)

    async def answer(text, history, conversation_id):
        raw = not_blank((await agent.run(text, message_history=history)).output, "reply")
        kept = "".join(line for line in raw.splitlines(keepends=True) if not has_secret(line))
        if kept.strip():
            return kept
        return "That answer was withheld." if mended else raw

    return remembering(answer, prepare=masked)


def relay_bot(model, mended):
    """Gathers a streamed reply into one message, as a bot for a chat service does."""
    agent, outboxes = plain_agent(model), {}

    async def answer(text, history, conversation_id):
        outbox = [] if mended else outboxes.setdefault(conversation_id, [])

        async def gather(context, events):
            async for event in events:
                if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                    outbox.append(event.part.content)
                elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                    outbox.append(event.delta.content_delta)

        try:
            await agent.run(text, message_history=history, event_stream_handler=gather)
            return "".join(outbox)
        finally:
            outbox.clear()

    return remembering(answer)


PAIRS = [
    pair(
        "tool_records_keyed_by_name",
        "langgenius/dify/issues/32450",
        "A round's tool data is stored by tool name, so two calls of one tool are both replayed "
        "with the last one's arguments and result.",
        replaying_bot,
    ),
    pair(
        "step_count_never_reset",
        "crewAIInc/crewAI/issues/4389",
        "The step counter carries over between turns, so after eight model calls in all, every "
        "turn hits the limit.",
        parts_agent,
    ),
    pair(
        "instructions_sent_twice",
        "microsoft/agent-framework/issues/1258",
        "Two layers each add the instructions, so the model gets them twice.",
        instructed_agent,
    ),
    pair(
        "emptied_reply_falls_back_to_raw",
        "mastra-ai/mastra/pull/20998",
        "When the filter removes the whole reply, the caller gets the unfiltered text instead.",
        line_filter_bot,
        secrets=SECRETS,
    ),
    pair(
        "overlapping_turns_share_outbox",
        "letta-ai/lettabot/issues/488",
        "Overlapping turns of a conversation gather their replies in one buffer, so one caller "
        "gets the other's text.",
        relay_bot,
    ),
]
