"""The lines of an application's instructions, each known by the words that only it has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import ModelCall
from pytest_advisors.checks.audit._texts import own_words


class Line(NamedTuple):
    text: str
    words: frozenset[str]
    goes_with_the_history: bool = False
    """Whether it is in a later system message, which went when the history was first trimmed."""

    def is_in(self, call: ModelCall) -> bool:
        return 2 * len(self.words & call.words) >= len(self.words)


def standing_lines(
    first: ModelCall, calm: Sequence[ModelCall], full_after: int | None
) -> Iterator[Line]:
    """A line that comes and goes, as a document does, is none. `calm` has a call for each turn."""
    system = [each.text for each in first.prompt.messages if each.role == "system"]
    texts = "\n".join(system).splitlines()
    uses = Counter(word for text in texts for word in own_words(text))
    for text in (each for each in texts if not markers_in(each)):
        line = Line(text.strip(), frozenset(w for w in own_words(text) if uses[w] == 1))
        sent = [line.is_in(call) for call in calm]
        turns = sum(sent)
        if line.words and turns and all(sent[:turns]):
            # Instructions stand before the oldest turn, so a trim may reach them one turn sooner.
            is_trimmed = full_after is not None and turns > 1 and 0 <= full_after - turns <= 1
            yield line._replace(goes_with_the_history=is_trimmed and text not in system[0])
