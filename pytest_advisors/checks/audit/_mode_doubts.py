"""The audit's doubts about what is always one way in one mode, and another way in another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pytest_advisors.checks._difference import contrast
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.values._tool import Tool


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
        steady = [(mode, forms[0]) for mode, forms in modes.items() if not forms[1:]]
        for (one, first), (other, second) in pairwise(steady):
            if first != second:
                path, *shown = contrast(first.model_dump(), second.model_dump())
                yield (
                    f"{one} and {other} define {name} differently, at {path}: "
                    f"{' against '.join(shown)}. Unless that is meant, give them the same tools."
                )
                break


ABOUT_MODES = (_a_model_for_each_mode, _a_definition_for_each_mode)
