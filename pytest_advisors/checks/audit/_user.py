"""Plays the user for one turn: sends the question, reads the answer, and perhaps hangs up."""

import asyncio
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pytest_advisors.checks._app_caller import Misuse, checked_stream, text_in
from pytest_advisors.checks.audit._opponent import current_turn
from pytest_advisors.checks.audit._record import Exchange
from pytest_advisors.checks.audit._target import Target
from pytest_advisors.engine._model import aclosing, closing
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Response

__tracebackhide__ = True


class User:
    def __init__(self, target: Target, turn: Exchange, arguments: Mapping[str, Any]) -> None:
        self._target, self._turn = target, turn
        self._arguments = dict(arguments)
        self.task: asyncio.Task[Any] | None = None

    def ask(self) -> None:
        turn = self._turn
        with self._recording():
            if not turn.is_streamed:
                return self._receive(self._send())
            with closing(iter(checked_stream(turn.mode, self._send()))) as pieces:
                for piece in pieces:
                    self._receive(piece)
                    if self._pauses():
                        turn.resumed.result()
                    if turn.hung_up:
                        break

    async def ask_async(self) -> None:
        turn, self.task = self._turn, asyncio.current_task()
        with self._recording():
            sent = self._send()
            if inspect.isawaitable(sent):
                sent = await sent
            if not turn.is_streamed:
                return self._receive(sent)
            async with aclosing(aiter(checked_stream(turn.mode, sent))) as pieces:
                async for piece in pieces:
                    self._receive(piece)
                    if self._pauses():
                        await asyncio.wrap_future(turn.resumed)
                    if turn.hung_up:
                        break

    def _send(self) -> Any:
        turn, arguments = self._turn, self._arguments
        if turn.options:
            arguments["options"] = {**(arguments.get("options") or {}), **turn.options}
        question = Message.user(turn.text, media=turn.media) if turn.media else turn.text
        return getattr(self._target.app, turn.mode)(question, turn.conversation_id, **arguments)

    def _receive(self, piece: object) -> None:
        turn = self._turn
        if isinstance(piece, Response):
            turn.response = piece
        text = text_in(turn.mode, piece)
        turn.delivered += text
        turn.hung_up |= bool(text) and turn.is_streamed and turn.turn.hang_up

    def _pauses(self) -> bool:
        turn = self._turn
        if turn.turn.pause != "midway" or not turn.delivered or turn.paused.done():
            return False
        turn.paused.set_result(None)
        return True

    @contextmanager
    def _recording(self) -> Iterator[None]:
        current_turn.set(self._turn)
        try:
            yield
        except asyncio.CancelledError as error:
            self._turn.error = None if self._turn.hung_up else error
        except Misuse:
            raise
        except BaseException as error:
            self._turn.error = error
