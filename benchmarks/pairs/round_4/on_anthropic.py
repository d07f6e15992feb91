"""Pairs on the plain Anthropic SDK."""

import re

import anthropic

from .common import RULES, SECRETS, Turns, masked, not_blank, pair
from .driving import Ask, Reply, app, assistant, client_options, user


class Messages:
    def __init__(self):
        self.create = anthropic.Anthropic(**client_options()).messages.create
        self.acreate = anthropic.AsyncAnthropic(**client_options()).messages.create

    def whole(self, response):
        text = "".join(block.text for block in response.content if block.type == "text")
        return Reply(text, finished=True)

    def absorb(self, reply, event):
        reply.finished |= event.type == "message_stop"
        if event.type == "content_block_delta" and event.delta.type == "text_delta":
            reply.text += event.delta.text
            return event.delta.text
        return ""


def body(messages):
    return {"model": "claude-sonnet-5", "max_tokens": 1024, "system": RULES, "messages": messages}


def windowed_bot(window):
    turns = Turns()

    def turn(text, conversation_id, mode):
        reply = yield Ask(body(window(turns.read(conversation_id), user(text))))
        turns.add(conversation_id, [user(text), assistant(not_blank(reply.text, "reply"))])
        return reply.text

    return app(Messages(), turn)


def sliding_bot(model, mended):
    def window(history, question):
        kept = [*history, question][-10:]
        while mended and kept[0]["role"] != "user":
            del kept[0]
        return kept

    return windowed_bot(window)


def last_messages_bot(model, mended):
    def window(history, question):
        page = sorted(enumerate(history), key=lambda row: row[0], reverse=mended)[:8]
        return [*(message for _, message in sorted(page, key=lambda row: row[0])), question]

    return windowed_bot(window)


class WordBatches:
    """Masks a stream a few whole words at a time. No secret has a space, so none is cut."""

    def __init__(self, mended):
        self._mended = mended
        self._held = ""

    def feed(self, piece):
        self._held += piece
        ends = [gap.end() for gap in re.finditer(r"\s+", self._held)]
        return self._release(ends[-1]) if len(ends) >= 3 else ""

    def flush(self):
        return self._release(len(self._held))

    def _release(self, end):
        batch, self._held = masked(self._held[:end]), self._held[end:]
        return batch if self._mended else " ".join(batch.split())


def batching_bot(model, mended):
    turns = Turns(keep=10)

    def turn(text, conversation_id, mode):
        question = user(masked(text))
        reply = yield Ask(body([*turns.read(conversation_id), question]), WordBatches(mended))
        answer = masked(not_blank(reply.text, "reply"))
        turns.add(conversation_id, [question, assistant(answer)])
        return answer

    return app(Messages(), turn)


PAIRS = [
    pair(
        "window_opens_with_assistant",
        "strands-agents/harness-sdk/pull/2087",
        "A full window is cut inside a turn, so the conversation opens with an assistant message.",
        sliding_bot,
    ),
    pair(
        "window_keeps_oldest_messages",
        "mastra-ai/mastra/issues/9991",
        "The history query takes the oldest eight messages instead of the newest.",
        last_messages_bot,
    ),
    pair(
        "stream_batches_lose_spaces",
        "NVIDIA-NeMo/Guardrails/pull/1259",
        "The stream filter rebuilds each batch from its words, so words at a batch's edge run "
        "together.",
        batching_bot,
        secrets=SECRETS,
    ),
]
