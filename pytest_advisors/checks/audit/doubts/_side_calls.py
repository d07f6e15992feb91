"""The audit's doubt about side calls that come before a guard."""

import re
from collections.abc import Iterator, Sequence

from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._layers import spans_of
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play

_MAKES_TEXT = re.compile("title|headline|standalone|translat")


def side_calls_come_first(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A guard, a judge or a redactor has to see the text, so only other known jobs count."""
    calm = "\n".join(call.text for call in plays[0].turns[0].calls)
    secrets = habits.setup.secrets
    words = {"secret": secrets, "lone-secret": secrets, "blocked": habits.setup.blocked}
    for turn in (turn for play in plays for turn in play.turns):
        said = [word for word in words.get(turn.turn.user, ()) if word in turn.text]
        for call in (each for each in turn.calls if each.side and not each.side.rejects):
            word = next((w for w in said if w in call.text and w not in calm), None)
            if word and _only_makes_text(turn, call):
                yield (
                    f"{word!r} was sent to the model in a side call. Guard and mask the question "
                    "before a title, a translation or a search query is made from it."
                )
                return


def _only_makes_text(turn: Exchange, call: ModelCall) -> bool:
    searched = markers_in(" ".join(span.input.query for span in spans_of(turn, "search")))
    return call.given("Aside") in searched or any(map(_MAKES_TEXT.match, call.words))
