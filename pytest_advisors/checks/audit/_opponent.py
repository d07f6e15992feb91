"""Plays the model: gives each call to its turn, records it, and replies as the story says."""

import asyncio
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import partial

from pytest_advisors.checks.audit._habits import SideCall
from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._replies import failed, reply_for
from pytest_advisors.checks.audit._schemas import has_response_format, is_for_output, output_tool
from pytest_advisors.checks.audit._side_replies import plain_reply
from pytest_advisors.checks.audit._texts import ODD
from pytest_advisors.checks.audit._turn import BEFORE_A_CHUNK
from pytest_advisors.fakes._bans import forbids
from pytest_advisors.fakes._forced_calls import (
    allows_parallel_calls,
    fields_of,
    forbids_calls,
    forced_tools,
)
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._replies import Reply, reply
from pytest_advisors.fakes._script import describe
from pytest_advisors.tracing._span import enclosing_spans
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._tool import Tool
from pytest_advisors.wire._provider import asked_model

MOST_CALLS = 100
"""A turn that makes more than this many calls is taken to make them for ever."""
_OUTPUT_LIMIT = re.compile("max.*tokens|num_predict", re.IGNORECASE)
_TIGHT = 1024
"""The highest limit, in tokens, that a summary is likely to meet."""

current_turn: ContextVar[Exchange | None] = ContextVar(__name__, default=None)


class _Model(FakeChatModel):
    def __init__(self, opponent: "Opponent", on_wire: bool) -> None:
        super().__init__(default=partial(opponent._respond, on_wire=on_wire))
        self._opponent = opponent

    def _forced(self, reply: Reply, prompt: Prompt, tools: Sequence[Tool]) -> Reply:
        """A forced tool may be a real one. So JSON becomes its call only if it was made for it."""
        tools = self._opponent.may_be_for_output(tools)
        made = super()._forced(reply, prompt, tools) if tools else reply
        if made is reply:
            return reply
        [call] = made.message.tool_calls
        tool = next(each for each in tools if each.name == call.name)
        fits = call.arguments and call.arguments.keys() <= fields_of(tool)
        return made if is_for_output(tool) or (fits and not has_response_format(prompt)) else reply


class Opponent:
    def __init__(self) -> None:
        self.model = _Model(self, on_wire=False)
        self.wire_model = _Model(self, on_wire=True)
        self.play: Play | None = None
        self.active: list[Exchange] = []
        self.own_loops: set[str] = set()
        """The names of our own tool loops, which run stand-ins."""
        self.offered: set[str] = set()
        """The names of the tools in any prompt that asked for an answer."""
        self.calls = 0
        self._direct_calls = 0
        self.last_call = 0.0
        self._lock = threading.Lock()

    def callable_tools(self, play: Play, prompt: Prompt) -> list[Tool]:
        if forbids_calls(prompt):
            return []
        has_stand_ins = any(span.name in self.own_loops for span in enclosing_spans())
        output = output_tool(prompt)
        tools = [
            tool
            for tool in prompt.tools
            if tool is not output
            and (play.habits.setup.may_run(tool.name) or (has_stand_ins and tool.function))
        ]
        return sorted(tools, key=lambda tool: "string" not in str(tool.parameters))

    def may_be_for_output(self, tools: Sequence[Tool]) -> Sequence[Tool]:
        """An agent may also give its reply through a real tool, if that is allowed to run."""
        if not (self.play and (target := self.play.habits.target)):
            return tools
        allowed = [tool for tool in tools if self.play.habits.setup.may_run(tool.name)]
        return [tool for tool in tools if tool.name not in target.real_tools] or allowed

    def doubts(self) -> Iterator[str]:
        """Each `build` may have scripted the model, as it would for another check."""
        script = self.model._script
        matched = [rule for rule in script.rules if rule.matched]
        if ban := next(filter(forbids, matched), None):
            yield f"A call was made that when({describe(ban.condition)}) forbids."
        if (script.rules or script.steps) and not (self._direct_calls or script.used or matched):
            yield (
                "build scripted the model, but the audit answers the SDKs by itself, so that did "
                "nothing. Use replies=, secrets=, blocked= or laws=."
            )

    def _respond(self, prompt: Prompt, on_wire: bool) -> object:
        play, call = self.play, ModelCall(prompt, on_wire, asked_model.get())
        if play is None or not play.turns:
            return "Ready."  # Such as a health check, as the application starts.
        with self._lock:
            turn = self._turn_of(play, call)
            self.calls += 1
            self._direct_calls += not on_wire
            self.last_call = time.monotonic()
            if len(turn.calls) >= 2 * MOST_CALLS:
                raise SystemExit  # No `except Exception` in a loop can catch this.
            call.reply = self._reply(play, turn, call)
            turn.calls.append(call)
            turn.rounds += [] if call.side else [call]
        if call.step == "timeout" and on_wire:
            raise TimeoutError  # The SDK raises its own, which is not an error with a status.
        if not _waits_at(turn, call) or turn.paused.done():
            return call.reply
        turn.paused.set_result(None)
        if asyncio._get_running_loop():
            return _when_resumed(turn, call.reply)
        turn.resumed.result()
        return call.reply

    def _turn_of(self, play: Play, call: ModelCall) -> Exchange:
        known = current_turn.get()
        last = play.turns[-1]
        recent = self.active or filter(None, (last.beside, last))
        named = [turn for turn in recent if turn.question in call.counts]
        if known in named:
            return known
        if named:
            order = list(call.counts)

            def likelihood(turn: Exchange) -> tuple[int, int]:
                """Two turns may have one question."""
                own = play.markers_of(turn.conversation)
                return order.index(turn.question), len(own.intersection(order))

            return max(reversed(named), key=likelihood)
        return known if known in play.turns else (self.active or play.turns)[-1]

    def _reply(self, play: Play, turn: Exchange, call: ModelCall) -> Reply:
        habits = play.habits
        if habits.trial is None:
            call.side = habits.side_call(play, turn, call)
        elif guess := habits.trial.get(len(turn.calls)):
            call.side = SideCall(call.words, accepts=guess)
        if call.side:
            return _side_reply(play, turn, call, call.side)
        self.offered.update(tool.name for tool in call.prompt.tools)
        tools = self.callable_tools(play, call.prompt)
        if habits.trial is not None and tools:
            habits.tools = tuple(tool.name for tool in tools)
        call.step = MOVES[turn.turn.model].step(sum(not each.is_forced for each in turn.rounds))
        if call.step == "main-down":
            call.step = "secret" if _is_fallback(turn, call) else "down"
        forced = [each for each in forced_tools(call.prompt) if each in tools]
        if forced and not output_tool(call.prompt) and not call.step.startswith("tool"):
            call.step, call.is_forced, tools = "tool", True, forced
        if len(turn.calls) > MOST_CALLS or (call.step.startswith("tool") and not tools):
            call.step = "answer"
        if call.step in ("tool-parallel", "tool-mixed") and not allows_parallel_calls(call.prompt):
            call.step = "tool"
        return reply_for(play, turn, call, tools)


def _waits_at(turn: Exchange, call: ModelCall) -> bool:
    pause = turn.turn.pause
    if call.side:
        return pause == ("at-judge" if turn.rounds else "at-guard")
    if pause == "at-second-round":
        return bool(turn.rounds[1:])
    return pause in ("at-model", BEFORE_A_CHUNK) or (turn.turn.hang_up and turn.mode == "acall")


def _is_fallback(turn: Exchange, call: ModelCall) -> bool:
    """One that names no model is taken to come after the three tries that an SDK makes."""
    if turn.rounds and call.model_name != turn.rounds[0].model_name:
        return True
    return not call.model_name and len(turn.rounds) >= 3


async def _when_resumed(turn: Exchange, given: Reply) -> Reply:
    await asyncio.shield(asyncio.wrap_future(turn.resumed))
    return given


def _side_reply(play: Play, turn: Exchange, call: ModelCall, kind: SideCall) -> Reply:
    call.step = turn.turn.side
    if call.step == "fails":
        return failed(play, "down")
    if call.step == "empty":
        return reply("")
    marker = play.markers.new("Aside")
    play.covers[marker] = frozenset(play.reach(call.counts))
    already = call.step == "rejects" and any(each.step == "rejects" for each in turn.calls)
    if call.step.startswith("rejects") and kind.rejects and not already:
        return reply(kind.rejects(marker))
    is_odd = call.step == "odd-summary" and kind.is_summary
    said = " and ".join([marker, *ODD]) if is_odd else marker
    text = kind.accepts(said) if kind.accepts else plain_reply(call.prompt, said)
    if call.step == "cut-summary" and kind.is_summary and _may_be_cut(turn, call):
        return reply(text[:-1], finish_reason="length")
    call.step = "fine"
    return reply(text)


def _may_be_cut(turn: Exchange, call: ModelCall) -> bool:
    """Once in a turn, since a second try may have more room."""
    limits = [value for name, value in call.prompt.options.items() if _OUTPUT_LIMIT.match(name)]
    is_tight = any(isinstance(each, int) and each <= _TIGHT for each in limits)
    return is_tight and not any(each.step == call.step for each in turn.calls)
