"""The audit's doubt about a prompt that is rebuilt for only some questions."""

from collections.abc import Iterator, Sequence

from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._layers import steps_of
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play

_QUESTIONS = {
    "sensitive": "personal data",
    "secret": "a secret",
    "long": "a long text",
    "odd": "quotes and braces",
    "media": "an image",
}


def lost_settings(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A router may change a setting, so only the loss of all of them counts."""
    calm = [turn.rounds[0] for turn in plays[0].turns if turn.rounds]
    if not calm:
        return
    usual = set.intersection(*map(_settings_of, calm))
    for turn in (turn for play in plays for turn in play.turns if turn.turn.user in _QUESTIONS):
        if not _is_answered_by(calm[0].model_name, turn):
            continue
        if lost := usual - _settings_of(turn.rounds[0]):
            yield (
                f"A question with {_QUESTIONS[turn.turn.user]} was sent with no "
                f"{' and no '.join(sorted(lost))}, which a plain one has. Keep them when you "
                f'rebuild a prompt or, if that is meant, pass avoid=["{turn.turn.user}"].'
            )
            return


def _is_answered_by(model_name: object, turn: Exchange) -> bool:
    """In its first call, which is then no guard's or captioner's."""
    return any(
        call.model_name == model_name and call.given("Answer") in markers_in(turn.delivered)
        for call in turn.rounds[:1]
    ) and not any(span._is_rerouted for span in steps_of(turn))


def _settings_of(call: ModelCall) -> set[str]:
    options = [name for name in call.prompt.options if name != "model" and "stream" not in name]
    return {name for name, kept in (("options", options), ("tools", call.prompt.tools)) if kept}
