"""Later lines of the instructions that go missing. A line for newcomers looks the same, so it is
only a doubt."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._texts import own_words
from pytest_advisors.checks.audit._turn import Turn
from pytest_advisors.values._requests import system_texts
from pytest_advisors.values._transcript import brief


class _Line(NamedTuple):
    text: str
    words: frozenset[str]
    """Those that no other line has. Most of them stay when a date or a count in it changes."""
    is_trimmed: bool = False
    """Whether it is in a later system message, which went when the history was first trimmed."""

    def is_in(self, call: ModelCall) -> bool:
        return 2 * len(self.words & call.words) >= len(self.words)


def lost_instructions(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    if not habits.first:
        return
    lines = list(_standing_lines(habits, habits.first, plays[0]))
    usual = (play for play in plays if all(map(_is_usual, play.turns)))
    for turn, call in (each for play in usual for each in play.rounds()):
        opening = habits.openings.get(turn.conversation, habits.first)
        # Other words may be meant for that turn, and a summary may fill a placeholder.
        is_filled = any(map(markers_in, system_texts(call.prompt)))
        is_only_shorter = call.words <= opening.words and not is_filled
        for line in (each for each in lines if each.is_in(opening) and not each.is_in(call)):
            if is_only_shorter or line.is_trimmed:
                when = "A later round" if call is not turn.rounds[0] else "The prompt"
                yield (
                    f"{when} of turn {turn.number} lacked a part of the instructions "
                    f"({brief(line.text, 40)}). Unless it is meant only for some turns, keep "
                    "system messages out of the list that you trim, and send them in every round."
                )
                return


def _is_usual(turn: Exchange) -> bool:
    """After a failure, or for an odd question, a shorter prompt is likely to be meant."""
    return turn.turn.user == Turn().user and not MOVES[turn.turn.model].is_mishap


def _standing_lines(habits: Habits, first: ModelCall, calm: Play) -> Iterator[_Line]:
    """Those that are sent from the start until they go for good. A document comes and goes."""
    system = system_texts(first.prompt)
    texts = "\n".join(system).splitlines()
    uses = Counter(word for text in texts for word in own_words(text))
    # A history that is sent as text may replace a line that says that there is none.
    fewest = 2 if habits.remembers and not habits.in_dialogue else 1
    for text in (each for each in texts if not markers_in(each)):
        line = _Line(text.strip(), frozenset(w for w in own_words(text) if uses[w] == 1))
        sent = [line.is_in(turn.rounds[0]) for turn in calm.turns if turn.rounds]
        turns = sum(sent)
        if turns >= fewest and all(sent[:turns]):
            # Instructions stand before the oldest turn, so a trim may reach them one turn sooner.
            goes_at_the_trim = turns > 1 and habits.full_after in (turns, turns + 1)
            yield line._replace(is_trimmed=goes_at_the_trim and text not in system[0])
