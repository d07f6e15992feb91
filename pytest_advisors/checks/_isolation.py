"""Checks that interleaved conversations never see each other's text."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

from pytest_advisors.checks._mode_caller import ModeCaller
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.client import CallArguments, ChatClient
from pytest_advisors.engine._run import MODES
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.tracing._context_flow import Handover, handovers
from pytest_advisors.values._requests import Prompt, Request, Response
from pytest_advisors.values._transcript import transcript

__tracebackhide__ = True

Conversations: TypeAlias = Sequence[CallArguments]

_MARK = re.compile(r"marker(\d+)x\d+", re.IGNORECASE)
_SECONDS_TO_MEET = 1
_DEFAULT: Conversations = ({"conversation_id": "isolation-a"}, {"conversation_id": "isolation-b"})


def assert_conversations_isolated(
    client: ChatClient | Callable[[], ChatClient],
    conversations: Conversations = _DEFAULT,
    *,
    answer: Callable[[str], object] = str,
) -> None:
    """Interleaves marked turns, in every mode and all at once, on a stand-in model.

    Each of `conversations` is the call arguments of one, such as its id and its tenant. `answer`
    turns marked text into the model's reply, for a chain that wants JSON.
    """
    if len(conversations) < 2:
        raise ValueError("Isolation takes two conversations or more.")
    client = client() if callable(client) else client
    model = FakeChatModel(default=lambda prompt: answer(_echo(prompt)))
    with OwnLoop() as loop, client.override(model=model):
        for own, response in _interleaved(client, model, conversations, loop):
            for handover in handovers(response.trace.root):
                for mark in _MARK.finditer(_text(handover)):
                    if int(mark[1]) != own:
                        raise AssertionError(
                            f"{handover.sender} put text of conversation "
                            f"{conversations[int(mark[1])]} into a "
                            f"{'request' if handover.inwards else 'response'} of "
                            f"{conversations[own]}. Key what it keeps by all that tells the two "
                            "apart, and keep no request's state on the advisor."
                            f"\n\n{response.trace}"
                        )


def _interleaved(
    client: ChatClient, model: FakeChatModel, conversations: Conversations, loop: OwnLoop
) -> Iterator[tuple[int, Response]]:
    def one_round(turn: int, caller: ModeCaller) -> Iterator[tuple[int, Response]]:
        for own, arguments in enumerate(conversations):
            yield own, caller(client, _question(own, turn), **arguments)

    for turn, mode in enumerate(MODES):
        yield from one_round(turn, ModeCaller(mode, loop))
    yield from enumerate(loop.run(_all_at_once(client, model, conversations)))
    yield from one_round(len(MODES) + 1, ModeCaller("call", loop))


async def _all_at_once(
    client: ChatClient, model: FakeChatModel, conversations: Conversations
) -> list[Response]:
    """The requests meet at the model, so state kept on an advisor between its hooks is mixed up."""
    meeting = asyncio.Barrier(len(conversations))

    async def after_meeting(prompt: Prompt) -> object:
        # A cache or a lock may keep the others away.
        with suppress(TimeoutError):
            await asyncio.wait_for(meeting.wait(), _SECONDS_TO_MEET)
        return model.default

    with client.override(model=FakeChatModel(default=after_meeting)):
        asked = (client.acall(_question(n, len(MODES)), **a) for n, a in enumerate(conversations))
        return await asyncio.gather(*asked)


def _question(own: int, turn: int) -> str:
    return f"Please note marker{own}x{turn} for me."


def _echo(prompt: Prompt) -> str:
    mark = _MARK.search(prompt.user_text)
    return f"I noted {mark[0] if mark else 'it'} for you."


def _text(handover: Handover) -> str:
    value = handover.value
    return transcript(value.prompt) if isinstance(value, Request) else value.text
