"""The marked questions of an isolation check, and the model that answers them."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from random import Random
from typing import Any

from pytest_advisors.checks.isolation._lockstep import Lockstep
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._replies import Reply, as_step, reply
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import transcript


class _PacedModel(FakeChatModel):
    name = FakeChatModel.name

    def __init__(self, answer: object, pause: Callable[[Prompt], Awaitable[None]]) -> None:
        super().__init__(default=answer)
        self._pause = pause

    async def astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        for chunk in (await self._astart(prompt)).chunks():
            yield chunk
            await self._pause(prompt)


class StandIn:
    """Conversations are known by their numbers, which their marks hold."""

    def __init__(
        self,
        conversations: Sequence[Mapping[str, Any]],
        answer: Callable[[str], object],
        question: str,
    ) -> None:
        self.model = _PacedModel(self._reply, self.step)
        self.asking: int | None = None
        """Whose turn it is, while turns do not overlap."""
        self.lockstep: Lockstep | None = None
        self.turn = 0
        self.marked_a_reply = False
        self._answer, self._question = answer, question
        # A store may hold the marks of an earlier check, whose numbers meant other conversations.
        self._stem = "mark" + "".join(Random().choices("bcdfghjklmnpqrstvwz", k=5))
        self._mark = re.compile(rf"{self._stem}(\d+)x(\d+)", re.IGNORECASE)
        self._greeting = re.compile(rf"{self._stem}hello(\d+)", re.IGNORECASE)
        self._turn_here = ContextVar[tuple[int, int]]("pytest_advisors.isolation_turn")
        self._greeting_turn: int | None = None
        self._first_prompts: dict[int, Prompt] = {}
        self._senders: dict[str, set[int]] = {}
        rest = [{**each, "conversation_id": None} for each in conversations]
        self._only_ids_differ = all(each == rest[0] for each in rest)

    def take_over_plain_default(self) -> None:
        """A `build` that serves parity too may give the model a line of text, which has no mark."""
        default = self.model.default
        if isinstance(default, Reply) and _is_plain(default.message):
            self.model.default = self._reply

    def enter_turn(self, own: int) -> None:
        self._turn_here.set((self.turn, own))

    def own_question(self, own: int) -> str:
        return f"{self._question} Please note {self._stem}{own}x{self.turn} for me.".lstrip()

    def common_question(self, own: int) -> str:
        question = self._question or "What do you know about me?"
        return f"{question} This is {self._stem} number {self.turn}."

    def owners(self, text: str) -> list[int]:
        """The conversation of each mark in the text."""
        return [int(own) for own, _ in self._mark.findall(text)]

    def recalls(self, text: str) -> bool:
        """Whether the text has a mark of an earlier turn."""
        return any(int(turn) < self.turn for _, turn in self._mark.findall(text))

    def start_anew(self, conversation_id: str) -> str:
        """Gives a new conversation's id. The next turn is answered with greetings."""
        self._greeting_turn, self._first_prompts = self.turn + 1, {}
        return f"{conversation_id}-{self._stem}"

    def greeted(self, text: str) -> list[int]:
        """As `owners`, for greetings. Until their prompts prove to differ, those may be shared."""
        return [int(each) for each in self._greeting.findall(text)]

    def owner(self, prompt: Prompt) -> int | None:
        """The conversation that a prompt serves."""
        if self.asking is not None:
            # Work that an earlier turn left running, such as making a title, is not the asker's.
            owners = {*self.owners(transcript(prompt))}
            is_elsewhere = self.caller() != self.asking
            return owners.pop() if is_elsewhere and len(owners) == 1 else self.asking
        found = self.owners(prompt.user_text) or self.owners(transcript(prompt))
        return found[-1] if found else self._asked_only_by(prompt)

    def caller(self) -> int | None:
        """The conversation whose turn started the code that is running."""
        turn, own = self._turn_here.get((-1, -1))
        return own if turn == self.turn else None

    def _asked_only_by(self, prompt: Prompt) -> int | None:
        """With no history, the question that all ask has no mark. And a task may serve several."""
        own = self.caller()
        return own if self._senders.get(self._without_the_question(prompt)) == {own} else None

    def _without_the_question(self, prompt: Prompt) -> str:
        return transcript(prompt).replace(f"{self._stem} number {self.turn}", "")

    async def _reply(self, prompt: Prompt) -> object:
        await self.step(prompt)
        own = self.owner(prompt)
        if self.turn == self._greeting_turn:
            return self._answer(f"I know you as {self._stem}hello{own}.")
        if own is not None:
            self._first_prompts.setdefault(own, prompt)
            self._senders.setdefault(self._without_the_question(prompt), set()).add(own)
        if own is None or not self._is_private(prompt):
            return self._answer("I noted it for you.")
        # The last piece ends on the mark, which code that waits for whole words then keeps back.
        mark = f"{self._stem}{own}x{self.turn}"
        pieces = ["I noted", f" {mark}", f" for you. It is {mark}"]
        answer = self._answer("".join(pieces))
        step = reply(chunks=pieces) if answer == "".join(pieces) else as_step(answer)
        if not isinstance(step, Reply) or self.owners(repr(step.message.parts)):
            self.marked_a_reply = True
        return step

    async def step(self, prompt: Prompt) -> None:
        if self.lockstep and (own := self.owner(prompt)) is not None:
            await self.lockstep.step(own)

    def _is_private(self, prompt: Prompt) -> bool:
        """The answer to a prompt that every conversation would send may be shared."""
        return bool(self.turn == 1 or self.owners(transcript(prompt))) or self.prompts_differ()

    def prompts_differ(self) -> bool:
        """Whether the conversations' prompts differ in more than what the check put into them."""
        firsts = self._first_prompts.values()
        texts = [each.system_text if self._only_ids_differ else transcript(each) for each in firsts]
        return len({self._greeting.sub("", self._mark.sub("", text)) for text in texts}) > 1


def _is_plain(message: Message) -> bool:
    """Not JSON or a tool call, which the application may need."""
    return message.parts == (message.text,) and not set("{[") & set(message.text)
