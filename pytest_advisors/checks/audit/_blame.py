"""Names the layer at fault, where there is a trace."""

from collections.abc import Callable
from functools import partial

from pytest_advisors.checks.audit._layers import changing, lacks_its_hook, steps_of
from pytest_advisors.checks.audit._trial import Case
from pytest_advisors.engine._run import Layer, transforming

_OF_MEMORY = ("history", "overlap", "modes-agree")


def blamed(case: Case, still_broken: Callable[[], bool]) -> tuple[str, ...]:
    broken = case.broken
    spans = steps_of(broken.turn)
    layers = [span for span in spans if span.kind == "advisor"]
    if broken.layer or not layers:
        return (broken.layer,) if broken.layer else ()
    if skipped := [span.name for span in layers if lacks_its_hook(span)]:
        return (skipped[0],)
    if broken.turn.stuck:
        return tuple(span.name for span in layers if span.ended is None)[-1:]
    if raisers := [span for span in layers if span.error and span.error is broken.turn.error]:
        is_models = any(span.kind == "model" and span.error is broken.turn.error for span in spans)
        if not is_models:
            return (([span for span in raisers if span.failed_on_chunk] or raisers)[-1].name,)
    if broken.clue and (
        changers := list(changing(broken.turn, broken.clue, inwards=bool(broken.call)))
    ):
        return (changers[-1],)
    names = list(dict.fromkeys(span.name for span in layers))
    needed = () if any(span.hook for span in layers) else _needed(names, still_broken)
    # What is missing stays missing without the layer that should have supplied it.
    if broken.call:
        suspects = [each for each in case.play.habits.memories if case.law.code in _OF_MEMORY]
    else:
        suspects = [span.name for span in layers if span.took_chunks][:1]
    return needed or tuple(suspects) or (tuple(names) if len(names) == 1 else ())


def _needed(names: list[str], still_broken: Callable[[], bool]) -> tuple[str, ...]:
    """The layers without any one of which the fault goes. Ours are suspected last."""
    ours: set[str] = set()

    def without(name: str, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        modules = {each.name: type(each.advisor).__module__ for each in layers}
        ours.update(each for each in modules if modules[each].startswith("pytest_advisors."))
        return tuple(each for each in layers if each.name != name)

    def is_needed(name: str) -> bool:
        with transforming(partial(without, name)):
            return not still_broken()

    needed = tuple(filter(is_needed, names))
    return tuple(name for name in needed if name not in ours) or needed
