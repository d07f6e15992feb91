"""Plays one conversation in every mode and with many cuts, and compares what came of it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.checks._own_function import is_accident
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.checks.parity._arguments import SharedArguments
from pytest_advisors.checks.parity._comparison import difference
from pytest_advisors.checks.parity._noise import Noise, noise_between
from pytest_advisors.checks.parity._outcome import Outcome
from pytest_advisors.checks.parity._play import Play, Player
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._prepared_reply import Cutter
from pytest_advisors.fakes._script import describe
from pytest_advisors.tracing._drawing import count
from pytest_advisors.values._errors import (
    AdvisorSkippedWarning,
    ModelError,
    StreamDivergenceWarning,
    WeakTestWarning,
)
from pytest_advisors.values._foreign import foreign_advice
from pytest_advisors.values._transcript import brief, clip
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True

Raises: TypeAlias = type[Exception] | tuple[type[Exception], ...]

_AGAIN = "a second client"
_REPLAYS = 6


def _every(size: int) -> Cutter:
    return lambda text: [text[start : start + size] for start in range(0, len(text), size)]


_CUTS: dict[str, Cutter] = {
    "in one chunk": lambda text: [text],
    "cut after every character": _every(1),
    **{f"cut after every {size} characters": _every(size) for size in (2, 3, 5, 11)},
    "cut in half": lambda text: [text[: len(text) // 2], text[len(text) // 2 :]],
}


def assert_stream_parity(
    build_client: Callable[[], Any] | Callable[[FakeChatModel], Any] | ChatApp,
    *turns: Any,
    modes: Sequence[str] | None = None,
    raises: Raises = (),
    **call_arguments: Any,
) -> None:
    """Prompts, advisors, replies, errors and context agree in every mode, however replies are cut.

    Args:
        build_client: Returns a new ChatClient, framework's agent or ChatApp, on newly scripted
            fakes. If it takes an argument, it gets a new FakeChatModel, which also answers the
            SDKs. A ChatApp may be given as it is.
        *turns: What the user says, in order.
        modes: The modes to compare, such as ["acall", "astream"]. The default is all.
        raises: An error that some turn must raise, alike in every mode, as a guard's does.
        **call_arguments: What each turn is called with, such as `conversation_id`.
    """
    app = build_client
    build = (lambda: app) if isinstance(app, ChatApp) else app
    if not callable(build) or not turns or foreign_advice(build):
        raise TypeError(
            "assert_stream_parity takes a function that builds a new client on newly scripted "
            "fakes, then at least one turn: assert_stream_parity(build, 'Hello')."
            + ("" if callable(build) else " That function may return a framework's agent too.")
        )
    kinds = raises if isinstance(raises, tuple) else (raises,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise TypeError(f"raises takes an exception class, or a tuple of them; got {raises!r}.")
    with OwnLoop() as loop, warnings.catch_warnings():
        # These two faults get a fuller account below.
        warnings.simplefilter("ignore", AdvisorSkippedWarning)
        warnings.simplefilter("ignore", StreamDivergenceWarning)
        modes = [modes] if isinstance(modes, str) else modes
        player = Player(build, turns, call_arguments, modes, loop)
        shared = SharedArguments(call_arguments)
        expected = _first_play(player, raises)
        shared.note_changes()
        _compare(player, expected)
        shared.note_changes()
        if shared.hide_a_difference:
            _compare_on_copies(player._replace(arguments=shared.as_given, copies_arguments=True))
    _require_substance(expected, raises)
    _require_no_shared_fault(expected)
    for weakness in expected.weaknesses:
        warn_the_checks_caller(weakness)
    if expected.unused:
        warnings.warn(
            f"assert_stream_parity left scripted replies unused: {_listed(expected)}. "
            "Add the turns that reach them, or take them out.",
            WeakTestWarning,  # Given directly, so that a plain `-W error` makes it an error too.
            stacklevel=2,
        )


def _first_play(player: Player, raises: Raises) -> Play:
    try:
        play = player.play()
        _require_no_mishap(play, raises)
    except Exception as error:
        lists = (turn for turn in player.turns if isinstance(turn, list | tuple))
        if any(set(map(type, turn)) == {str} for turn in lists):
            error.add_note(
                "A list of texts was played as one turn. Give each turn as an argument of its "
                "own: assert_stream_parity(build, *turns)."
            )
        raise
    return play


def _compare(player: Player, expected: Play) -> None:
    again = player.play(expected.way)
    noise = noise_between(expected.outcomes, again.outcomes)
    if fault := _first_fault(expected, again, _AGAIN, player.turns, noise):
        raise AssertionError(
            "Two clients from build_client differ in one mode, so modes cannot be compared. "
            "Make the fakes, their script and any memory inside build_client, and give a "
            "function that builds a ChatApp, not one that keeps state. "
            f"If a prompt holds a new id or time in each run, fix that for the test.\n{fault}"
        )
    as_scripted, doubt = {expected.way: expected}, None
    for way, label, cutter in _variants(expected):
        played = player.play(way, cutter)
        if cutter:  # These come last. A layer may ask a client of its own about each chunk.
            noise = noise._replace(in_received=True)
        elif not noise.in_received and _received(played) != _received(expected):
            # A clock in such a prompt may have been alike in the first two runs.
            is_noise = _received(player.play(expected.way)) != _received(expected)
            noise = noise._replace(in_received=is_noise)
        # A call shows no preamble, so for that each stream is held against its own first run.
        for other in (expected, as_scripted.setdefault(way, played)):
            _rule_out_chance(player, other, played, noise)
            if fault := _first_fault(other, played, label, player.turns, noise):
                raise AssertionError(fault)
        for error in played.evidence:
            raise error
        doubt = doubt or _other_number_of_calls(expected, played, label)
        if not cutter:
            doubt = doubt or _other_embeddings(player, expected, played)
    if doubt:
        warn_the_checks_caller(doubt)


def _compare_on_copies(player: Player) -> None:
    try:
        _compare(player, player.play())
    except AssertionError as error:
        error.add_note(
            "A layer changes a list or a dict of the call's arguments in place. No trace shows "
            "which, so the blame above may be wrong. Look for the code that writes to it."
        )
        raise


def _received(play: Play) -> list[list[str]]:
    return [outcome.received for outcome in play.outcomes]


def _other_number_of_calls(expected: Play, played: Play, label: str) -> str | None:
    """A call that no trace shows may be made in the background, or for each chunk, by design."""
    for ours, theirs in zip(_received(expected), _received(played), strict=True):
        if len(ours) != len(theirs):
            odd = min({*ours} ^ {*theirs} or [*ours, *theirs])
            return (
                f"A turn made {count(len(ours), 'model call')} in {expected.way}, and "
                f"{len(theirs)} in {label}. Unless that is meant, look for a client of a layer's "
                f"or a tool's own that is asked in one mode only: {brief(odd, 200)}"
            )
    return None


def _other_embeddings(player: Player, expected: Play, played: Play) -> str | None:
    """A memory may index all that a stream showed, by design. Replays rule out ids and chance."""
    odd = expected.embedded ^ played.embedded
    for play in (expected, played) * _REPLAYS:
        if odd:
            odd -= play.embedded ^ player.play(play.way).embedded
    if not odd:
        return None
    shown = (
        f"Only {play.way} sent {brief(text, 200)} to {model}."
        for play in (expected, played)
        for model, text in sorted(odd & play.embedded)[:1]
    )
    return (
        f"{expected.way} and {played.way} asked for different embeddings. {' '.join(shown)} "
        "Unless that is meant, send every mode through the same code."
    )


def _rule_out_chance(player: Player, one: Play, other: Play, noise: Noise) -> None:
    """A coin or a clock in an agent's state may have been alike in the first two runs."""
    pairs = list(zip(one.outcomes, other.outcomes, strict=True))
    for play in (one, other) * _REPLAYS:
        if not any(each for pair in pairs for each in noise.differing_state(*pair)):
            return
        again = player.play(play.way, play.cutter)
        noise.in_state.update(noise_between(play.outcomes, again.outcomes).in_state)


def _require_no_mishap(play: Play, raises: Raises) -> None:
    """Going wrong alike in every mode is no pass. A scripted failure is part of the play."""
    for error in play.evidence:
        raise error
    errors = [outcome.error for outcome in play.outcomes if outcome.error]
    for error in errors:
        scripted = any(isinstance(each, ModelError) for each in (error, error.__cause__))
        # `raises=Exception` would take a slip in the code for a guard's refusal.
        only_as_any = is_accident(error) and raises in (Exception, (Exception,))
        if not scripted and (only_as_any or not isinstance(error, raises)):
            error.add_note(
                f"assert_stream_parity met this in {play.way}. If it is by design, pass "
                f"raises={type(error).__name__}; to leave a mode out, pass modes=[...]."
            )
            if play.outcomes[0].is_app and not play.asked_a_fake:
                error.add_note(
                    "No fake was asked. If an SDK is called, give the test fake_llm_api."
                )
            raise error
    if raises and not any(isinstance(error, raises) for error in errors):
        raise AssertionError(f"No turn raised {raises!r} in {play.way}, though raises= expects it.")


def _require_substance(play: Play, raises: Raises) -> None:
    """Modes agree trivially on a conversation that never gets to what the test is about."""
    if raises:
        return
    traces = [outcome.trace for outcome in play.outcomes if outcome.trace]
    if play.sees_the_model and not any(outcome.prompts for outcome in play.outcomes):
        who = traces[-1].order[-1] if traces and traces[-1].order else "the application"
        cause = f"No request reached a fake model: {who} answered first"
    elif not play.asked_a_fake and all(map(_never_connected, play.outcomes)):
        raise AssertionError(
            f"No turn reached a model: {brief(play.outcomes[0].error, 200)}. So parity checked "
            "nothing. Use a FakeChatModel, or give the test fake_llm_api."
        )
    elif play.unused and not play.used:
        cause = f"None of the scripted replies was used ({_listed(play)})"
    elif any(trace.skipped for trace in traces) and not any(trace.order for trace in traces):
        cause = "No advisor ran: each was skipped"
    elif all(each.is_app and not (each.delivered or each.error) for each in play.outcomes):
        cause = "The ChatApp's functions gave no text"
    else:
        return
    raise AssertionError(
        f"{cause}, so parity checked nothing. Add a turn that gets through.\n\n"
        f"{traces[-1] if traces else ''}".rstrip()
    )


def _never_connected(outcome: Outcome) -> bool:
    return isinstance(outcome.error, ModelError) and outcome.error.status in (None, 401)


def _require_no_shared_fault(play: Play) -> None:
    """With `modes`, the one that would have shown the fault may be left out."""
    for outcome in play.outcomes:
        for span in outcome.spans:
            if span.skipped and span.skipped.startswith("it has no advise_"):
                fault = f"was skipped: {span.skipped}"
            elif span.diverged and outcome.streamed:
                fault = "changed or retried the reply after its chunks had reached the caller"
            else:
                continue
            raise AssertionError(
                f"The modes agree, but in each of them {span.name} {fault}.\n\n{outcome.trace}"
            )


def _listed(play: Play) -> str:
    return clip(", ".join(map(describe, play.unused)), 300)


def _variants(first: Play) -> Iterator[tuple[str, str, Cutter | None]]:
    yield from ((way, way, None) for way in first.ways if way != first.way)
    for way, mode in first.ways.items():
        if mode.endswith("stream"):
            yield from ((way, f"{way} with replies {how}", cut) for how, cut in _CUTS.items())


def _first_fault(
    expected: Play, played: Play, label: str, turns: Sequence[Any], noise: Noise
) -> str | None:
    reference = expected.way
    for number, (one, other) in enumerate(zip(expected.outcomes, played.outcomes, strict=True), 1):
        if found := difference(one, other, noise):
            short = label.partition(" with ")[0]
            short = "re-cut" if short == reference else short
            width = max(len(reference), len(short)) + 1
            advice = "" if label == _AGAIN else found.advice
            return (
                f"{reference} and {label} part at {found.culprit}, on turn {number} "
                f"({brief(turns[number - 1], 40)}).\n{found.what}:\n"
                f"  {reference + ':':{width}} {found.expected}\n"
                f"  {short + ':':{width}} {found.actual}\n{advice}\n\n{other.trace or ''}"
            ).rstrip()
    return None
