"""Pairs on the plain OpenAI and Anthropic SDKs."""

import json
from contextlib import closing

import anthropic
import openai

from pytest_advisors import ChatApp

from .common import MAX_ROUNDS, SYSTEM, History, TurnFailed, flat, pair, stock, storable

SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
APOLOGY = "Sorry, the service is unavailable. Please try again."


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": storable(text)}


def parsed(text):
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def run_tool(offered, name, arguments):
    if not offered or name != "stock":
        return "Error: there is no such tool."
    if not isinstance(arguments.get("item"), str):
        return "Error: the arguments must be a JSON object with a string 'item'."
    return stock(arguments["item"])


def app(turn):
    """Both modes from one generator, `turn(text, key, live)`."""

    def pieces(text, key, live):
        if not text.strip():
            yield "Please type a question."
            return
        yield from turn(text, key, live)

    return ChatApp(
        call=lambda text, key: "".join(pieces(text, key, False)),
        stream=lambda text, key: pieces(text, key, True),
    )


def relay(source, said):
    with closing(source):
        for piece in source:
            said.append(piece)
            yield piece


def remembered(answer, recall=None):
    history = History()

    def turn(text, key, live):
        past, said = history.messages(key), []
        messages = [*past, user(text)]
        yield from relay(answer(recall(messages) if recall else messages, live), said)
        history.add(key, [user(text), assistant("".join(said))])

    return app(turn)


class Completions:
    """Yields the text of an answer from Chat Completions, running tools on the way."""

    def __init__(self, tools=False, slot=lambda delta: delta.index):
        self.client = openai.OpenAI(max_retries=0)
        function = {"name": "stock", "description": stock.__doc__, "parameters": SCHEMA}
        self.extra = {"tools": [{"type": "function", "function": function}]} if tools else {}
        self.slot = slot

    def round(self, messages, live):
        ask = {"model": "gpt-5", "messages": messages, **self.extra}
        if not live:
            message = self.client.chat.completions.create(**ask).choices[0].message
            yield message.content or message.refusal or ""
            return [[c.id, c.function.name, c.function.arguments] for c in message.tool_calls or ()]
        calls, finished = {}, False
        with self.client.chat.completions.create(**ask, stream=True) as stream:
            for chunk in stream:
                for choice in chunk.choices:
                    finished = finished or bool(choice.finish_reason)
                    if text := choice.delta.content or choice.delta.refusal:
                        yield text
                    for delta in choice.delta.tool_calls or ():
                        call = calls.setdefault(self.slot(delta), ["", "", ""])
                        call[0] = delta.id or call[0]
                        if delta.function:
                            call[1] = delta.function.name or call[1]
                            call[2] += delta.function.arguments or ""
        if not finished:
            raise TurnFailed("The stream ended early.")
        return list(calls.values())

    def __call__(self, messages, live):
        messages = [{"role": "system", "content": SYSTEM}, *messages]
        for _ in range(MAX_ROUNDS):
            said = []
            with closing(self.round(messages, live)) as source:
                while True:
                    try:
                        said.append(next(source))
                    except StopIteration as end:
                        calls = end.value
                        break
                    yield said[-1]
            if not calls:
                return
            asked, results = [], []
            for call_id, name, raw in calls:
                arguments = parsed(raw)
                function = {"name": name, "arguments": json.dumps(arguments)}
                asked.append({"id": call_id, "type": "function", "function": function})
                result = run_tool(self.extra, name, arguments)
                results.append({"role": "tool", "tool_call_id": call_id, "content": result})
            request = {"role": "assistant", "content": "".join(said) or None, "tool_calls": asked}
            messages = [*messages, request, *results]
        raise TurnFailed("Too many tool rounds.")


class Messages:
    """The same on Anthropic's Messages API."""

    def __init__(self, tools=False, max_rounds=MAX_ROUNDS):
        self.client = anthropic.Anthropic(max_retries=0)
        tool = {"name": "stock", "description": stock.__doc__, "input_schema": SCHEMA}
        self.extra = {"tools": [tool]} if tools else {}
        self.max_rounds = max_rounds

    def __call__(self, messages, live):
        ask = {"model": "claude-sonnet-5", "max_tokens": 1024, "system": SYSTEM, **self.extra}
        rounds = 0
        while rounds != self.max_rounds:
            rounds += 1
            text, calls = "", {}
            if live:
                finished = False
                with self.client.messages.create(**ask, messages=messages, stream=True) as stream:
                    for event in stream:
                        if event.type == "message_stop":
                            finished = True
                        elif event.type == "content_block_start":
                            if (block := event.content_block).type == "tool_use":
                                calls[event.index] = [block.id, block.name, ""]
                        elif event.type == "content_block_delta":
                            if event.delta.type == "text_delta":
                                text += event.delta.text
                                yield event.delta.text
                            elif event.delta.type == "input_json_delta":
                                calls[event.index][2] += event.delta.partial_json
                if not finished:
                    raise TurnFailed("The stream ended early.")
            else:
                for block in self.client.messages.create(**ask, messages=messages).content:
                    if block.type == "text":
                        text += block.text
                    elif block.type == "tool_use":
                        calls[len(calls)] = [block.id, block.name, json.dumps(block.input)]
                yield text
            if not calls:
                return
            blocks, results = [{"type": "text", "text": text}] if text.strip() else [], []
            for call_id, name, raw in calls.values():
                arguments = parsed(raw)
                blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
                result = run_tool(self.extra, name, arguments)
                results.append({"type": "tool_result", "tool_use_id": call_id, "content": result})
            messages = [*messages, {"role": "assistant", "content": blocks}, user(results)]
        raise TurnFailed("Too many tool rounds.")


def parallel_calls(model, faulty):
    return remembered(Completions(tools=True, slot=lambda delta: 0 if faulty else delta.index))


def stream_retry(model, faulty):
    complete = Completions()

    def answer(messages, live):
        said = []
        try:
            yield from relay(complete(messages, live), said)
        except Exception as error:
            status = getattr(error, "status_code", 500)
            if (status < 500 and status != 429) or (any(said) and not faulty):
                raise
            yield from complete(messages, live)

    return remembered(answer)


def cached_apology(model, faulty):
    complete, cache = Completions(), {}

    def turn(text, key, live):
        if (key, text) in cache:
            yield cache[key, text]
            return
        said = []
        try:
            yield from relay(complete([user(text)], live), said)
        except openai.APIError:
            if any(said):
                raise
            yield APOLOGY
            if not faulty:
                return
            said = [APOLOGY]
        if "".join(said).strip():
            cache[key, text] = "".join(said)

    return app(turn)


def overlapping_saves(model, faulty):
    complete, history = Completions(), History()

    def turn(text, key, live):
        turns, said = history.turns(key), []
        yield from relay(complete([*flat(turns), user(text)], live), said)
        new = [user(text), assistant("".join(said))]
        if faulty:
            history.replace(key, [*turns, new])
        else:
            history.add(key, new)

    return app(turn)


def tag_filter(model, faulty):
    complete = Completions()

    def answer(messages, live):
        held, thinking = "", False
        with closing(complete(messages, live)) as source:
            for piece in source:
                held += piece
                while (tag := "</think>" if thinking else "<think>") in held:
                    before, _, held = held.partition(tag)
                    if before and not thinking:
                        yield before
                    thinking = not thinking
                keep = max(n for n in range(len(tag)) if held.endswith(tag[:n]))
                ready, held = held[: len(held) - keep], held[len(held) - keep :]
                if ready and not thinking:
                    yield ready
        if held and not thinking and not faulty:
            yield held

    return remembered(answer)


def empty_reply(model, faulty):
    answer, history = Messages(), History()

    def turn(text, key, live):
        said = []
        yield from relay(answer([*history.messages(key), user(text)], live), said)
        reply = "".join(said)
        kept = reply if faulty else storable(reply)
        history.add(key, [user(text), {"role": "assistant", "content": kept}])

    return app(turn)


def window_start(model, faulty):
    def window(messages):
        kept = messages[-8:]
        return kept if faulty or kept[0]["role"] == "user" else kept[1:]

    return remembered(Messages(), window)


def tool_limit(model, faulty):
    return remembered(Messages(tools=True, max_rounds=None if faulty else MAX_ROUNDS))


PAIRS = [
    pair(
        "parallel_calls_merge",
        "mcowger/plexus/issues/691",
        "Parallel tool calls in a stream share one slot and merge into one unreadable call.",
        parallel_calls,
    ),
    pair(
        "retry_repeats_the_start",
        "HKUDS/nanobot/issues/4038",
        "A stream that breaks after some text is retried, and the caller gets both attempts.",
        stream_retry,
    ),
    pair(
        "apology_is_cached",
        "Aharshi3614/Devwhisper/issues/293",
        "The apology for an outage is cached and replayed after the provider recovers.",
        cached_apology,
    ),
    pair(
        "last_save_wins",
        "open-webui/open-webui/issues/28742",
        "A turn writes back the history that it read, erasing a turn that finished meanwhile.",
        overlapping_saves,
    ),
    pair(
        "tag_filter_never_flushes",
        "ollama/ollama/issues/18009",
        "The end of a reply is lost if it looks like the start of a reasoning tag.",
        tag_filter,
    ),
    pair(
        "empty_reply_is_replayed",
        "boldsoftware/shelley/issues/3",
        "An empty reply is stored, and the provider rejects every later turn.",
        empty_reply,
    ),
    pair(
        "window_starts_with_assistant",
        "spring-projects/spring-ai/issues/2759",
        "Once the window is full, the conversation that is sent opens with an assistant message.",
        window_start,
    ),
    pair(
        "tool_loop_has_no_limit",
        "n8n-io/n8n/pull/10735",
        "The tool loop runs for as long as the model asks for tools.",
        tool_limit,
    ),
]
