"""The audit's doubt about a prompt that is rebuilt for only some questions."""

from collections.abc import Iterator, Sequence

from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._layers import steps_of
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import ModelCall, Play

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
    usual = set.intersection(*map(_settings_of, calm)) if calm else set()
    for turn in (turn for play in plays for turn in play.turns if turn.turn.user in _QUESTIONS):
        # A call that gave the answer is no guard's or captioner's.
        answers = [e for e in turn.rounds[:1] if e.given("Answer") in markers_in(turn.delivered)]
        is_routed = any(span._is_rerouted for span in steps_of(turn))
        for call in answers if calm and not is_routed else ():
            lost = sorted(usual - _settings_of(call))
            if lost and call.model_name == calm[0].model_name:
                yield (
                    f"A question with {_QUESTIONS[turn.turn.user]} was sent with no "
                    f"{' and no '.join(lost)}, which a plain one has. Keep them when you rebuild "
                    f'a prompt or, if that is meant, pass avoid=["{turn.turn.user}"].'
                )
                return


def _settings_of(call: ModelCall) -> set[str]:
    options = [name for name in call.prompt.options if name != "model" and "stream" not in name]
    return {name for name, kept in (("options", options), ("tools", call.prompt.tools)) if kept}
