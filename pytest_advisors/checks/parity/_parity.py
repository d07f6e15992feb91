"""Plays one conversation in every mode and with many cuts, and compares what came of it."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, cast

from pytest_advisors.checks._bridges import Caller, bridge_of
from pytest_advisors.checks._mode_caller import ModeCaller
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.checks.parity._difference import difference, unstable_keys
from pytest_advisors.checks.parity._outcome import Outcome
from pytest_advisors.client import ChatClient
from pytest_advisors.engine._run import MODES
from pytest_advisors.fakes._prepared_reply import Cutter, recut
from pytest_advisors.tracing._evidence import collecting_evidence
from pytest_advisors.tracing._listeners import observing
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._errors import (
    AdvisorSkippedWarning,
    ModelError,
    StreamDivergenceWarning,
)
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True


def _every(size: int) -> Cutter:
    return lambda text: [text[start : start + size] for start in range(0, len(text), size)]


_CUTS: dict[str, Cutter] = {
    "in one chunk": lambda text: [text],
    "cut after every character": _every(1),
    **{f"cut after every {size} characters": _every(size) for size in (2, 3, 5, 11)},
    "cut in half": lambda text: [text[: len(text) // 2], text[len(text) // 2 :]],
}


def assert_stream_parity(
    build_client: Callable[[], Any], *turns: Any, **call_arguments: Any
) -> None:
    """Prompts, advisors, usage, context and text agree in every mode, however replies are cut.

    `build_client()` returns a new ChatClient, or a framework's agent, on newly scripted fakes.
    """
    if not callable(build_client) or not turns:
        raise TypeError(
            "assert_stream_parity takes a function that builds a new client on newly scripted "
            "fakes, then at least one turn: assert_stream_parity(build, 'Hello')."
        )
    with OwnLoop() as loop, warnings.catch_warnings():
        # These two faults get a fuller account below.
        warnings.simplefilter("ignore", AdvisorSkippedWarning)
        warnings.simplefilter("ignore", StreamDivergenceWarning)

        def play(client: Any, way: str, cutter: Cutter | None = None) -> list[Outcome]:
            caller, token = _callers(client, loop)[way], recut.set(cutter)
            try:
                return [_outcome(caller, client, turn, call_arguments) for turn in turns]
            finally:
                recut.reset(token)

        client = build_client()
        callers = _callers(client, loop)
        first = next(iter(callers))
        expected = _sound(lambda: play(client, first))
        again = play(build_client(), first)
        ignored = unstable_keys(expected, again)
        if fault := _first_fault(expected, again, first, "a second client", turns, ignored):
            raise AssertionError(
                "Two clients from build_client differ in one mode, so modes cannot be compared. "
                f"Make the fakes, their script and any memory inside build_client.\n{fault}"
            )
        as_scripted: dict[str, list[Outcome]] = {}
        for way, label, cutter in _variants(callers):
            played = play(build_client(), way, cutter)
            # A call shows no preamble, so for that each stream is held against its own first run.
            for name, other in ((first, expected), (way, as_scripted.setdefault(way, played))):
                if fault := _first_fault(other, played, name, label, turns, ignored):
                    raise AssertionError(fault)


def _sound(play: Callable[[], list[Outcome]]) -> list[Outcome]:
    """Going wrong alike in every mode is no pass. A scripted failure is part of the play."""
    with collecting_evidence() as violations:
        outcomes = play()
    for error in (*violations, *(outcome.error for outcome in outcomes)):
        if error and not any(isinstance(each, ModelError) for each in (error, error.__cause__)):
            raise error
    return outcomes


def _callers(client: object, loop: OwnLoop) -> dict[str, Caller]:
    if isinstance(client, ChatClient):
        return {mode: cast(Caller, ModeCaller(mode, loop)) for mode in MODES}
    if bridge := bridge_of(client):
        return bridge.callers(loop)
    raise TypeError(f"build_client must return a ChatClient or an agent, not {brief(client)}.")


def _variants(callers: dict[str, Caller]) -> Iterator[tuple[str, str, Cutter | None]]:
    yield from ((way, way, None) for way in list(callers)[1:])
    for way, caller in callers.items():
        if caller.mode.endswith("stream"):
            yield from ((way, f"{way} with replies {how}", cut) for how, cut in _CUTS.items())


def _outcome(caller: Caller, client: object, turn: object, arguments: dict[str, Any]) -> Outcome:
    traces: list[Trace] = []
    error = None
    with observing(traces.append):
        try:
            caller(client, turn, **arguments)
        except Exception as caught:
            error = caught
    return Outcome(caller.delivered, error, traces[0] if traces else None)


def _first_fault(
    expected: list[Outcome],
    played: list[Outcome],
    reference: str,
    label: str,
    turns: tuple[Any, ...],
    ignored: set[str],
) -> str | None:
    for number, (one, other) in enumerate(zip(expected, played, strict=True), 1):
        if found := difference(one, other, ignored):
            short = label.partition(" with ")[0]
            short = "re-cut" if short == reference else short
            width = max(len(reference), len(short)) + 1
            return (
                f"{reference} and {label} part at {found.culprit}, on turn {number} "
                f"({brief(turns[number - 1], 40)}).\n{found.what}:\n"
                f"  {reference + ':':{width}} {found.expected}\n"
                f"  {short + ':':{width}} {found.actual}\n{found.advice}\n\n{other.trace or ''}"
            ).rstrip()
    return None
