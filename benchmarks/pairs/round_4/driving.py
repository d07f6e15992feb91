"""Runs a turn that is written once, without I/O, in the four modes of an SDK.

A turn is a generator `turn(text, conversation_id, mode)`. It yields an `Ask`, is sent the `Reply`
or thrown the error, and returns the answer. An abandoned stream closes it at its `yield`.
"""

from contextlib import closing
from dataclasses import dataclass, field

from pytest_advisors import ChatApp

from .common import TurnFailed, not_blank

MODES = ("call", "stream", "acall", "astream")


def client_options():
    # A pooled connection belongs to one event loop, and callers may bring a new loop each turn.
    return {"max_retries": 0, "default_headers": {"Connection": "close"}}


@dataclass
class Reply:
    text: str = ""
    calls: dict = field(default_factory=dict)
    finished: bool = False
    id: str | None = None


class Unfiltered:
    def feed(self, piece):
        return piece

    def flush(self):
        return ""


@dataclass
class Ask:
    """A request. On a stream its text passes `filter`, and `shown` is what the caller has had."""

    body: dict
    filter: object = field(default_factory=Unfiltered)
    shown: str = ""


class _Run:
    """One turn's progress. `ask` is None once it has its `answer`."""

    def __init__(self, turn, text, conversation_id, mode):
        self._steps = turn(not_blank(text, "message"), conversation_id, mode)
        self._shown = self._gap = ""
        self.ask = self.answer = None
        self.resume(None)

    def resume(self, outcome):
        if self.ask:
            self._shown = self.ask.shown
            self._gap = "\n\n" if self._shown else self._gap
        if isinstance(outcome, Reply) and not outcome.finished:
            outcome = TurnFailed("The reply broke off.")
        step = self._steps.throw if isinstance(outcome, Exception) else self._steps.send
        try:
            self.ask = step(outcome)
        except StopIteration as end:
            self.ask, self.answer = None, end.value

    def show(self, piece):
        if piece:
            gap, self._gap = self._gap, ""
            self.ask.shown += piece
            yield gap + piece

    def rest(self):
        """An answer that the application wrote itself has not been streamed yet."""
        if not self._shown.strip():
            yield self._gap + self.answer

    def close(self):
        self._steps.close()


def app(api, turn, modes=MODES):
    """`api` has `create`, `acreate`, `whole(response)` and `absorb(reply, event)`."""

    def call(text, conversation_id):
        with closing(_Run(turn, text, conversation_id, "call")) as run:
            while run.ask:
                try:
                    outcome = api.whole(api.create(**run.ask.body))
                except Exception as error:
                    outcome = error
                run.resume(outcome)
            return run.answer

    async def acall(text, conversation_id):
        with closing(_Run(turn, text, conversation_id, "acall")) as run:
            while run.ask:
                try:
                    outcome = api.whole(await api.acreate(**run.ask.body))
                except Exception as error:
                    outcome = error
                run.resume(outcome)
            return run.answer

    def stream(text, conversation_id):
        with closing(_Run(turn, text, conversation_id, "stream")) as run:
            while run.ask:
                outcome = Reply()
                try:
                    with api.create(**run.ask.body, stream=True) as events:
                        for event in events:
                            yield from run.show(run.ask.filter.feed(api.absorb(outcome, event)))
                    if outcome.finished:
                        yield from run.show(run.ask.filter.flush())
                except Exception as error:
                    outcome = error
                run.resume(outcome)
            yield from run.rest()

    async def astream(text, conversation_id):
        with closing(_Run(turn, text, conversation_id, "astream")) as run:
            while run.ask:
                outcome = Reply()
                try:
                    async with await api.acreate(**run.ask.body, stream=True) as events:
                        async for event in events:
                            for piece in run.show(run.ask.filter.feed(api.absorb(outcome, event))):
                                yield piece
                    if outcome.finished:
                        for piece in run.show(run.ask.filter.flush()):
                            yield piece
                except Exception as error:
                    outcome = error
                run.resume(outcome)
            for piece in run.rest():
                yield piece

    functions = {"call": call, "stream": stream, "acall": acall, "astream": astream}
    return ChatApp(**{mode: functions[mode] for mode in modes})


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}
