"""One turn's logic for the plain SDKs, written once and driven in the four modes."""

import json
from dataclasses import dataclass, field

from pytest_advisors import ChatApp

from .common import MAX_ROUNDS, PARAGRAPH, History, NoAnswer, require_text

# A pooled connection belongs to one event loop, and callers may bring a new loop for each turn.
NO_POOLING = {"Connection": "close"}


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class Round:
    """One reply of the model. `whole` is set only by a regular ending."""

    text: str = ""
    calls: dict[int, Call] = field(default_factory=dict)
    whole: bool = False


def parsed(arguments):
    """No text means no arguments, and unreadable text gives None."""
    try:
        return json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return None


class Bot:
    """A provider's subclass has `create`, `acreate`, and the methods that know its formats."""

    modes = ("call", "stream", "acall", "astream")
    tools = ()
    turns = 10

    def __init__(self):
        self.history = History()

    @classmethod
    def build(cls, model):
        bot = cls()
        return ChatApp(**{mode: getattr(bot, mode) for mode in cls.modes})

    def refusal(self, text, streaming):
        """What to say in place of asking the model, if anything."""

    def recall(self, conversation_id):
        return self.history.messages(conversation_id, self.turns)

    def remember(self, conversation_id, turn, rounds, streaming):
        self.history.add(conversation_id, turn)

    def send(self, past, turn):
        return self.create(**self.request(past, turn))

    async def asend(self, past, turn):
        return await self.acreate(**self.request(past, turn))

    def exchange(self, text, conversation_id, streaming):
        """Yields for each model call what to send and a Round to fill in, then saves the turn."""
        require_text(text)
        past, turn, rounds = self.recall(conversation_id), [{"role": "user", "content": text}], []
        for rounds_left in reversed(range(MAX_ROUNDS)):
            rounds.append(reply := Round())
            yield past, turn, reply
            if not reply.whole:
                raise NoAnswer("The reply was cut off or withheld.")
            if not reply.calls:
                if not reply.text.strip():
                    raise NoAnswer("The reply was empty.")
                turn.append({"role": "assistant", "content": reply.text})
                self.remember(conversation_id, turn, rounds, streaming)
                return
            if rounds_left:
                turn += self.tool_round(reply)
        raise NoAnswer("The model kept asking for tools.")

    def call(self, text, conversation_id):
        if refusal := self.refusal(text, False):
            return refusal
        for past, turn, reply in self.exchange(text, conversation_id, False):
            self.read(self.send(past, turn), reply)
        return reply.text

    async def acall(self, text, conversation_id):
        if refusal := self.refusal(text, False):
            return refusal
        for past, turn, reply in self.exchange(text, conversation_id, False):
            self.read(await self.asend(past, turn), reply)
        return reply.text

    def stream(self, text, conversation_id):
        if refusal := self.refusal(text, True):
            yield refusal
            return
        for past, turn, reply in self.exchange(text, conversation_id, True):
            with self.create(**self.request(past, turn), stream=True) as events:
                for event in events:
                    if piece := self.absorb(event, reply):
                        yield piece
            if reply.text and reply.calls:
                yield PARAGRAPH

    async def astream(self, text, conversation_id):
        if refusal := self.refusal(text, True):
            yield refusal
            return
        for past, turn, reply in self.exchange(text, conversation_id, True):
            async with await self.acreate(**self.request(past, turn), stream=True) as events:
                async for event in events:
                    if piece := self.absorb(event, reply):
                        yield piece
            if reply.text and reply.calls:
                yield PARAGRAPH
