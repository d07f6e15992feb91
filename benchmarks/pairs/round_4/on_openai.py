"""Pairs on the plain OpenAI SDK."""

import inspect
import json

import openai

from .common import RULES, TurnFailed, Turns, describe_part, list_bikes, not_blank, pair
from .driving import Ask, Reply, app, assistant, client_options, user

MODEL, SPARE_MODEL = "gpt-5", "gpt-5-mini"
SYSTEM = {"role": "system", "content": RULES}
MAX_ROUNDS = 5
FUNCTIONS = {function.__name__: function for function in (list_bikes, describe_part)}


def _schema(function):
    parameters = inspect.signature(function).parameters
    shape = {
        "type": "object",
        "properties": {name: {"type": "string"} for name in parameters},
        "required": [name for name, each in parameters.items() if each.default is each.empty],
        "additionalProperties": False,
    }
    about = {"name": function.__name__, "description": function.__doc__, "parameters": shape}
    return {"type": "function", "function": about}


TOOLS = [_schema(function) for function in FUNCTIONS.values()]


class Completions:
    def __init__(self):
        self.create = openai.OpenAI(**client_options()).chat.completions.create
        self.acreate = openai.AsyncOpenAI(**client_options()).chat.completions.create

    def whole(self, response):
        reply = Reply(finished=True)
        self._take(reply, response.choices[0].message)
        return reply

    def absorb(self, reply, event):
        if not event.choices:
            return ""
        reply.finished |= bool(event.choices[0].finish_reason)
        return self._take(reply, event.choices[0].delta)

    def _take(self, reply, part):
        for place, piece in enumerate(part.tool_calls or ()):
            blank = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
            call = reply.calls.setdefault(getattr(piece, "index", place), blank)
            call["id"] = piece.id or call["id"]
            if piece.function:
                call["function"]["name"] += piece.function.name or ""
                call["function"]["arguments"] += piece.function.arguments or ""
        text = part.content or part.refusal or ""
        reply.text += text
        return text


class Responses:
    def __init__(self):
        self.create = openai.OpenAI(**client_options()).responses.create
        self.acreate = openai.AsyncOpenAI(**client_options()).responses.create

    def whole(self, response):
        parts = [p for item in response.output if item.type == "message" for p in item.content]
        text = "".join(p.refusal if p.type == "refusal" else p.text for p in parts)
        return Reply(text, finished=response.status in ("completed", "incomplete"), id=response.id)

    def absorb(self, reply, event):
        if event.type in ("response.completed", "response.incomplete"):
            reply.finished, reply.id = True, event.response.id
        if event.type in ("response.output_text.delta", "response.refusal.delta"):
            reply.text += event.delta
            return event.delta
        return ""


def run_tool(name, raw, unreadable_is_empty=False):
    if name not in FUNCTIONS:
        return f"Error: there is no tool {name!r}. Use one of: {', '.join(FUNCTIONS)}."
    try:
        arguments = json.loads(raw.strip() or "{}")
    except (ValueError, RecursionError):
        if not unreadable_is_empty:
            return "Error: the arguments are not valid JSON. Send them again."
        arguments = {}
    if not isinstance(arguments, dict) or not all(isinstance(v, str) for v in arguments.values()):
        return "Error: the arguments must be an object of strings."
    try:
        inspect.signature(FUNCTIONS[name]).bind(**arguments)
    except TypeError as error:
        return f"Error: {error}."
    return FUNCTIONS[name](**arguments)


def asking_for_tools(reply):
    return {**assistant(reply.text or None), "tool_calls": list(reply.calls.values())}


def tool_round(reply, **options):
    yield asking_for_tools(reply)
    for call in reply.calls.values():
        result = run_tool(call["function"]["name"], call["function"]["arguments"], **options)
        yield {"role": "tool", "tool_call_id": call["id"], "content": result}


def with_tools(messages, **extras):
    return Ask({"model": MODEL, "messages": [SYSTEM, *messages], "tools": TOOLS, **extras})


def stock_bot(model, mended):
    turns = Turns(keep=10)

    def turn(text, conversation_id, mode):
        history, new = turns.read(conversation_id), [user(text)]
        for _ in range(MAX_ROUNDS):
            reply = yield with_tools(history + new)
            text_wins = not mended and mode == "acall" and reply.text
            if text_wins or not reply.calls:
                turns.add(conversation_id, [*new, assistant(not_blank(reply.text, "reply"))])
                return reply.text
            new += tool_round(reply)
        raise TurnFailed("The model kept asking for tools.")

    return app(Completions(), turn, ("call", "acall"))


def one_shot_bot(model, mended):
    def turn(text, conversation_id, mode):
        messages = [user(text)]
        for _ in range(MAX_ROUNDS):
            reply = yield with_tools(messages)
            if not reply.calls:
                return not_blank(reply.text, "reply")
            messages += tool_round(reply, unreadable_is_empty=not mended)
        raise TurnFailed("The model kept asking for tools.")

    return app(Completions(), turn)


def failsafe_bot(model, mended):
    turns = Turns(keep=10)

    def turn(text, conversation_id, mode):
        history, new = turns.read(conversation_id), [user(text)]
        for _ in range(MAX_ROUNDS):
            reply = yield with_tools(history + new)
            if not reply.calls:
                answer = not_blank(reply.text, "reply")
                break
            new += tool_round(reply)
        else:
            reply = yield with_tools(history + new, tool_choice="none")
            answer = reply.text if reply.text.strip() else "I could not finish looking that up."
        last = asking_for_tools(reply) if reply.calls and not mended else assistant(answer)
        turns.add(conversation_id, [*new, last])
        return answer

    return app(Completions(), turn)


def fallback_bot(model, mended):
    turns = Turns(keep=12)
    passing = (openai.RateLimitError, openai.InternalServerError, openai.APIConnectionError)

    def answered(messages):
        first = Ask({"model": MODEL, "messages": messages})
        try:
            return (yield first)
        except passing:
            if first.shown:
                raise
        return (yield Ask({"model": SPARE_MODEL, "messages": messages}))

    def turn(text, conversation_id, mode):
        try:
            reply = yield from answered([SYSTEM, *turns.read(conversation_id), user(text)])
        except Exception:
            if not mended and mode in ("stream", "astream"):
                turns.add(conversation_id, [user(text), assistant("")])
            raise
        turns.add(conversation_id, [user(text), assistant(not_blank(reply.text, "reply"))])
        return reply.text

    return app(Completions(), turn)


def responses_bot(model, mended):
    turns, latest = Turns(), {}

    def turn(text, conversation_id, mode):
        messages = [*turns.read(conversation_id), user(text)]
        body = {"model": MODEL, "instructions": RULES, "input": messages}
        if not mended and conversation_id in latest:
            body["previous_response_id"] = latest[conversation_id]
        reply = yield Ask(body)
        turns.add(conversation_id, [user(text), assistant(not_blank(reply.text, "reply"))])
        latest[conversation_id] = reply.id
        return reply.text

    return app(Responses(), turn)


PAIRS = [
    pair(
        "async_text_discards_tool_calls",
        "crewAIInc/crewAI/pull/4795",
        "In the async mode, text that comes with tool calls is taken for the answer and the tools "
        "never run.",
        stock_bot,
    ),
    pair(
        "unreadable_arguments_become_empty",
        "strands-agents/harness-sdk/issues/2051",
        "Tool arguments that are not JSON are silently replaced with none, and the tool runs on "
        "its defaults.",
        one_shot_bot,
    ),
    pair(
        "failsafe_stores_unanswered_calls",
        "microsoft/agent-framework/issues/1366",
        "Tool calls in the reply after the round limit are stored without results, so the "
        "provider rejects every later turn.",
        failsafe_bot,
    ),
    pair(
        "failed_stream_stores_blank_reply",
        "NVIDIA-NeMo/Guardrails/issues/1771",
        "A stream that fails leaves its turn in the history with an empty assistant message.",
        fallback_bot,
    ),
    pair(
        "history_sent_beside_server_thread",
        "microsoft/agent-framework/issues/7955",
        "The local history is sent along with the id of the provider's stored thread, so the "
        "model reads earlier turns several times.",
        responses_bot,
    ),
]
