"""Finds listed words in users' text."""

import re
import unicodedata
from collections.abc import Iterable

from pytest_advisors.values._messages import Message
from pytest_advisors.values._value import one_or_many

__tracebackhide__ = True

# Unicode's default-ignorable characters, which show as nothing, and controls other than spaces.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


def folded(text: str) -> str:
    """Evens out letter case, full-width letters and the two ways to write an accent."""
    return unicodedata.normalize("NFKC", text).casefold()


def _as_seen(text: str) -> str:
    """The text as a reader takes it in, with one space in a gap and one break between lines."""
    # Folding leaves the dot of a Turkish İ as a mark, and keeps the dotless i apart from I.
    text = folded(_INVISIBLE.sub("", text)).replace("i\u0307", "i").replace("ı", "i")
    lines = (" ".join(line.split()) for line in text.splitlines())
    return "\n".join(filter(None, lines))


def _has_case(character: str) -> bool:
    return character.islower() or character.isdigit()


def _holds_broken(text: str, word: str) -> bool:
    """Whether the whole word is there with line breaks inside it, or without its spaces.

    Part of a word does not count, or the end of one line and the start of the next would make many.
    """
    pattern = "\n?".join(" ?" if each == " " else re.escape(each) for each in word)
    for found in re.finditer(pattern, text):
        before, after = text[found.start() - 1 : found.start()], text[found.end() : found.end() + 1]
        if not (
            (_has_case(word[0]) and _has_case(before)) or (_has_case(word[-1]) and _has_case(after))
        ):
            return True
    return False


class WordList:
    """The words are trimmed, unless a space on each side asks for the word on its own."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words: list[str] = []
        for given in one_or_many(words, str):
            if word := _as_seen(given).replace("\n", " "):
                self._words.append(f" {word} " if given[0] == given[-1] == " " else word)
            elif not given.endswith("\n"):  # A file may have blank lines.
                raise ValueError("A blank word would match every message. Take it out of the list.")

    def in_user_text(self, messages: Iterable[Message]) -> bool:
        return any(self._is_in(each.text) for each in messages if each.role == "user")

    def _is_in(self, text: str) -> bool:
        if not self._words:
            return False
        text = _as_seen(text)
        spaced, unspaced = f" {' '.join(text.split())} ", "".join(text.split())
        return any(
            word in spaced or _holds_broken(text, word.strip())
            for word in self._words
            if word.replace(" ", "") in unspaced
        )
