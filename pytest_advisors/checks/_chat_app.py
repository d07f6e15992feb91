"""Any chat application, as the checks call it."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass

from pytest_advisors.engine._run import MODES, Mode

__tracebackhide__ = True


@dataclass(frozen=True, kw_only=True)
class ChatApp:
    """Your own chat code, on any framework or none. Give the ways to call it that it has.

    Each function takes `(text, conversation_id)`.

    Args:
        call: Returns the answer's text.
        stream: Yields the answer's text in pieces.
        acall: The async form of `call`.
        astream: The async form of `stream`.
    """

    call: Callable[..., str | None] | None = None
    stream: Callable[..., Iterable[str | None]] | None = None
    acall: Callable[..., Awaitable[str | None]] | None = None
    astream: Callable[..., AsyncIterable[str | None]] | None = None

    def __post_init__(self) -> None:
        if not self._modes:
            raise TypeError("ChatApp needs a way to call it, as in ChatApp(call=bot.chat).")
        for mode in self._modes:
            if not callable(function := getattr(self, mode)):
                raise TypeError(
                    f"ChatApp({mode}=...) takes a function of (text, conversation_id); "
                    f"got {function!r}."
                )

    @property
    def _modes(self) -> tuple[Mode, ...]:
        """The ways to call it that were given."""
        return tuple(mode for mode in MODES if getattr(self, mode) is not None)


@dataclass(frozen=True, kw_only=True)
class StatefulApp(ChatApp):
    """A framework's agent, whose caller gets a state beside the answer."""

    states: Mapping[str, Mapping[str, object]]
    """The latest of each conversation."""
