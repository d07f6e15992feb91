"""Makes a story that breaks a law as short and as plain as it can be."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._turn import Story, Turn


def shortest(story: Story, still_fails: Callable[[Story], bool], tries: int = 80) -> Story:
    """Takes out turns, and what is special about them, for as long as the story still fails."""
    seen = {story}
    while True:
        for simpler in _simpler(story):
            if simpler and simpler not in seen and len(seen) <= tries:
                seen.add(simpler)
                if still_fails(simpler):
                    story = simpler
                    break
        else:
            return story


def _simpler(story: Story) -> Iterator[Story]:
    def with_turn(place: int, *turns: Turn) -> Story:
        return (*story[:place], *turns, *story[place + 1 :])

    yield tuple(replace(turn, mode=None) for turn in story)
    for place in reversed(range(len(story))):
        yield with_turn(place)
    for place, turn in enumerate(story):
        for times in (1, turn.times // 2, turn.times * 3 // 4, turn.times - 1):
            if 0 < times < turn.times:
                yield with_turn(place, replace(turn, times=times))
    for place, turn in enumerate(story):
        for name in sorted(turn.changes().keys() - {"times"}):
            yield with_turn(place, replace(turn, **{name: getattr(Turn(), name)}))
        if MOVES[turn.model].needs_tools:
            yield with_turn(place, replace(turn, model="tool"))
