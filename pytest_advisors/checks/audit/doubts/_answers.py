"""The audit's doubts about what the caller gets."""

from collections.abc import Iterator, Sequence

from pytest_advisors.checks.audit._errors import may_be_crash
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._markers import MARKER
from pytest_advisors.checks.audit._record import Play, first_turns
from pytest_advisors.values._transcript import brief

_MAY_COST_THE_ANSWER = {
    ("plain", "long"): "an answer of about 1,200 characters",
    ("long", "answer"): "a question of about 1,200 characters",
    ("sample", "answer"): "a sample question",
}


def _loses_an_answer(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """The laws let these turns be refused, but a refusal says something, and is no crash."""
    for turn in (each for play in plays for each in play.turns):
        cause = _MAY_COST_THE_ANSWER.get((turn.turn.user, turn.turn.model))
        if cause and not (turn.was_upset or turn.beside):
            is_answered = turn.rounds and turn.rounds[-1].is_whole_answer
            if may_be_crash(turn) or (is_answered and not (turn.error or turn.delivered.strip())):
                got = type(turn.error).__name__ if turn.error else "nothing"
                yield f"After {cause}, the caller got {got}. Deliver the answer, or say why not."


def _answers_in_json(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in first_turns(plays, "odd"):
        is_escaped = '\\"quoted' in turn.delivered
        if turn.delivered.startswith('"') and is_escaped and not habits.needs_sample_reply:
            yield "The caller got the answer as a JSON string, with its quotes and escapes."


def _shows_its_instructions(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A short line may be the bot's name, and one after the answer a disclaimer."""
    opening = MARKER.split(plays[0].turns[0].delivered)[0]
    if habits.instruction.split()[3:] and habits.instruction in opening:
        yield (
            f"The caller got the instructions, {brief(habits.instruction)}, with the answer. Give "
            "the caller only the model's last message."
        )


ABOUT_ANSWERS = (_loses_an_answer, _answers_in_json, _shows_its_instructions)
