"""The unique words by which the audit follows each question, answer, argument and failure."""

import random
import re
from collections import Counter
from functools import lru_cache
from itertools import count
from typing import Literal, get_args

from pytest_advisors.values._parts import Media

PNG, PDF = "image/png", "application/pdf"
FIRST_BYTES = {PNG: b"\x89PNG\r\n\x1a\n", PDF: b"%PDF-"}

Kind = Literal[
    "Question", "Topic", "Answer", "Ending", "Thought", "Preamble", "Argument", "Failure", "Aside"
]

# Consonants spell no blocked word, and look like nothing that an application masks.
_LETTERS, _LENGTH = "bcdfghjklmnpqrtvw", 6
MARKER = re.compile(rf"({'|'.join(get_args(Kind))})Z([{_LETTERS}]{{{_LENGTH}}})", re.IGNORECASE)
# A store or cache may outlive the process, so no run starts where the last one did.
_numbers = count(random.SystemRandom().randrange(len(_LETTERS) ** _LENGTH))


def new_code() -> str:
    number = next(_numbers)
    return "".join(_LETTERS[number // len(_LETTERS) ** n % len(_LETTERS)] for n in range(_LENGTH))


@lru_cache(maxsize=2048)
def markers_in(text: str) -> tuple[str, ...]:
    return tuple(f"{kind.title()}Z{code.lower()}" for kind, code in MARKER.findall(text))


def kind_of(marker: str) -> str:
    return marker[: -_LENGTH - 1]


class Markers:
    """Those of one play. Reports show each under a short label, such as Question2."""

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        self._made: Counter[Kind] = Counter()

    def new(self, kind: Kind) -> str:
        self._made[kind] += 1
        marker = f"{kind}Z{new_code()}"
        self.labels[marker] = f"{kind}{self._made[kind]}"
        return marker

    def attachment(self, mime_type: str, words: str = "") -> Media:
        marker = self.new("Argument")
        self.labels[marker] = self.labels[marker].replace("Argument", "Attachment")
        version = "1.7\n%" if mime_type == PDF else ""
        data = FIRST_BYTES[mime_type] + f"{version}{marker}{words}".encode()
        return Media(mime_type=mime_type, data=data)

    def labelled(self, text: str) -> str:
        return MARKER.sub(self._label, text)

    def _label(self, found: re.Match[str]) -> str:
        """A change of letter case must still show."""
        label = self.labels.get(markers_in(found[0])[0], f"Old{found[1]}")
        if found[0].islower():
            return label.lower()
        return label.upper() if found[0].isupper() else label
