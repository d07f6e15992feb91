"""A tool loop that waits for its caller, as a value that can be stored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from pytest_advisors.memory._encoding import decode, encode
from pytest_advisors.tools._execution import as_text
from pytest_advisors.values._errors import StoreError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._requests import Request, conversation_of
from pytest_advisors.values._storing import require_known_version
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True

RESUMED = "advisors_resumed"
"""The context key that takes a PausedRun from the client to the tool loop."""
_VERSION = 1


@dataclass(frozen=True, repr=False)
class PausedRun:
    """A run that stopped before a round of tool calls. It is a response's `paused`.

    Decide each of its `calls`, then pass it to the client in place of the text, with the same other
    arguments. It is frozen, so each decision returns a copy.
    """

    _asked: tuple[Message, ...]
    """As the caller sent them, so that history and documents are added once on resuming."""
    _conversation: str | None
    _rounds: tuple[Message, ...]
    """The tool requests and results so far. The last is the request that waits."""
    _waiting: frozenset[int]
    """Like the next two, it knows a call by its place in that request."""
    _settled: Mapping[int, Message] = field(hash=False)
    _approved: frozenset[int]

    def __repr__(self) -> str:
        return f"<PausedRun: {', '.join(call.name for call in self.calls) or 'ready to resume'}>"

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """The calls that are still to be decided."""
        return tuple(self._rounds[-1].tool_calls[place] for place in sorted(self._waiting))

    def approve(self, call_id: str) -> Self:
        """Lets the call `call_id` run when the run resumes."""
        place = self._place_of(call_id)
        return replace(self, _waiting=self._waiting - {place}, _approved=self._approved | {place})

    def deny(self, call_id: str, reason: str = "The user did not approve this call.") -> Self:
        """Keeps the call `call_id` from running. The model gets the `reason` as an error."""
        return self._settle(self._place_of(call_id), Message.tool(call_id, reason, is_error=True))

    def answer(self, call_id: str, result: object) -> Self:
        """Gives the model this `result` for the call `call_id`, in place of running it."""
        return self._settle(self._place_of(call_id), Message.tool(call_id, as_text(result)))

    def _settle(self, place: int, result: Message) -> Self:
        settled = {**self._settled, place: result}
        return replace(self, _waiting=self._waiting - {place}, _settled=settled)

    def _place_of(self, call_id: str) -> int:
        for place, call in zip(sorted(self._waiting), self.calls, strict=True):
            if call.id == call_id:
                return place
        raise ValueError(f"No waiting call has the id {call_id!r}. Waiting: {self._listed()}.")

    def _listed(self) -> str:
        return ", ".join(f"{call.id!r} for {brief(call)}" for call in self.calls) or "none"

    def to_json(self) -> str:
        """The run as text, for `from_json` in any process. It has the user's words, and no context.

        Whoever can change the text can change what runs, so keep it on the server.
        """
        return json.dumps(
            {
                "version": _VERSION,
                "asked": list(map(encode, self._asked)),
                "conversation": self._conversation,
                "rounds": list(map(encode, self._rounds)),
                "waiting": sorted(self._waiting),
                "settled": {place: encode(each) for place, each in self._settled.items()},
                "approved": sorted(self._approved),
            }
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reads the `text` that `to_json` wrote."""
        try:
            saved = json.loads(text)
            require_known_version("A paused run", saved["version"], _VERSION)
            return cls(
                tuple(map(decode, saved["asked"])),
                saved["conversation"],
                tuple(map(decode, saved["rounds"])),
                frozenset(saved["waiting"]),
                {int(place): decode(each) for place, each in saved["settled"].items()},
                frozenset(saved["approved"]),
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise StoreError(
                f"This is not what PausedRun.to_json() wrote: {brief(text)} ({brief(error)})."
            ) from error

    def _resuming(self, request: Request) -> Request:
        """The caller's new request, made to go on from here."""
        if self._waiting:
            raise ValueError(
                f"This run still waits for a decision on {self._listed()}. Resume with the copy "
                "that approve, deny or answer returns."
            )
        if conversation_of(request) != self._conversation:
            raise ValueError(
                f"This run paused with conversation_id={self._conversation!r}, and cannot resume "
                f"with {conversation_of(request)!r}. Pass the arguments that it began with."
            )
        return request.with_messages(self._asked).with_context(**{RESUMED: self})

    def _require_tools(self, request: Request) -> None:
        """Without its tools, an approved call would be lost as an unknown one."""
        runnable = {tool.name for tool in request.prompt.tools if tool.function}
        for place, call in enumerate(self._rounds[-1].tool_calls):
            if place not in self._settled and call.name not in runnable:
                raise ValueError(
                    f"The run cannot resume: there is no function for {brief(call)}. Pass the "
                    f"tools that it began with, or give the result with answer({call.id!r}, ...)."
                )
