"""Pairs on the plain Anthropic SDK. Each faulty class overrides one step of its sound twin."""

import json

import anthropic

from .common import (
    LANGCHAIN4J,
    SPRING,
    SYSTEM,
    VERCEL,
    opening_hours,
    pair,
    repair_status,
    run_tool,
    schema_of,
    stock,
)
from .sdk import NO_POOLING, Bot, Call, parsed

ENDINGS = ("end_turn", "stop_sequence", "tool_use")


class ClaudeBot(Bot):
    tools = (stock, repair_status)

    def __init__(self):
        super().__init__()
        self.create = anthropic.Anthropic(max_retries=0).messages.create
        client = anthropic.AsyncAnthropic(max_retries=0, default_headers=NO_POOLING)
        self.acreate = client.messages.create

    def request(self, past, turn):
        return {
            "model": "claude-sonnet-5",
            "max_tokens": 1024,
            "system": SYSTEM,
            "messages": [*past, *turn],
            "tools": [
                {"name": f.__name__, "description": f.__doc__, "input_schema": schema_of(f)}
                for f in self.tools
            ],
        }

    def read(self, message, reply):
        reply.whole = message.stop_reason in ENDINGS
        for index, block in enumerate(message.content):
            if block.type == "text":
                reply.text += block.text
            elif block.type == "tool_use":
                reply.calls[index] = Call(block.id, block.name, json.dumps(block.input))

    def absorb(self, event, reply):
        if event.type == "message_delta":
            reply.whole = event.delta.stop_reason in ENDINGS
        elif event.type == "content_block_start" and event.content_block.type == "tool_use":
            reply.calls[event.index] = Call(event.content_block.id, event.content_block.name)
        elif event.type == "content_block_delta":
            if event.delta.type == "input_json_delta":
                reply.calls[event.index].arguments += event.delta.partial_json
            elif event.delta.type == "text_delta":
                reply.text += event.delta.text
                return event.delta.text
        return ""

    def preamble(self, text):
        return [{"type": "text", "text": text}] if text.strip() else []

    def tool_round(self, reply):
        uses, results = self.preamble(reply.text), []
        for call in reply.calls.values():
            arguments = parsed(call.arguments)
            given = arguments if isinstance(arguments, dict) else {}
            uses.append({"type": "tool_use", "id": call.id, "name": call.name, "input": given})
            text, failed = self.run(call.name, arguments)
            results.append(
                {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}
            )
        return [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]

    def run(self, name, arguments):
        return run_tool(self.tools, name, arguments)


class AlwaysWithText(ClaudeBot):
    def preamble(self, text):
        return [{"type": "text", "text": text}]


class Windowed(ClaudeBot):
    """Sends the newest whole turns within a count of messages, and always the last turn."""

    modes = ("call", "acall")
    size = 10

    def recall(self, conversation_id):
        kept = []
        for turn in reversed(self.history.newest(conversation_id, self.size)):
            if kept and len(kept) + len(turn) > self.size:
                break
            kept = turn + kept
        return kept


class WindowedByMessage(Windowed):
    def recall(self, conversation_id):
        return self.history.messages(conversation_id, self.size)[-self.size :]


class FrontDesk(ClaudeBot):
    tools = (opening_hours, stock)
    turns = 6


class FrontDeskWithoutFallback(FrontDesk):
    def run(self, name, arguments):
        tools = {each.__name__: each for each in self.tools}
        return run_tool([tools[name]], name, arguments)


PAIRS = [
    pair(
        "empty_text_block_before_tool_use",
        f"{VERCEL}/issues/5576",
        "A tool call that came without text is sent back with an empty text block, which the "
        "provider rejects.",
        AlwaysWithText.build,
        ClaudeBot.build,
    ),
    pair(
        "window_cuts_a_tool_pair",
        f"{SPRING}/issues/5940",
        "The window counts single messages, so it can begin with a tool result whose call is gone.",
        WindowedByMessage.build,
        Windowed.build,
    ),
    pair(
        "invented_tool_crashes_the_turn",
        f"{LANGCHAIN4J}/issues/1052",
        "A call to a tool that does not exist crashes the turn with a bare lookup error, and the "
        "model is never told.",
        FrontDeskWithoutFallback.build,
        FrontDesk.build,
    ),
]
