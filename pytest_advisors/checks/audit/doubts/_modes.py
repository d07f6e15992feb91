"""The audit's doubts about what is always one way in one mode, and another way in another."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from pytest_advisors.checks._difference import contrast
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._markers import MARKER
from pytest_advisors.checks.audit._record import Exchange, Play, answered_calls
from pytest_advisors.checks.audit._texts import COMMON, NO_PARAMETER
from pytest_advisors.checks.audit._turn import Turn
from pytest_advisors.values._messages import said_in
from pytest_advisors.values._tool import Tool

_OURS = re.compile(rf"{MARKER.pattern}|\b{COMMON}\b", re.IGNORECASE)
_FUNCTION = re.compile(r"\S+\(\)")
"""Python's TypeError names it, and an async twin has a name of its own."""


def _a_model_for_each_mode(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    asked: dict[str, set[str]] = defaultdict(set)
    for turn, call in (each for play in plays for each in play.rounds()):
        asked[turn.mode].add(call.model)
    for (one, names), (other, others) in pairwise(asked.items()):
        if names.isdisjoint(others):
            yield f"{one} asks for the model {min(names)!r}, and {other} for {min(others)!r}."


def _a_definition_for_each_mode(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """One that changes within a mode, as with an id, says nothing of the modes."""
    offered: dict[str, dict[str, list[Tool]]] = defaultdict(lambda: defaultdict(list))
    for turn, call in (each for play in plays for each in play.rounds()):
        for tool in call.prompt.tools:
            forms = offered[tool.name][turn.mode]
            if not forms[1:] and tool not in forms:
                forms.append(tool)
    for name, modes in offered.items():
        steady = [(mode, forms[0].model_dump()) for mode, forms in modes.items() if not forms[1:]]
        for between, path, shown in _first_difference(steady):
            yield (
                f"{between} define {name} differently, at {path}: {shown}. Unless that is meant, "
                "give them the same tools."
            )


def _a_text_for_each_mode(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """The law overlooks numbers, which may be ids or times, and failed calls."""
    if "modes-agree" not in habits.setup.waived:
        turns = [turn for play in plays for turn in play.turns if _only_the_model_moves(turn.turn)]
        yield from _steady_differences(turns, _calm_texts, least=2)
        # An SDK may give up on a stream with broken arguments, which leaves one sample.
        yield from _steady_differences(turns, _bad_calls_results, least=1)


def _only_the_model_moves(turn: Turn) -> bool:
    return turn == Turn(mode=turn.mode, model=turn.model, pick=turn.pick)


def _steady_differences(
    turns: list[Exchange], texts_of: Callable[[Exchange], Iterator[tuple[str, str]]], least: int
) -> Iterator[str]:
    """In texts that never changed within a mode, and that it showed at `least` that often."""
    seen: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for turn in turns:
        for what, text in texts_of(turn):
            seen[what][turn.mode].append(" ".join(re.findall(r"\w+|…", _OURS.sub("…", text))))
    for what, modes in seen.items():
        is_repeated = any(texts[1:] for texts in modes.values())
        if is_repeated and all(len(set(texts)) == 1 for texts in modes.values()):
            steady = [(mode, texts[0]) for mode, texts in modes.items() if len(texts) >= least]
            for between, _, shown in _first_difference(steady):
                yield (
                    f"{what} always differed between {between}: {shown}. Unless that is meant, "
                    "look for a step that one mode lacks, such as a mask."
                )


def _first_difference(forms: Sequence[tuple[str, object]]) -> list[tuple[str, str, str]]:
    """Of the modes' forms, if any: between which two, at what place, and what each has there."""
    for (one, first), (other, second) in pairwise(forms):
        if first != second:
            path, *shown = contrast(first, second)
            return [(f"{one} and {other}", path, " against ".join(shown))]
    return []


def _calm_texts(turn: Exchange) -> Iterator[tuple[str, str]]:
    if turn.turn.model in ("tool", "tool-common"):
        for _, call, result, _ in answered_calls(turn):
            yield f"The result of {call.name}", result.text
    elif turn.turn.model == "answer" and turn.number == 1 and turn.rounds:
        said = (text for each in turn.rounds[0].prompt.messages for text in said_in(each))
        yield "The first prompt", "\n".join(said)
        yield "The first answer", turn.delivered


def _bad_calls_results(turn: Exchange) -> Iterator[tuple[str, str]]:
    for _, call, result, _ in answered_calls(turn):
        if NO_PARAMETER in call.arguments and turn.turn.model in ("tool-bad", "tool-half-bad"):
            what = f"of a bad call to {call.name}"
            yield f"The error flag {what}", "set" if result.is_error else "not set"
            yield f"The result {what}", _FUNCTION.sub("", result.text)


ABOUT_MODES = (_a_model_for_each_mode, _a_definition_for_each_mode, _a_text_for_each_mode)
