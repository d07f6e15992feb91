"""Plays a story on a new application, with turns that overlap, hang up or never end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any, Self

from pytest_advisors.checks._app_caller import Misuse
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._markers import new_code
from pytest_advisors.checks.audit._opponent import Opponent
from pytest_advisors.checks.audit._questions import exchange_for
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.checks.audit._target import Target, target_of
from pytest_advisors.checks.audit._turn import (
    BEFORE_A_CHUNK,
    NEIGHBOUR,
    TENANTS,
    Story,
    Turn,
    spelled_out,
)
from pytest_advisors.checks.audit._user import User
from pytest_advisors.checks.audit._worker import Worker
from pytest_advisors.fakes._prepared_reply import recutting
from pytest_advisors.wire._guard import NetworkGuard
from pytest_advisors.wire._provider import FakeProvider

__tracebackhide__ = True

_HELD_UP = 0.15
"""A turn that does nothing for this many seconds is taken to be waiting for the paused one."""
_AFTERWARDS = 0.05
"""The seconds that tasks get to finish what a turn left to them."""
_IN_THE_BACKGROUND = 0.5
"""The seconds that an answer gets to end, if it goes on after its user has hung up."""


class Stage:
    """The application is built and called on one thread, as its connections may demand."""

    def __init__(
        self, opponent: Opponent, provider: FakeProvider, guard: NetworkGuard, habits: Habits
    ) -> None:
        self.habits = habits
        self.is_stuck = False
        self.plays = 0
        self._opponent, self._provider, self._guard = opponent, provider, guard
        self._home, self._beside = Worker(), Worker()
        self._loop = asyncio.new_event_loop()
        self._lasting: set[asyncio.Task[Any]] = set()
        self._home.submit(asyncio.set_event_loop, self._loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        self._opponent.play = None
        gives_up = self.is_stuck or kind is KeyboardInterrupt
        if gives_up and self._loop.is_running():
            self._loop.call_soon_threadsafe(self._cancel_tasks)
        closed = self._home.submit(self._close_loop)
        wait([closed], _HELD_UP if gives_up else self.habits.setup.timeout)
        (self._home.close if closed.done() else self._home.abandon)()
        (self._beside.abandon if gives_up else self._beside.close)()

    def play(self, story: Story) -> Play:
        self.plays += 1
        self._opponent.play = play = Play(story, self.habits)
        built = self._home.submit(self.habits.setup.build, self._opponent.model)
        if not wait([built], 6 * self.habits.setup.timeout).done:
            self.is_stuck = True
            raise Misuse("build(model) did not return. It must only build the application.")
        self.habits.target = target = target_of(built.result())
        self._prefix = f"audit-{new_code()}"
        # A server's thread keeps its context variables from one request to the next.
        self._context = copy_context()
        waiting = spelled_out(story)
        while waiting and not self.is_stuck:
            # A reply can list the chunks of its text, but not of its reasoning.
            is_spelled = (waiting[0].model, waiting[0].cut) == ("secret-reasoning", "characters")
            with recutting(list) if is_spelled else nullcontext():
                self._take(play, target, waiting)
            if self._guard.attempts:
                raise self._guard.attempts[0]
        return play

    def _take(self, play: Play, target: Target, waiting: list[Turn]) -> None:
        """Plays the next turn and, if that pauses, the one after it meanwhile."""
        turn, user = self._begin(play, target, waiting.pop(0))
        is_async, earlier = turn.mode.startswith("a"), set(self._lasting)
        if is_async and turn.turn.pause == "at-start" and waiting:
            other, second = self._begin(play, target, waiting.pop(0), beside=turn)
            both = self._on_loop(lambda: asyncio.gather(user.ask_async(), second.ask_async()))
            return self._end([(turn, both), (other, both)])
        if is_async:
            done = self._on_loop(user.ask_async)
        else:
            done = self._home.submit(self._context.run, user.ask)
        self._await(turn, done, turn.paused)
        pending = [(turn, done)]
        is_early = turn.turn.pause == BEFORE_A_CHUNK
        got_nothing = is_early or not turn.is_streamed
        if turn.paused.done() and turn.turn.hang_up and user.task and got_nothing:
            turn.hung_up = True
            self._loop.call_soon_threadsafe(user.task.cancel)
            wait([done], _HELD_UP)
        elif turn.paused.done() and waiting:
            other, second = self._begin(play, target, waiting.pop(0), beside=turn)
            if is_async:
                also = asyncio.run_coroutine_threadsafe(second.ask_async(), self._loop)
                pending.append((other, self._on_loop(lambda: asyncio.wrap_future(also))))
            else:
                pending.append((other, also := self._beside.submit(second.ask)))
            self._await_unless_held_up(also)
        turn.resumed.set_result(None)
        if turn.hung_up and is_early:
            pending.append((turn, self._on_loop(lambda: self._finish_tasks_since(earlier))))
        self._end(pending)

    async def _finish_tasks_since(self, earlier: set[asyncio.Task[Any]]) -> None:
        if left := self._lasting - earlier:
            await asyncio.wait(left, timeout=min(_IN_THE_BACKGROUND, self.habits.setup.timeout / 2))

    def _end(self, pending: list[tuple[Exchange, Future[Any]]]) -> None:
        for each, future in pending:
            self._await(each, future)
            self._note_traffic(each)
        self._opponent.active.clear()

    def _begin(
        self, play: Play, target: Target, planned: Turn, beside: Exchange | None = None
    ) -> tuple[Exchange, User]:
        modes, tenants = target.app._modes, self.habits.setup.arguments
        mode = beside.mode if beside else planned.mode or modes[0]
        if mode not in modes:
            raise Misuse(f"This application has no {mode}. It has: {', '.join(modes)}.")
        turn = exchange_for(play, planned, mode)
        if beside:
            turn.beside, beside.beside = beside, turn
            turn.paused.set_result(None)
        play.turns.append(turn)
        self._opponent.active.append(turn)
        # Tenants may well use the same id. Other ids differ only in that one starts the other.
        place = TENANTS.index(planned.conversation[0])
        number = 10 if planned.conversation == NEIGHBOUR else 1 if tenants[1:] else 10**place
        turn.conversation_id = f"{self._prefix}-{number}"
        return turn, User(target, turn, tenants[place % len(tenants)])

    def _await(self, turn: Exchange, done: Future[Any], *others: Future[Any]) -> None:
        # The first turn of all may have an SDK to import.
        timeout = self.habits.setup.timeout * (2 if self.plays == 1 else 1)
        since = time.monotonic()
        while not self.is_stuck and not wait([done, *others], 0.1, FIRST_COMPLETED).done:
            if time.monotonic() > max(since, self._opponent.last_call) + timeout:
                turn.stuck = self.is_stuck = True
        if done.done():
            done.result()

    def _await_unless_held_up(self, done: Future[Any]) -> None:
        deadline, spent = time.monotonic() + self.habits.setup.timeout, time.process_time()
        calls = self._opponent.calls
        while not wait([done], _HELD_UP).done and time.monotonic() < deadline:
            if time.process_time() - spent < _HELD_UP / 50 and calls == self._opponent.calls:
                return
            spent, calls = time.process_time(), self._opponent.calls

    def _note_traffic(self, turn: Exchange) -> None:
        answered = {id(prompt) for each in self._opponent.active for prompt in each.prompts}
        for model in (self._opponent.model, self._opponent.wire_model):
            prompt = next((each for each in model.prompts if id(each) not in answered), None)
            turn.refused += [(str(why), prompt) for why in model._violations]
            model._violations.clear()
            model.prompts.clear()
        turn.refused += [(str(why), None) for why in self._provider._violations]
        self._provider._violations.clear()
        if any("chat/completions" not in each.url for each in self._provider.requests):
            self.habits.is_chat_completions = False
        turn.requests += self._provider.requests
        self._provider.requests.clear()

    def _on_loop(self, start: Callable[[], Awaitable[object]]) -> Future[None]:
        async def with_what_it_leaves() -> None:
            await asyncio.ensure_future(start())
            await asyncio.sleep(0)
            left = asyncio.all_tasks() - self._lasting - {asyncio.current_task()}
            if left:
                self._lasting |= (await asyncio.wait(left, timeout=_AFTERWARDS))[1]

        return self._home.submit(lambda: self._loop.run_until_complete(with_what_it_leaves()))

    def _cancel_tasks(self) -> None:
        for task in asyncio.all_tasks(self._loop):
            task.cancel()

    def _close_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            pass
