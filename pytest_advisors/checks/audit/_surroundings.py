"""What changes in the process while an audit runs."""

import asyncio
import logging
import ssl
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

from pytest_advisors.advisors._tool_calling import ToolCallingAdvisor
from pytest_advisors.checks.audit._opponent import Opponent, current_turn
from pytest_advisors.checks.audit._replies import failed
from pytest_advisors.checks.audit._setup import Setup
from pytest_advisors.engine._advisor import Advisor, unwrapped
from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._run import Layer, transforming
from pytest_advisors.tools._execution import replacing_tools
from pytest_advisors.tracing._evidence import collecting_evidence
from pytest_advisors.tracing._listeners import observing
from pytest_advisors.tracing._span import enclosing_spans
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._tool import Tool

__tracebackhide__ = True

_LONGEST_BACKOFF = 61


@contextmanager
def surroundings(opponent: Opponent, setup: Setup) -> Iterator[None]:
    def note_trace(trace: Trace) -> None:
        if turn := current_turn.get():
            turn.roots.append(trace.root)

    def note_loops(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        loops = (each for each in layers if isinstance(unwrapped(each.advisor), ToolCallingAdvisor))
        opponent.own_loops.update(each.name for each in loops)
        turn, is_side_call = current_turn.get(), any(enclosing_spans())
        if turn and turn.turn.side == "fails" and is_side_call:
            return (*layers, Layer("the audit", Advisor(), fail_on_another_model))
        return layers

    async def fail_on_another_model(request: Request, chain: Chain) -> Response:
        """An advisor's side calls may go to a fake of the application's own."""
        if chain._run.model is opponent.model or not opponent.play:
            return await chain.next(request)
        raise ModelError(failed(opponent.play, "down").message.text, 500)

    def stand_in(tool: Tool) -> Tool:
        # Nobody is here to approve a call, so such a tool is never the real one.
        real = tool.function if setup.may_run(tool.name) and not tool.needs_approval else None

        def note(arguments: dict[str, Any], context: Any) -> dict[str, Any]:
            bound = tool.bind(arguments, context)
            if turn := current_turn.get():
                turn.tool_runs.append((tool.name, str(arguments)))
            words = {"tool-secret": setup.secrets, "tool-odd": ("{name}", "} {")}
            more = words.get(turn.turn.model, ()) if turn else ()
            return bound if real else {"given": next(iter(arguments.values()), ""), "more": more}

        return tool._with(bind=note, function=real or _done, needs_approval=False)

    def shortened(seconds: float) -> float:
        """The wait before a retry would make every failure slow."""
        has_failed = any(call.failed for turn in opponent.active for call in turn.calls)
        return 0 if has_failed and current_turn.get() and seconds < _LONGEST_BACKOFF else seconds

    report = threading.excepthook

    def report_unless_provoked(error: threading.ExceptHookArgs) -> None:
        """A thread that reads the model's stream may end with the failure that the audit made."""
        turns = opponent.play.turns if opponent.play else []
        if not any(call.failed for turn in turns for call in turn.calls):
            report(error)

    with ExitStack() as stack:
        stack.enter_context(patch.object(threading, "excepthook", report_unless_provoked))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        stack.enter_context(collecting_evidence())  # It is the audit's, and not the test's.
        stack.enter_context(observing(note_trace))
        stack.enter_context(transforming(note_loops))
        stack.enter_context(replacing_tools(stand_in))
        # Each new SDK client would read every certificate again, which takes most of the time.
        remembered = cache(ssl.create_default_context)
        stack.enter_context(patch.object(ssl, "create_default_context", remembered))
        for module in (time, asyncio):
            stack.enter_context(patch.object(module, "sleep", _with(shortened, module.sleep)))
        yield


async def _done(given: object, more: tuple[str, ...]) -> str:
    return " ".join([f"Done for {str(given)[:40].partition(' ')[0]}.", *more])


def _with(shortened: Callable[[float], float], sleep: Callable[..., Any]) -> Callable[..., Any]:
    return lambda delay, *args, **kwargs: sleep(shortened(delay), *args, **kwargs)
