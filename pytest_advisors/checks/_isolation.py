"""Checks that interleaved conversations never see each other's text."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TypeAlias

from pytest_advisors.checks._playing import ModeCaller, OwnLoop
from pytest_advisors.client import CallArguments, ChatClient
from pytest_advisors.core._chain import MODES
from pytest_advisors.core._context_flow import Handover, handovers
from pytest_advisors.core._exchange import Prompt, Request, Response
from pytest_advisors.core._transcript import transcript
from pytest_advisors.fakes._model import FakeChatModel

__tracebackhide__ = True

Conversations: TypeAlias = Sequence[CallArguments]

_MARK = re.compile(r"marker(\d+)x\d+", re.IGNORECASE)
_DEFAULT: Conversations = ({"conversation_id": "isolation-a"}, {"conversation_id": "isolation-b"})


def assert_conversations_isolated(
    client: ChatClient | Callable[[], ChatClient], conversations: Conversations = _DEFAULT
) -> None:
    """Interleaves marked turns, in every mode and as overlapping streams, on a stand-in model.

    Each of `conversations` is the call arguments of one, such as its id and its tenant.
    """
    if len(conversations) < 2:
        raise ValueError("Isolation takes two conversations or more.")
    client = client() if callable(client) else client
    with OwnLoop() as loop, client.override(model=FakeChatModel(default=_echo)):
        for own, response in _interleaved(client, conversations, loop):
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
    client: ChatClient, conversations: Conversations, loop: OwnLoop
) -> Iterator[tuple[int, Response]]:
    def one_round(turn: int, caller: ModeCaller) -> Iterator[tuple[int, Response]]:
        for own, arguments in enumerate(conversations):
            yield own, caller(client, _question(own, turn), **arguments)

    for turn, mode in enumerate(MODES):
        yield from one_round(turn, ModeCaller(mode, loop))
    # With all streams open at once, state kept on an advisor between its hooks gets mixed up.
    with ExitStack() as stack:
        streams = [
            stack.enter_context(client.stream(_question(own, len(MODES)), **arguments))
            for own, arguments in enumerate(conversations)
        ]
        for stream in streams:
            next(stream)
        for own, stream in enumerate(streams):
            list(stream)
            yield own, stream.response
    yield from one_round(len(MODES) + 1, ModeCaller("call", loop))


def _question(own: int, turn: int) -> str:
    return f"Please note marker{own}x{turn} for me."


def _echo(prompt: Prompt) -> str:
    mark = _MARK.search(prompt.user_text)
    return f"I noted {mark[0] if mark else 'it'} for you."


def _text(handover: Handover) -> str:
    value = handover.value
    return transcript(value.prompt) if isinstance(value, Request) else value.text
