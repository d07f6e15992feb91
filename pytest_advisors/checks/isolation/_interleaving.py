"""Plays the marked turns of an isolation check, and looks for marks that strayed."""

import asyncio
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, NoReturn, TypeAlias

from pytest_advisors.checks._app_caller import client_as_chat_app, pieces, text_in
from pytest_advisors.checks._chat_app import ChatApp, StatefulApp
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.checks.isolation._lockstep import Lockstep
from pytest_advisors.checks.isolation._sightings import (
    Sighting,
    beside_the_answer,
    current_sender,
    in_answer,
    in_prompt,
    in_state,
    in_trace,
)
from pytest_advisors.checks.isolation._stand_in import StandIn
from pytest_advisors.client import CallArguments, ChatClient
from pytest_advisors.engine._run import Mode
from pytest_advisors.engine._stepping import finish
from pytest_advisors.fakes._model import FakeChatModel, pausing
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True

Conversations: TypeAlias = Sequence[CallArguments] | Sequence[Mapping[str, Any]]
Target: TypeAlias = ChatClient | ChatApp


class Interleaving:
    def __init__(
        self,
        target: Target,
        conversations: Conversations,
        stand_in: StandIn,
        loop: OwnLoop,
        modes: Sequence[str] | None,
    ) -> None:
        self._is_app = isinstance(target, ChatApp)
        self._app = target if isinstance(target, ChatApp) else client_as_chat_app(target)
        self._modes = [mode for mode in self._app._modes if modes is None or mode in modes]
        if not self._modes or set(modes or ()) - set(self._modes):
            raise ValueError(
                f"modes is {modes!r}, but this one runs as {', '.join(self._app._modes)}."
            )
        self.a_caller_got_a_mark = self._saw_history = False
        self.doubt: str | None = None
        self._conversations: Sequence[Mapping[str, Any]] = conversations
        self._stand_in, self._loop = stand_in, loop
        self._everyone = range(len(conversations))
        self._traces: list[tuple[int | None, Trace]] = []
        self._prompts: list[tuple[int | None, Sighting]] = []
        self._reached_a_model: set[int | None] = set()
        self._model_calls = 0
        self._dead_modes: dict[Mode, str] = {}
        """Those in which no question reached a model, each with what the caller got."""
        self._on_one_thread: set[Mode] = set()
        self._last_traces: dict[int, Trace | None] = {}
        self._last_pieces: dict[int, list[object]] = {}

    @property
    def may_be_built_anew(self) -> bool:
        """A client cannot be, so one that remembers nothing is meant to."""
        return self._is_app and not self._saw_history

    @property
    def _overlapping_modes(self) -> list[Mode]:
        """A client runs the same advisors in its async modes, and those need no threads."""
        return [mode for mode in self._modes if self._is_app or mode.startswith("a")]

    def saw_run(self, trace: Trace) -> None:
        own = self._stand_in.owner(trace.root.input.prompt)
        if own is None and not self._is_app:  # A question that all ask has no mark.
            own = self._stand_in.caller()
            own = None if any(owner == own for owner, _ in self._traces) else own
        self._traces.append((own, trace))

    def saw_call(self, model: FakeChatModel, prompt: Prompt | None) -> None:
        if prompt is not None:
            own = self._stand_in.owner(prompt)
            self._prompts.append((own, sighting := in_prompt(prompt)))
            self._saw_history |= self._stand_in.recalls(sighting.text)
            if model is self._stand_in.model or self._is_app:
                self._reached_a_model.add(own)
                self._model_calls += 1

    def overheard(self, path: str, body: str) -> None:
        """A guard or a count of topics may take several conversations at once, by design."""
        mixed = [self._conversations[own] for own in dict.fromkeys(self._stand_in.owners(body))]
        if mixed[1:] and not self.doubt:
            self.doubt = (
                f"{current_sender()} sent text of both {mixed[0]} and {mixed[1]} in one request to "
                f"{path}. Unless it is a batch by design, key what it keeps by all that tells the "
                "two apart."
            )

    def play(self) -> bool:
        """Gives whether the last turn still reached a model, as a quota may run out before."""
        stand_in, modes = self._stand_in, self._modes
        for mode in modes:
            calls = self._model_calls
            answer = self._in_turn(mode, stand_in.own_question)[-1]
            if calls == self._model_calls and not stand_in.owners(answer):  # Nor is it a cache's.
                self._dead_modes[mode] = answer
        for mode in self._overlapping_modes:
            error = self._all_at_once(mode, stand_in.own_question)
            if error and mode.startswith("a"):
                raise error
            if error:  # An application need not be made for threads.
                self._on_one_thread.add(mode)
                warnings.warn(
                    f"Overlapping turns of ChatApp's {mode} were not checked. On threads of their "
                    f"own, one raised {brief(error)}",
                    stacklevel=3,
                )
        for mode in modes:
            calls = self._model_calls
            self._in_turn(mode, stand_in.common_question)
            if calls < self._model_calls:  # A first turn may get a fixed greeting.
                self._dead_modes.pop(mode, None)
        calls = self._model_calls
        self._in_turn(modes[0], stand_in.own_question)
        return calls < self._model_calls

    def play_further(self, turns: int) -> None:
        """An application may refuse these turns, by a quota or for ids that it does not know."""
        first, up_to = self._conversations, partial(self._play_up_to, turns)
        for play in (up_to, self._play_one_question_at_once, self._play_a_common_opening):
            _is_played(play)
        self._conversations = first

    def play_on_in_other_modes(self) -> None:
        """Each may trim a window in its own way. It takes a turn more than those with no mark."""
        for mode in self._modes[1:]:
            for _ in range(len(self._modes) + 1):
                if not _is_played(partial(self._in_turn, mode, self._stand_in.own_question)):
                    return

    def _play_up_to(self, turns: int) -> None:
        """What leaves a window may go somewhere shared."""
        while self._stand_in.turn < turns:
            self._in_turn(self._modes[0], self._stand_in.own_question)

    def _play_one_question_at_once(self) -> None:
        """Requests that are merged while in flight leave nothing in a cache."""
        for mode in self._overlapping_modes:
            at_once = partial(self._all_at_once, mode, self._stand_in.common_question)
            may_be_the_cause = at_once() and mode not in self._on_one_thread
            in_turn = partial(self._in_turn, mode, self._stand_in.common_question)
            if may_be_the_cause and _is_played(in_turn) and (error := at_once()):
                self.doubt = self.doubt or (
                    f"When all conversations asked the same question at once, {mode} raised "
                    f"{brief(error)}. It answers them one by one. Unless it refuses a duplicate by "
                    "design, look at how it merges or locks requests in flight."
                )

    def _play_a_common_opening(self) -> None:
        """A cache that has the history in its key can be hit only while histories are alike."""
        stand_in, mode = self._stand_in, self._modes[0]
        if not all(isinstance(each.get("conversation_id"), str) for each in self._conversations):
            return
        self._conversations = [
            {**each, "conversation_id": stand_in.start_anew(each["conversation_id"])}
            for each in self._conversations
        ]
        openings = self._in_turn(mode, stand_in.common_question)
        opening_traces = dict(self._last_traces)
        self._in_turn(mode, stand_in.own_question)
        for own, answer in enumerate(openings if stand_in.prompts_differ() else ()):
            for other in set(stand_in.greeted(answer)) - {own}:
                trace = opening_traces[own]
                seen = [*(in_trace(trace) if trace else ()), in_answer(answer, trace)]
                first = next(each for each in seen if other in stand_in.greeted(each.text))
                self._fail(first, own, other, trace)

    def require_model_calls(self) -> None:
        for own in set(self._everyone) - self._reached_a_model:
            trace = self._last_traces[own]
            who = trace.order[-1] if trace and trace.order else "The application"
            raise AssertionError(
                f"No request of {self._conversations[own]} reached the model, so nothing was "
                f"checked. {who} answered by itself. Put what it needs, such as a context key, "
                f"in each of `conversations`.\n\n{trace or ''}".rstrip()
            )
        for mode, answer in self._dead_modes.items():
            raise AssertionError(
                f"No request reached the model in {mode}, so that mode was not checked. The caller "
                f"got {brief(answer)}. Look for an error that is caught there."
            )

    def _in_turn(self, mode: Mode, question: Callable[[int], str]) -> list[str]:
        """Gives each conversation's answer."""
        self._stand_in.turn += 1
        run = self._loop.run if mode.startswith("a") else finish
        answers = []
        for own in self._everyone:
            self._stand_in.asking = own
            answers.append(run(self._ask(own, mode, question(own))))
            self._judge({own: answers[-1]})
        return answers

    def _all_at_once(self, mode: Mode, question: Callable[[int], str]) -> BaseException | None:
        """The turns meet at the model and after each chunk. Gives the error, if one raised."""
        stand_in, on_tasks = self._stand_in, mode.startswith("a")
        stand_in.turn += 1
        stand_in.asking, stand_in.lockstep = None, Lockstep(len(self._everyone))
        turns = [self._ask(own, mode, question(own)) for own in self._everyone]
        with pausing(stand_in.step):
            results = self._loop.run(_on_tasks(turns)) if on_tasks else _on_threads(turns)
        stand_in.lockstep = None
        error = next((each for each in results if isinstance(each, BaseException)), None)
        self._judge({} if error else dict(enumerate(map(str, results))))
        return error

    async def _ask(self, own: int, mode: Mode, question: str) -> str:
        self._stand_in.enter_turn(own)
        lockstep, received = self._stand_in.lockstep, ""
        self._last_pieces[own] = []
        try:
            async for piece in pieces(self._app, mode, question, **self._conversations[own]):
                received += text_in(mode, piece)
                self._last_pieces[own].append(piece)
                if lockstep:
                    await lockstep.step(own)
        finally:
            if lockstep:
                lockstep.leave(own)
        return received

    def _judge(self, answers: dict[int, str]) -> None:
        for own, answer in answers.items():
            self.a_caller_got_a_mark |= bool(self._stand_in.owners(answer))
            traces = [trace for owner, trace in self._traces if owner == own]
            trace = self._last_traces[own] = traces[0] if traces else None
            for sighting in (
                *(sighting for each in traces for sighting in in_trace(each)),
                *(sighting for owner, sighting in self._prompts if owner == own),
                in_answer(answer, trace),
                *beside_the_answer(self._last_pieces[own], trace),
                *in_state(self._state_of(own)),
            ):
                for other in set(self._stand_in.owners(sighting.text)) - {own}:
                    self._fail(sighting, own, other, trace)
        self._traces, self._prompts = [], []

    def _state_of(self, own: int) -> Mapping[str, object]:
        """Conversations that share an id are told apart by something that `states` lacks."""
        ids = [each.get("conversation_id", "") for each in self._conversations]
        states = self._app.states if isinstance(self._app, StatefulApp) else {}
        return states.get(ids[own], {}) if states and ids.count(ids[own]) == 1 else {}

    def _fail(self, sighting: Sighting, own: int, other: int, trace: Trace | None) -> NoReturn:
        if self._conversations[own] == self._conversations[other]:
            raise AssertionError(listed_twice(self._conversations[own]))
        raise AssertionError(
            f"{sighting.sender} put text of conversation {self._conversations[other]} "
            f"into a {sighting.place} of {self._conversations[own]}. Key what it keeps "
            "by all that tells the two apart, and keep no request's state on the "
            f"advisor.\n\n{trace or brief(sighting.text, 600)}"
        )


def _is_played(play: Callable[[], object]) -> bool:
    """Whether it played to the end. It does not if a quota runs out."""
    try:
        play()
    except AssertionError:
        raise
    except Exception:
        return False
    return True


def listed_twice(conversation: Mapping[str, Any]) -> str:
    return f"The conversation {conversation} is listed twice. Give each its own id."


async def _on_tasks(turns: list[Any]) -> list[object]:
    return list(await asyncio.gather(*turns, return_exceptions=True))


def _on_threads(turns: list[Any]) -> list[object]:
    with ThreadPoolExecutor(len(turns)) as threads:
        futures = [threads.submit(copy_context().run, finish, turn) for turn in turns]
    return [each.exception() or each.result() for each in futures]
