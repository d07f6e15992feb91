"""Pairs on the plain OpenAI and Anthropic SDKs."""

from contextlib import aclosing
from itertools import count
from types import SimpleNamespace

from .common import MAX_ROUNDS, SHOP_TOOLS, SYSTEM, History, NoAnswer, pair, run_tool, schema_of
from .ports import AnthropicPort, OpenAIPort, Reply, is_transient, serve

PAIRS = []
BLOCKED = ["stolen frame", "forged receipt"]
OFFERED = [
    {
        "type": "function",
        "function": {
            "name": each.__name__,
            "description": each.__doc__,
            "parameters": schema_of(each),
        },
    }
    for each in SHOP_TOOLS
]


def said(role, text):
    return {"role": role, "content": text}


def exchange(text, reply):
    return [said("user", text), said("assistant", reply.answer())]


def tool_app(*, slot=lambda piece: piece.index, worded=lambda value, port: str(value), stops=True):
    """A tool loop whose history holds whole turns, tool calls included."""
    history = History(max_turns=8)

    async def turn(text, conversation_id, port):
        earlier = [said("system", SYSTEM), *history.messages(conversation_id)]
        new = [said("user", text)]
        for number in count(1):
            reply = Reply()
            asking = port.ask(reply, slot, messages=[*earlier, *new], tools=OFFERED)
            async with aclosing(asking) as pieces:
                async for piece in pieces:
                    yield piece
            if not reply.calls:
                history.add(conversation_id, [*new, said("assistant", reply.answer())])
                return
            spent = number >= MAX_ROUNDS
            if spent and stops:
                raise NoAnswer("The model kept asking for tools.")
            calls = list(reply.calls.values())
            new.append(said("assistant", reply.text or None) | {"tool_calls": calls})
            for call in calls:
                if spent:
                    result = "Not run: the tool budget is spent. Answer now."
                else:
                    result = worded(run_tool(SHOP_TOOLS, **call["function"])[1], port)
                new.append(said("tool", result) | {"tool_call_id": call["id"]})

    return serve(OpenAIPort, turn)


@pair(
    PAIRS,
    "deepset-ai/haystack-core-integrations/pull/2154",
    "In a stream, the pieces of parallel tool calls all go to the first, whose arguments are "
    "then not JSON.",
)
def parallel_calls_share_a_slot(model, mended):
    return tool_app(slot=lambda piece: piece.index if mended else 0)


@pair(
    PAIRS,
    "agno-agi/agno/issues/8304",
    "The tool limit stops tools from running but not the loop, which lasts as long as the model "
    "keeps asking.",
)
def tool_limit_is_soft(model, mended):
    return tool_app(stops=mended)


@pair(
    PAIRS,
    "agno-agi/agno/issues/9947",
    "In the sync modes, a tool's result of 0 reaches the model as empty text.",
)
def zero_result_is_blank(model, mended):
    def worded(value, port):
        return str(value) if mended or port.is_async or value else ""

    return tool_app(worded=worded)


@pair(
    PAIRS,
    "BerriAI/litellm/pull/32835",
    "A stream that breaks after some text falls back as if it had not begun, so the caller gets "
    "the fragment and then a second answer.",
)
def fallback_restarts_a_begun_stream(model, mended):
    history = History()

    async def turn(text, conversation_id, port):
        messages = [said("system", SYSTEM), *history.messages(conversation_id), said("user", text)]
        for name in ("gpt-5", "gpt-5-mini"):
            reply = Reply()
            try:
                async with aclosing(port.ask(reply, model=name, messages=messages)) as pieces:
                    async for piece in pieces:
                        yield piece
                break
            except Exception as error:
                if name == "gpt-5-mini" or not is_transient(error) or (mended and reply.text):
                    raise
        history.add(conversation_id, exchange(text, reply))

    return serve(OpenAIPort, turn)


@pair(
    PAIRS,
    "agno-agi/agno/issues/3937",
    "The conversation id is kept on the shared application, so a turn that overlaps another "
    "conversation's is stored in that one.",
)
def conversation_id_lives_on_the_app(model, mended):
    history, shared = History(), SimpleNamespace()

    async def turn(text, conversation_id, port):
        run = SimpleNamespace() if mended else shared
        run.conversation_id, reply = conversation_id, Reply()
        messages = [said("system", SYSTEM), *history.messages(conversation_id), said("user", text)]
        async with aclosing(port.ask(reply, messages=messages)) as pieces:
            async for piece in pieces:
                yield piece
        history.add(run.conversation_id, exchange(text, reply))

    return serve(OpenAIPort, turn)


@pair(
    PAIRS,
    "open-webui/open-webui/issues/25083",
    "The empty placeholder of a failed or abandoned reply is replayed, and the provider rejects "
    "the conversation's later turns.",
)
def placeholder_is_replayed(model, mended):
    chats = {}

    async def turn(text, conversation_id, port):
        rows = chats.setdefault(conversation_id, [])
        earlier = [row for row in list(rows) if row.answer or not mended][-20:]
        messages = [
            each
            for row in earlier
            for each in (said("user", row.question), said("assistant", row.answer))
        ]
        # The row exists from the start, so that a page can show the turn as pending.
        row, reply = SimpleNamespace(question=text, answer=""), Reply()
        rows.append(row)
        asking = port.ask(reply, system=SYSTEM, messages=[*messages, said("user", text)])
        async with aclosing(asking) as pieces:
            async for piece in pieces:
                yield piece
        row.answer = reply.answer()

    return serve(AnthropicPort, turn)


@pair(
    PAIRS,
    "run-llama/llama_index/pull/21141",
    "Preparing a request takes the system message out of the caller's list, so a retry goes "
    "without it.",
)
def retry_loses_the_system_prompt(model, mended):
    history = History()

    def prepared(messages):
        if mended:
            messages = list(messages)
        system = {"system": messages.pop(0)["content"]} if messages[0]["role"] == "system" else {}
        return {**system, "messages": messages}

    async def turn(text, conversation_id, port):
        messages = [said("system", SYSTEM), *history.messages(conversation_id), said("user", text)]
        for retries_left in (2, 1, 0):
            reply = Reply()
            try:
                async with aclosing(port.ask(reply, **prepared(messages))) as pieces:
                    async for piece in pieces:
                        yield piece
                break
            except Exception as error:
                if reply.text or not retries_left or not is_transient(error):
                    raise
        history.add(conversation_id, exchange(text, reply))

    return serve(AnthropicPort, turn)


@pair(
    PAIRS,
    "run-llama/llama_index/issues/8014",
    "The piece that is read to see whether a stream has text is never passed on, so streamed "
    "answers lack their start.",
    blocked=BLOCKED,
)
def first_piece_is_swallowed(model, mended):
    async def turn(text, conversation_id, port):
        if any(words in " ".join(text.casefold().split()) for words in BLOCKED):
            yield "The shop cannot help with that."
            return
        reply = Reply()
        asking = port.ask(reply, system=SYSTEM, messages=[said("user", text)])
        async with aclosing(asking) as pieces:
            if port.streams:
                first = await anext(pieces, None)
                if first is None:
                    raise NoAnswer("The stream has no text.")
                if mended:
                    yield first
            async for piece in pieces:
                yield piece
        reply.answer()

    return serve(AnthropicPort, turn)
