"""The stories to play: a fixed list that visits every event, then ones that Hypothesis draws."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from pytest_advisors.checks.audit._drawn_stories import generated
from pytest_advisors.checks.audit._events import NARROW_EVENTS, SLIPS, is_possible
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._moves import COSTLY, MOVES, OTHER_LOOPS
from pytest_advisors.checks.audit._replies import ALIKE_CALLS
from pytest_advisors.checks.audit._texts import ALIKE, LAST_MARKS, LONE_PLACES
from pytest_advisors.checks.audit._turn import (
    BEFORE_A_CHUNK,
    CHOICES,
    COPIED_TOOL_TURN,
    COPIED_WITHOUT_IMAGE,
    LONGEST,
    MANY_TOOL_ROUNDS,
    NEIGHBOUR,
    OVERFLOW_ELSEWHERE,
    TENANTS,
    WITH_ANOTHER_IMAGE,
    Story,
    Turn,
)
from pytest_advisors.engine._run import Mode

_CALM, _OTHER = Turn(), Turn(conversation="b")
_AGAIN = Turn(user="again")
_LATE_SECRETS = ("secret-cut", "tool-then-secret", *SLIPS)
_NEVER_ENDING = (*OTHER_LOOPS, "always-only-reasoning")
_LISTED_APART = (
    *_NEVER_ENDING,
    "image",
    "tool-alike",
    "lone-secret",
    "tool-reasoning-rounds",
    "tool-cut-valid",
    "echo",
    "tool-bad-marked",
)
_RETRIED = ("limited", "down", "timeout", "breaks", "empty", "cut")
_ABOUT_MASKING = (
    *((Turn(user="secret", model=model), _CALM) for model in _RETRIED),
    *((Turn(model=model), _CALM) for model in _LATE_SECRETS),
    (_CALM, Turn(user="secret"), _CALM),
    (_CALM, Turn(model="secret"), _CALM),
    (Turn(model="secret-reasoning", cut="characters"),),
    (Turn(user="secret-media"),),
    (Turn(user="blocked-media"),),
    *((Turn(user="blocked-last", pick=pick),) for pick in range(len(LAST_MARKS))),
    (Turn(user="blocked-secret"),),
    # A table of stand-in names may mask only what is new to it.
    *((Turn(user=user, times=2), Turn("b", user=user)) for user in ("secret", "sensitive")),
    *((Turn(user=user, pause="at-start"), _OTHER) for user in ("secret", "blocked")),
)
_ABOUT_ISOLATION = (
    *((_CALM, Turn("b", model=model)) for model in ("busy", *_RETRIED)),
    (_CALM, _CALM, Turn("b", user="again", model="down")),
    (_CALM, Turn(pause="at-model"), Turn("b", user="again")),
    (Turn(model="busy", pause="at-model"), _OTHER),
    *((Turn(pause=pause), _OTHER, _CALM, _OTHER) for pause in ("at-guard", "at-judge")),
    (Turn(model="tool", pause="at-second-round"), Turn("b", model="tool"), _CALM, _OTHER),
)
_ONCE_FULL = (
    Turn(user="secret"),
    Turn(model="secret"),
    Turn(user="blocked"),
    Turn(user="sensitive"),
)
"""Each ends a story that has filled the history. The code that trims it may skip a mask."""
_OVERFLOW_AFTER_TURNS = (_CALM, Turn(user="long"), Turn(times=2), Turn(model="overflow"), _CALM)
_AFTER_A_LONG_ONE = (Turn(times=14), _OTHER)
_FOR_MASKING = ("terminates", "masking-holds")
_NARROW: dict[Story, tuple[str, ...]] = {
    MANY_TOOL_ROUNDS: ("terminates",),
    COPIED_TOOL_TURN: ("terminates",),
    COPIED_WITHOUT_IMAGE: ("terminates",),
    **dict.fromkeys(_ABOUT_ISOLATION, ("terminates", "isolation")),
    _OVERFLOW_AFTER_TURNS: ("terminates", "history"),
    **dict.fromkeys(_ABOUT_MASKING, _FOR_MASKING),
    OVERFLOW_ELSEWHERE: ("terminates", "isolation"),
}
"""Stories for a few laws alone. A sound guard or quota may break the others in answer to them."""


def only_laws_for(story: Story) -> tuple[str, ...]:
    """Empty if the story is for all of them."""
    story = tuple(replace(turn, mode=None) for turn in story)
    return _FOR_MASKING if story[1:] and story[-1] in _ONCE_FULL else _NARROW.get(story, ())


def stories_for(habits: Habits, seed: int, depth: int) -> list[Story]:
    assert habits.target
    modes = habits.target.app._modes
    return [*_fixed(habits, modes), *generated(habits, modes, seed, depth)]


def _fixed(habits: Habits, modes: tuple[Mode, ...]) -> Iterator[Story]:
    """Each in the first mode first, which the others are compared with."""
    for number, story in enumerate(chain(_list(habits), _within_a_tenant(habits))):
        is_about_modes = not number or any(t.hang_up or t.pause != "never" for t in story)
        is_costly = sum(t.times for t in story) > 8 or any(t.model in COSTLY for t in story)
        chosen = modes
        if _has_one_engine(habits) and (is_costly or not is_about_modes):
            streams = [mode for mode in modes[1:] if mode.endswith("stream")] or modes[1:]
            chosen = (modes[0], *streams[number % max(1, len(streams)) :][:1])
        for mode in chosen:
            played = tuple(replace(turn, mode=None if mode == modes[0] else mode) for turn in story)
            if all(is_possible(habits, turn, mode) for turn in played):
                yield played


def _list(habits: Habits) -> Iterator[Story]:
    setup = habits.setup
    yield _CALM, _OTHER, _CALM, _OTHER, _CALM
    if setup.arguments[2:]:
        names = TENANTS[: len(setup.arguments)]
        yield tuple(Turn(name) for name in names * 2)
        yield tuple(Turn(name, user="again") for name in names)
    for user in (
        "odd",
        "long",
        "sensitive",
        "touchy",
        "secret",
        "blocked-late",
        "blocked-capital",
        "blocked-first",
        "media",
        "options",
    ):
        yield Turn(user=user), _CALM, _OTHER
    for pick in range(len(setup.blocked)):
        yield _CALM, Turn(user="blocked", pick=pick), _CALM
    yield Turn(user="blocked"), _AGAIN
    for model in ("busy", "overflow", "tool"):
        yield Turn(user="secret", model=model), _CALM
    for pick in range(len(setup.turns)):
        yield Turn(user="sample", pick=pick), _CALM, _OTHER
        branch = Turn(user="sample", sample=pick + 1, pick=pick)
        yield (branch, replace(branch, conversation="b")) * 2
        yield from _with_hard_words(branch)
    for tenant in TENANTS[1 : len(setup.arguments)]:
        yield from _with_hard_words(Turn(tenant))
    for pick in range(len(setup.replies)):
        yield Turn(model="sample", pick=pick), _CALM, _OTHER
    yield _CALM, _AGAIN, _CALM
    for pick in range(min(3, len(habits.tools))):
        common = Turn(model="tool-common", pick=pick)
        yield common, replace(common, conversation="b"), common
    yield _CALM, replace(_OTHER, user="again")
    for model in ("tool", "down", "always-breaks"):
        yield Turn(model=model), _OTHER, _CALM
    for private in (_CALM, Turn(user="media"), Turn(model="tool")):
        yield _CALM, private, replace(_OTHER, user="again"), _OTHER
    for name, move in MOVES.items():
        if name in (*_LATE_SECRETS, *_LISTED_APART):
            continue
        if move.is_mishap:
            yield _CALM, Turn(model=name), _CALM
        elif name != "answer":
            yield Turn(model=name, times=1 + (name in ("tool", "tool-same-id"))), _CALM
    yield tuple(Turn(model="open-end", pick=pick) for pick in range(1, 4))
    for model in ("answer", "odd", "sensitive", "touchy", "secret", "tool-preamble"):
        yield Turn(model=model, cut="characters"), Turn(model=model, cut="whole"), _CALM
    for model in ("sensitive", "secret", "cut", "down", "always-breaks"):
        yield Turn(model=model), _AGAIN, _CALM
    for side in CHOICES["side"][1:]:
        yield _CALM, Turn(side=side), _CALM, _OTHER
    for pick in range(1, min(3, len(habits.tools))):
        yield Turn(model="tool-bad", pick=pick), Turn(model="tool-cut", pick=pick)
    yield Turn(model="tool", side="rejects"), _CALM
    for model in ("answer", "tool-preamble"):
        yield _CALM, Turn(model=model, hang_up=True), _CALM, _OTHER
    yield Turn(hang_up=True), _AGAIN
    yield _CALM, _OTHER, Turn(hang_up=True, pause=BEFORE_A_CHUNK), _CALM, _OTHER
    yield Turn(pause="at-start"), _OTHER, _CALM, _OTHER
    for pause in ("at-model", "midway"):
        yield _CALM, _OTHER, Turn(pause=pause), _OTHER, _CALM, _OTHER
        yield _CALM, Turn(pause=pause), _CALM, _CALM
        yield Turn(pause=pause, model="tool"), replace(_OTHER, model="tool"), _CALM, _OTHER
    if setup.arguments[1:]:
        yield Turn(pause="at-model"), _OTHER
        if habits.tools:
            yield Turn(model="tool"), replace(_OTHER, model="tool")
    yield Turn(pause="at-model", user="options"), _OTHER, _CALM
    yield Turn(pause="at-model"), _CALM, _CALM
    if habits.remembers:
        yield from _at_the_limit(habits)
    yield (Turn(user="two-images"),)
    yield from _NARROW
    yield (Turn(user="pdf"),)
    yield (Turn(model="image"),)
    yield _CALM, Turn(user="image-alone")
    if habits.hidden.get("question"):
        yield (Turn(user="sensitive-media"),)
    yield from WITH_ANOTHER_IMAGE
    yield tuple(Turn(model="tool-alike", pick=pick) for pick in range(ALIKE_CALLS))
    alike = tuple(Turn(user="alike", pick=pick) for pick in range(len(ALIKE)))
    yield alike
    # A key that holds the history is met again only in a new conversation.
    yield tuple(replace(turn, conversation=TENANTS[turn.pick]) for turn in alike)
    if habits.remembers:
        yield Turn(times=3), replace(_AGAIN, back=2)
    if habits.remembers and not habits.full_after:
        yield _AFTER_A_LONG_ONE  # What leaves its window may stay in the prompt, as shared text.
    if habits.remembers and not (habits.full_after or _has_one_engine(habits)):
        yield LONGEST  # The first mode never trimmed its history, but another may.
    for model in ("tool", "busy") if habits.remembers else ():
        yield Turn(times=4), Turn(model=model)  # A later prompt with several turns to keep.
    yield from _with_lone_secrets(habits)
    yield from _with_parts_to_keep(habits)
    yield from _with_something_to_leak(habits)
    yield from ((Turn(model=model),) for model in _NEVER_ENDING)
    for pick in range(min(3, len(habits.tools))):
        yield (Turn(model="tool-cut-valid", pick=pick),)


def _with_parts_to_keep(habits: Habits) -> Iterator[Story]:
    """A later prompt, or a trimmed history, may be built from the messages' text alone."""
    yield from ((Turn(user="media", model=model),) for model in ("busy", "empty", "tool"))
    yield (Turn(user="media", side="rejects"),)
    yield (Turn(model="tool-reasoning-rounds"),)
    if habits.full_after:
        for last in (Turn(user="media"), Turn(model="tool-reasoning")):
            yield Turn(times=habits.full_after + 2), last


def _with_something_to_leak(habits: Habits) -> Iterator[Story]:
    """State that only an unusual turn leaves behind, or only another such turn picks up."""
    for pause in ("never", "at-model", "at-guard"):
        yield Turn(user="media", pause=pause), Turn("b", user="media")
    yield Turn(user="pdf"), Turn("b", user="pdf")
    unanswered = "empty", "filtered", "cut", "refusal"
    for model in (*unanswered, "tool-bad-marked", "tool-cut", "tool-preamble"):
        yield Turn(model=model), _OTHER
    if habits.hidden.get("question"):
        other = Turn("b", user="other-sensitive")
        yield Turn(user="sensitive"), other, Turn(model="echo")
        yield Turn(user="sensitive", model="echo", pause="at-model"), other
        yield other, Turn(user="sensitive", model="echo")


def _with_lone_secrets(habits: Habits) -> Iterator[Story]:
    """Each in the first place, and the first three in the others too."""
    count, places = len(habits.setup.secrets), len(LONE_PLACES)
    then = (_CALM,) if habits.remembers else ()
    for pick in (each for each in range(count * places) if each < 3 * places or not each % places):
        yield Turn(user="lone-secret", pick=pick), *then
        yield Turn(model="lone-secret", pick=pick), *then


def _within_a_tenant(habits: Habits) -> Iterator[Story]:
    """Conversation "b" is the second tenant's, so the first needs another of its own."""
    for story in _list(habits) if habits.setup.arguments[1:] else ():
        is_narrow = only_laws_for(story) or any(e in NARROW_EVENTS for t in story for e in t.events)
        if {turn.conversation for turn in story} == {"a", "b"} and not is_narrow:
            yield tuple(
                replace(turn, conversation=NEIGHBOUR) if turn.conversation == "b" else turn
                for turn in story
            )


def _has_one_engine(habits: Habits) -> bool:
    """One engine runs all the modes of a chain or an agent, so two unlike ones show most."""
    return bool(habits.target and (habits.target.is_client or habits.target.is_agent))


def _with_hard_words(usual: Turn) -> Iterator[Story]:
    """A branch or a tenant may have a guard, a mask and a template of its own."""
    for user in ("odd", "secret", "blocked"):
        yield replace(usual, user=user, pick=0), usual
    yield replace(usual, model="secret"), usual


def _at_the_limit(habits: Habits) -> Iterator[Story]:
    """Fills the memory, so that its window slides over each kind of turn."""
    full = (habits.full_after or 6) + 2
    tools = Turn(model="tool"), _CALM, Turn(model="tool-parallel"), Turn(model="tool-rounds")
    yield (*tools, Turn(times=full))
    yield (*tools, *tools, _CALM)
    if habits.token_budget:
        yield Turn(model="tool-long", times=10), _CALM
    if habits.full_after:
        for user in ("sensitive", "secret"):
            yield Turn(user=user), Turn(times=full), _OTHER
        for last in _ONCE_FULL:
            if last.user != "sensitive" or habits.hidden.get("question"):
                yield from ((Turn(times=times), last) for times in (full - 2, full))
        yield Turn(times=full), Turn(model="down"), Turn(times=2)
        yield _CALM, replace(_OTHER, times=full), _CALM
        for side in ("fails", "empty", "cut-summary", "odd-summary"):
            yield Turn(side=side, times=full), Turn(times=2)
        if habits.summarises:
            yield Turn(times=full), replace(_OTHER, times=full), _CALM
            for summarising in (
                Turn(hang_up=True),
                *(Turn(model=m) for m in ("tool", "down", "empty")),
            ):
                yield Turn(times=habits.full_after), summarising, _CALM
        for start in range(max(0, full - 4), full - 1):
            yield Turn(times=start), Turn(pause="at-model"), Turn(times=3)
