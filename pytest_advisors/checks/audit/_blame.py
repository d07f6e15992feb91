"""Names the layer at fault, where there is a trace."""

from collections.abc import Callable, Iterator

from pytest_advisors.checks.audit._record import content_of, text_of
from pytest_advisors.checks.audit._trial import Case
from pytest_advisors.engine._run import Layer, transforming
from pytest_advisors.tracing._span import Span, walk
from pytest_advisors.values._requests import Request, Response


def blamed(case: Case, still_broken: Callable[[], bool]) -> tuple[str, ...]:
    broken = case.broken
    spans = [span for root in broken.turn.roots[:1] for span in walk(root, side_calls=False)]
    layers = [span for span in spans if span.kind == "advisor"]
    if broken.layer or not layers:
        return (broken.layer,) if broken.layer else ()
    if skipped := [span.name for span in layers if span.skipped and "has no" in span.skipped]:
        return (skipped[0],)
    if broken.turn.stuck:
        return tuple(span.name for span in layers if span.ended is None)[-1:]
    if raisers := [span for span in layers if span.error and span.error is broken.turn.error]:
        is_models = any(span.kind == "model" and span.error is broken.turn.error for span in spans)
        if not is_models:
            return (([span for span in raisers if span.failed_on_chunk] or raisers)[-1].name,)
    if broken.clue and (changers := list(_changing(spans, broken.clue, bool(broken.call)))):
        return (changers[-1],)
    if any(span.hook for span in layers):
        return ()
    return _needed(list(dict.fromkeys(span.name for span in layers)), still_broken)


def _changing(spans: list[Span], clue: str, inwards: bool) -> Iterator[str]:
    """The layers that added or dropped the clue, on the way in or on the way out."""

    def count(value: object) -> int | None:
        if isinstance(value, Request):
            return text_of(value.prompt).count(clue)
        return content_of(value.message).count(clue) if isinstance(value, Response) else None

    steps = [span for span in spans if span.kind in ("advisor", "model")]
    for place, span in enumerate(steps) if inwards else reversed(list(enumerate(steps))):
        inner = [child for child in span.children if child in steps] or steps[
            place + 1 : place + 2
        ] * bool(span.hook)
        if span.kind == "advisor" and (inner or not inwards):
            own = count(span.input if inwards else span.output)
            passed = count(inner[-1].input if inwards else inner[-1].output) if inner else 0
            if None not in (own, passed) and own != passed:
                yield span.name


def _needed(names: list[str], still_broken: Callable[[], bool]) -> tuple[str, ...]:
    """The layers without any one of which the fault goes. Ours are suspected last."""
    needed: dict[str, bool] = {}
    for name in names:
        is_ours = []

        def without(
            layers: tuple[Layer, ...], name: str = name, is_ours: list[bool] = is_ours
        ) -> tuple[Layer, ...]:
            dropped = (type(each.advisor).__module__ for each in layers if each.name == name)
            is_ours += [module.startswith("pytest_advisors.") for module in dropped]
            return tuple(each for each in layers if each.name != name)

        with transforming(without):
            if not still_broken():
                needed[name] = all(is_ours)
    return tuple(name for name, is_ours in needed.items() if not is_ours) or tuple(needed)
