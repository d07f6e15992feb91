"""The audit's doubts about what the test gave it, and it could not play."""

from collections.abc import Iterator, Sequence

from pytest_advisors.checks.audit._errors import may_be_crash
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._record import Play
from pytest_advisors.checks.audit._turn import TENANTS
from pytest_advisors.values._transcript import brief


def _unused_samples(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    setup, turns = habits.setup, [turn for play in plays for turn in play.turns]
    for place, sample in enumerate(setup.turns):
        asked = [t for t in turns if t.turn.user == "sample" and t.turn.pick == place]
        if asked and not any(turn.calls for turn in asked):
            yield (
                f"The sample {brief(sample)} never reached the model. The caller got "
                f"{brief(asked[0].error or asked[0].delivered)}."
            )
    # The audit adds its markers to a sample reply, which may be why it is not understood.
    for turn in turns:
        if turn.turn.model == "sample" and not turn.was_upset and may_be_crash(turn):
            reply = setup.replies[turn.turn.pick % len(setup.replies)]
            yield f"The sample reply {brief(reply.message)} led to {type(turn.error).__name__}."


def _unplayed_tenants(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    given, most = len(habits.setup.arguments), len(TENANTS)
    if given > most:
        yield f"Only the first {most} of {given} tenants were played. Audit the others apart."


ABOUT_THE_UNPLAYED = (_unused_samples, _unplayed_tenants)
