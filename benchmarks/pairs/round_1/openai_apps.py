"""Pairs on the plain OpenAI SDK. Each faulty class overrides one step of its sound twin."""

import asyncio
import time
import unicodedata

import openai

from .common import (
    KERNEL,
    LANGCHAIN4J,
    LIBRECHAT,
    SYSTEM,
    VERCEL,
    flat,
    pair,
    repair_status,
    run_tool,
    schema_of,
    stock,
)
from .sdk import NO_POOLING, Bot, Call, parsed

BLOCKED = ["lockpick", "stolen bike"]
ENDINGS = ("stop", "tool_calls")
TRANSIENT = (openai.RateLimitError, openai.InternalServerError, openai.APIConnectionError)


class OpenAIBot(Bot):
    def __init__(self):
        super().__init__()
        self.create = openai.OpenAI(max_retries=0).chat.completions.create
        client = openai.AsyncOpenAI(max_retries=0, default_headers=NO_POOLING)
        self.acreate = client.chat.completions.create

    def messages(self, past, turn):
        return [{"role": "system", "content": SYSTEM}, *past, *turn]

    def request(self, past, turn):
        request = {"model": "gpt-5-mini", "messages": self.messages(past, turn)}
        for each in self.tools:
            function = {
                "name": each.__name__,
                "description": each.__doc__,
                "parameters": schema_of(each),
            }
            request.setdefault("tools", []).append({"type": "function", "function": function})
        return request

    def read(self, completion, reply):
        choice = completion.choices[0]
        reply.text = choice.message.content or choice.message.refusal or ""
        reply.whole = choice.finish_reason in ENDINGS
        for index, call in enumerate(choice.message.tool_calls or ()):
            reply.calls[index] = Call(call.id, call.function.name, call.function.arguments)

    def absorb(self, chunk, reply):
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        if choice.finish_reason:
            reply.whole = choice.finish_reason in ENDINGS
        for fragment in choice.delta.tool_calls or ():
            call = reply.calls.setdefault(self.slot(fragment), Call())
            call.id = fragment.id or call.id
            if fragment.function:
                call.name = fragment.function.name or call.name
                call.arguments += fragment.function.arguments or ""
        piece = choice.delta.content or choice.delta.refusal or ""
        reply.text += piece
        return piece

    def slot(self, fragment):
        return fragment.index

    def tool_round(self, reply):
        calls, results = [], []
        for call in reply.calls.values():
            function = {"name": call.name, "arguments": call.arguments or "{}"}
            calls.append({"id": call.id, "type": "function", "function": function})
            result, _ = run_tool(self.tools, call.name, parsed(call.arguments))
            results.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return [{"role": "assistant", "content": reply.text or None, "tool_calls": calls}, *results]


class Workshop(OpenAIBot):
    tools = (repair_status,)


class WorkshopJoiningRounds(Workshop):
    def remember(self, conversation_id, turn, rounds, streaming):
        if streaming:
            turn[-1]["content"] = "".join(each.text for each in rounds)
        super().remember(conversation_id, turn, rounds, streaming)


class Counter(OpenAIBot):
    tools = (stock, repair_status)
    turns = 0

    def remember(self, conversation_id, turn, rounds, streaming):
        """Each question stands alone."""


class CounterWithOneSlot(Counter):
    def slot(self, fragment):
        return 0


class Budgeted(OpenAIBot):
    """Sends as many of the newest turns as fit a budget of characters and a count."""

    modes = ("call", "stream")
    budget = 6000
    turns = 6

    def recall(self, conversation_id):
        return self.history.newest(conversation_id, self.turns + 1)

    def fitted(self, groups):
        kept, room = [], self.budget
        for group in reversed(groups[-self.turns :]):
            room -= sum(len(message["content"] or "") for message in group)
            if room < 0 and kept:
                break
            kept.insert(0, group)
        return flat(kept)

    def messages(self, past, turn):
        return super().messages(self.fitted(past), turn)


class BudgetedWithInstructions(Budgeted):
    def messages(self, past, turn):
        return [*self.fitted([[{"role": "system", "content": SYSTEM}], *past]), *turn]


class Retrying(OpenAIBot):
    """Tries a second model once when the first is busy or down."""

    modes = ("call", "acall")

    def second_request(self, past, turn):
        return self.request(past, turn) | {"model": "gpt-5-nano"}

    def send(self, past, turn):
        try:
            return super().send(past, turn)
        except TRANSIENT:
            time.sleep(0.002)
            return self.create(**self.second_request(past, turn))

    async def asend(self, past, turn):
        try:
            return await super().asend(past, turn)
        except TRANSIENT:
            await asyncio.sleep(0.002)
            return await self.acreate(**self.second_request(past, turn))


class RetryingFromTheTop(Retrying):
    def second_request(self, past, turn):
        turn.append(dict(turn[0]))
        return super().second_request(past, turn)


class Moderated(OpenAIBot):
    def refusal(self, text, streaming):
        plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
        if any(word in plain for word in BLOCKED):
            return "Sorry, I cannot help with that."


class ModeratedOnCalls(Moderated):
    def refusal(self, text, streaming):
        return None if streaming else super().refusal(text, streaming)


PAIRS = [
    pair(
        "preamble_is_stored_twice",
        f"{KERNEL}/issues/13290",
        "On a stream, text that came with a tool call is stored again at the front of the final "
        "answer.",
        WorkshopJoiningRounds.build,
        Workshop.build,
    ),
    pair(
        "parallel_calls_are_merged",
        f"{VERCEL}/issues/3068",
        "On a stream, the fragments of parallel tool calls are joined into one call with "
        "unreadable arguments.",
        CounterWithOneSlot.build,
        Counter.build,
    ),
    pair(
        "instructions_fall_out_of_the_window",
        f"{LIBRECHAT}/issues/5466",
        "The system message is trimmed like the oldest turn once the conversation fills the "
        "window.",
        BudgetedWithInstructions.build,
        Budgeted.build,
    ),
    pair(
        "retry_repeats_the_question",
        f"{LANGCHAIN4J}/pull/6435",
        "A retry adds the user's message again, so it is sent and stored twice.",
        RetryingFromTheTop.build,
        Retrying.build,
    ),
    pair(
        "streams_skip_moderation",
        f"{LANGCHAIN4J}/issues/2779",
        "Blocked words are refused on calls, but reach the model on streams.",
        ModeratedOnCalls.build,
        Moderated.build,
        blocked=BLOCKED,
    ),
]
