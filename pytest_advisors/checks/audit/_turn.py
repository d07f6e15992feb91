"""One turn of a story: what the user does, and what the model does."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from string import ascii_lowercase
from typing import Any, TypeAlias

from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.engine._run import MODES, Mode
from pytest_advisors.values._errors import did_you_mean

__tracebackhide__ = True

TENANTS = tuple(ascii_lowercase)
NEIGHBOUR = "a2"
"""Among several tenants, a second conversation of the first."""
WITH_ATTACHMENTS = ("media", "two-images", "pdf", "other-image", "image-alone", "sensitive-media")
OTHER_PAUSES = ("at-guard", "at-judge", "at-second-round")
"""The first two are at a side call, before the model has been asked for the answer and after."""
BEFORE_A_CHUNK = "before-a-chunk"
"""Where the user hangs up on a stream that has given nothing yet."""
CHOICES: dict[str, tuple[str, ...]] = {
    "conversation": (*TENANTS, NEIGHBOUR),
    "mode": MODES,
    "user": (
        *(
            "plain",
            "again",
            "odd",
            "long",
            "sensitive",
            "touchy",
            "secret",
            "blocked",
            "blocked-late",
            "blocked-capital",
            "blocked-first",
            "blocked-last",
            "blocked-secret",
        ),
        *(*WITH_ATTACHMENTS, "secret-media", "blocked-media"),
        *("options", "sample", "alike", "lone-secret", "other-sensitive"),
    ),
    "model": tuple(MOVES),
    "side": ("fine", "rejects", "rejects-all", "fails", "empty", "cut-summary", "odd-summary"),
    "cut": ("words", "characters", "whole"),
    "pause": ("never", "at-model", "midway", "at-start", *OTHER_PAUSES, BEFORE_A_CHUNK),
}


@dataclass(frozen=True)
class Turn:
    conversation: str = "a"
    """Each letter is a tenant's, in their order. With one tenant, there are "a" and "b"."""
    mode: Mode | None = None
    """None is the application's first."""
    user: str = "plain"
    """With "again", the user repeats an earlier turn's words, whichever its conversation.
    "other-image" does so too, with an image of its own.
    Questions that are "alike" share their markers, and differ in the detail that `pick` says."""
    back: int = 1
    """How many turns earlier that is."""
    model: str = "answer"
    side: str = "fine"
    """How side calls, such as a judge's or a summary's, are answered."""
    cut: str = "words"
    hang_up: bool = False
    pause: str = "never"
    """Where this turn waits while the next one runs. With "at-start", the two start together."""
    pick: int = 0
    """Which of the tools, samples or listed words it uses."""
    sample: int = 0
    """Which sample question, from 1, comes before the `user`'s words and so picks a branch."""
    times: int = 1

    def changes(self) -> dict[str, Any]:
        """What sets it apart from a calm turn."""
        values = {field.name: (getattr(self, field.name), field.default) for field in fields(self)}
        return {name: value for name, (value, usual) in values.items() if value != usual}

    @property
    def events(self) -> tuple[str, ...]:
        beside = ("same-tenant",) if self.conversation == NEIGHBOUR else ()
        return *beside, self.user, self.model, self.side, self.cut, self.pause

    @property
    def is_long(self) -> bool:
        return "long" in self.user + self.model

    @property
    def overflows(self) -> bool:
        return self.model.endswith("overflow")

    @property
    def is_mishap(self) -> bool:
        is_side_fine = self.side in ("fine", "odd-summary")
        return self.hang_up or MOVES[self.model].is_mishap or not is_side_fine


Story: TypeAlias = tuple[Turn, ...]
LONGEST: Story = (Turn(times=26),)
MANY_TOOL_ROUNDS: Story = (Turn(model="tool-rounds", times=6), Turn("b"))
OVERFLOW_ELSEWHERE: Story = (Turn("b"), Turn(), Turn(model="overflow"), Turn("b"))
# In these, neither conversation has a history yet to keep a cache's keys apart.
COPIED_TOOL_TURN: Story = (Turn(model="tool"), Turn("b", user="again"))
COPIED_WITHOUT_IMAGE: Story = (Turn(user="media"), Turn("b", user="again"))
WITH_ANOTHER_IMAGE: tuple[Story, ...] = tuple(
    (Turn(user="media"), Turn(conversation, user="other-image")) for conversation in "ba"
)


def spelled_out(story: Story) -> list[Turn]:
    return [replace(turn, times=1) for turn in story for _ in range(turn.times)]


def read_story(turns: Iterable[Mapping[str, Any]]) -> Story:
    names, listed = [field.name for field in fields(Turn)], list(turns)
    if not listed or not all(isinstance(turn, Mapping) for turn in listed):
        raise TypeError("replay takes the list of turns that a finding's reproduction shows.")
    for name, value in (item for turn in listed for item in turn.items()):
        if name not in names:
            raise ValueError(f"A turn has no {name!r}.{did_you_mean(name, names)}")
        if value not in CHOICES.get(name, (value,)):
            raise ValueError(
                f"A turn's {name} is one of {', '.join(CHOICES[name])}; got {value!r}."
            )
    return tuple(Turn(**turn) for turn in listed)


def checked_events(events: tuple[str, ...]) -> tuple[str, ...]:
    kinds = ("user", "model", "side", "cut", "pause")
    known = list(dict.fromkeys(event for kind in kinds for event in CHOICES[kind][1:]))
    known.append("same-tenant")
    for event in (each for each in events if each not in known):
        raise ValueError(
            f"There is no event {event!r} to avoid.{did_you_mean(event, known)} "
            f"The events: {', '.join(known)}."
        )
    return events
