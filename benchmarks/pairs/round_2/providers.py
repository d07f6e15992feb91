"""Three provider APIs behind one shape, and the four modes of an application on any of them.

An application is a generator `turn(text, conversation_id)`. It yields an `Ask` for each model call,
is sent the `Reply` or thrown the error, and returns the answer. It may yield text of its own.
"""

import inspect
import json
from contextlib import closing
from dataclasses import dataclass, field

from .common import SYSTEM, NoAnswer

# A pooled async connection belongs to one event loop, and callers may use several.
CLIENT = {"max_retries": 0, "default_headers": {"Connection": "close"}}


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class Reply:
    text: str = ""
    calls: dict[int, Call] = field(default_factory=dict)
    ending: str | None = None
    streamed: bool = False


@dataclass
class Ask:
    request: dict
    shown: bool = False
    """Whether any of the reply has reached the caller."""


def schema(function):
    parameters = inspect.signature(function).parameters
    return {
        "type": "object",
        "properties": {name: {"type": "string"} for name in parameters},
        "required": [name for name, each in parameters.items() if each.default is each.empty],
    }


def parsed(arguments):
    """A call's arguments, or None if they are not a JSON object."""
    try:
        value = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


class ChatCompletions:
    whole_endings = ("stop", "tool_calls")

    def __init__(self):
        import openai

        self.errors = openai.APIError
        self.create = openai.OpenAI(**CLIENT).chat.completions.create
        self.acreate = openai.AsyncOpenAI(**CLIENT).chat.completions.create

    def request(self, messages, tools):
        request = {"model": "gpt-5", "messages": [{"role": "system", "content": SYSTEM}, *messages]}
        if tools:
            request["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": each.__name__,
                        "description": each.__doc__,
                        "parameters": schema(each),
                    },
                }
                for each in tools
            ]
        return request

    def read(self, completion):
        choice = completion.choices[0]
        calls = {
            index: Call(each.id, each.function.name, each.function.arguments)
            for index, each in enumerate(choice.message.tool_calls or ())
        }
        text = choice.message.content or choice.message.refusal or ""
        return Reply(text, calls, choice.finish_reason)

    def slot(self, fragment):
        return fragment.index

    def feed(self, reply, chunk):
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        reply.ending = choice.finish_reason or reply.ending
        for fragment in choice.delta.tool_calls or ():
            call = reply.calls.setdefault(self.slot(fragment), Call())
            call.id = fragment.id or call.id
            if fragment.function:
                call.name = fragment.function.name or call.name
                call.arguments += fragment.function.arguments or ""
        return choice.delta.content or choice.delta.refusal or ""

    def tool_round(self, reply, results):
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in reply.calls.values()
        ]
        return [
            {"role": "assistant", "content": reply.text or None, "tool_calls": calls},
            *({"role": "tool", "tool_call_id": c.id, "content": text} for c, text, _ in results),
        ]


class Responses:
    """Text only."""

    whole_endings = ("completed",)

    def __init__(self):
        import openai

        self.errors = openai.APIError
        self.create = openai.OpenAI(**CLIENT).responses.create
        self.acreate = openai.AsyncOpenAI(**CLIENT).responses.create

    def request(self, messages, tools):
        return {"model": "gpt-5", "instructions": SYSTEM, "input": messages, "store": False}

    def read(self, response):
        text = "".join(
            part.refusal if part.type == "refusal" else part.text
            for item in response.output
            if item.type == "message"
            for part in item.content
        )
        return Reply(text, ending=self.ending(response))

    def ending(self, response):
        asks = any(item.type == "function_call" for item in response.output)
        return "a call to a tool that was not offered" if asks else response.status

    def feed(self, reply, event):
        if event.type in ("response.completed", "response.incomplete", "response.failed"):
            reply.ending = self.ending(event.response)
        is_text = event.type in ("response.output_text.delta", "response.refusal.delta")
        return event.delta if is_text else ""


class Messages:
    whole_endings = ("end_turn", "stop_sequence", "tool_use")

    def __init__(self):
        import anthropic

        self.errors = anthropic.APIError
        self.create = anthropic.Anthropic(**CLIENT).messages.create
        self.acreate = anthropic.AsyncAnthropic(**CLIENT).messages.create

    def request(self, messages, tools):
        request = {
            "model": "claude-sonnet-5",
            "max_tokens": 1024,
            "system": SYSTEM,
            "messages": messages,
        }
        if tools:
            request["tools"] = [
                {"name": each.__name__, "description": each.__doc__, "input_schema": schema(each)}
                for each in tools
            ]
        return request

    def read(self, message):
        calls = {
            index: Call(block.id, block.name, json.dumps(block.input))
            for index, block in enumerate(message.content)
            if block.type == "tool_use"
        }
        text = "".join(block.text for block in message.content if block.type == "text")
        return Reply(text, calls, message.stop_reason)

    def feed(self, reply, event):
        if event.type == "message_delta":
            reply.ending = event.delta.stop_reason
        elif event.type == "content_block_start":
            block = event.content_block
            if block.type == "text":
                return block.text
            if block.type == "tool_use":
                reply.calls[event.index] = Call(block.id, block.name)
        elif event.type == "content_block_delta":
            if event.delta.type == "text_delta":
                return event.delta.text
            if event.delta.type == "input_json_delta":
                reply.calls[event.index].arguments += event.delta.partial_json
        return ""

    def tool_round(self, reply, results):
        said = [{"type": "text", "text": reply.text}] if reply.text.strip() else []
        uses = [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": parsed(c.arguments) or {}}
            for c in reply.calls.values()
        ]
        answers = [
            {"type": "tool_result", "tool_use_id": c.id, "content": text, "is_error": failed}
            for c, text, failed in results
        ]
        return [{"role": "assistant", "content": said + uses}, {"role": "user", "content": answers}]


def require_whole(api, reply):
    if reply.ending not in api.whole_endings:
        raise NoAnswer(f"The reply is not whole; it ended with: {reply.ending}.")


class _Steps:
    """Iterates a turn, handing it the outcome of each step."""

    def __init__(self, turn):
        self._turn = turn
        self.outcome = self.answer = None

    def __iter__(self):
        return self

    def __next__(self):
        outcome, self.outcome = self.outcome, None
        resume = self._turn.throw if isinstance(outcome, Exception) else self._turn.send
        try:
            return resume(outcome)
        except StopIteration as stop:
            self.answer = stop.value
            raise

    def close(self):
        self._turn.close()


def application(api, turn):
    from pytest_advisors import ChatApp

    def call(text, conversation_id):
        with closing(_Steps(turn(text, conversation_id))) as steps:
            for step in steps:
                if isinstance(step, Ask):
                    try:
                        steps.outcome = api.read(api.create(**step.request))
                    except api.errors as error:
                        steps.outcome = error
            return steps.answer

    async def acall(text, conversation_id):
        with closing(_Steps(turn(text, conversation_id))) as steps:
            for step in steps:
                if isinstance(step, Ask):
                    try:
                        steps.outcome = api.read(await api.acreate(**step.request))
                    except api.errors as error:
                        steps.outcome = error
            return steps.answer

    def stream(text, conversation_id):
        with closing(_Steps(turn(text, conversation_id))) as steps:
            for step in steps:
                if not isinstance(step, Ask):
                    yield step
                    continue
                steps.outcome = reply = Reply(streamed=True)
                try:
                    with api.create(**step.request, stream=True) as events:
                        for event in events:
                            if piece := api.feed(reply, event):
                                reply.text += piece
                                step.shown = True
                                yield piece
                except api.errors as error:
                    steps.outcome = error

    async def astream(text, conversation_id):
        with closing(_Steps(turn(text, conversation_id))) as steps:
            for step in steps:
                if not isinstance(step, Ask):
                    yield step
                    continue
                steps.outcome = reply = Reply(streamed=True)
                try:
                    async with await api.acreate(**step.request, stream=True) as events:
                        async for event in events:
                            if piece := api.feed(reply, event):
                                reply.text += piece
                                step.shown = True
                                yield piece
                except api.errors as error:
                    steps.outcome = error

    return ChatApp(call=call, stream=stream, acall=acall, astream=astream)
