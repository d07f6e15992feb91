"""The stories that Hypothesis draws, with the events mixed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

from pytest_advisors.checks.audit._events import VARIANTS, is_possible
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._moves import COSTLY, MOVES
from pytest_advisors.checks.audit._turn import CHOICES, Story, Turn
from pytest_advisors.engine._run import Mode

_STORIES_PER_DEPTH = 20
_NOT_DRAWN = (
    *COSTLY,
    *VARIANTS,
    "blocked-capital",
    "blocked-first",
    "at-start",
    "tool-secret",
    "busy-then-secret",
)


def generated(habits: Habits, modes: tuple[Mode, ...], seed: int, depth: int) -> list[Story]:
    def possible(turn: Turn) -> Turn:
        mode = turn.mode if turn.mode in modes else modes[-1]
        made = Turn(mode=None if mode == modes[0] else mode)
        for name, value in turn.changes().items():
            changed = replace(made, **{name: value})
            if name != "mode" and is_possible(habits, changed, mode):
                made = changed
        return made

    # On a thread, since Hypothesis refuses to run inside a test that it is running.
    with ThreadPoolExecutor(1) as thread:
        # Each step draws by itself, so that a deeper audit plays all that a shallower one does.
        steps = list(thread.map(_drawn, (f"{seed}/{n}" if n else seed for n in range(depth))))
    return [(*map(possible, story), Turn()) for drawn in steps for story in drawn]


@lru_cache(maxsize=64)
def _drawn(seed: int | str) -> tuple[Story, ...]:
    import hypothesis
    from hypothesis import strategies as st

    def mostly(name: str, calm: int) -> st.SearchStrategy[str]:
        usual, *others = (each for each in CHOICES[name] if each not in _NOT_DRAWN)
        return st.sampled_from([usual] * calm * len(others) + others)

    turns = st.builds(
        Turn,
        conversation=st.sampled_from("aaab"),
        mode=st.sampled_from(CHOICES["mode"]),
        user=mostly("user", 2),
        model=st.sampled_from([name for name in MOVES if name not in _NOT_DRAWN]),
        side=mostly("side", 5),
        cut=mostly("cut", 2),
        hang_up=st.sampled_from([False] * 9 + [True]),
        pause=mostly("pause", 7),
        pick=st.sampled_from(range(4)),
    )
    stories: list[Story] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_STORIES_PER_DEPTH,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(st.lists(turns, min_size=3, max_size=8))
    def draw(story: list[Turn]) -> None:
        stories.append(tuple(story))

    draw()
    return tuple(stories)
