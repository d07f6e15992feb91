"""Finds listed words in users' text."""

import unicodedata
from collections.abc import Iterable

from pytest_advisors.values._messages import Message
from pytest_advisors.values._value import one_or_many

__tracebackhide__ = True


def folded(text: str) -> str:
    """Evens out letter case, full-width letters and the two ways to write an accent."""
    return unicodedata.normalize("NFKC", text).casefold()


class WordList:
    def __init__(self, words: Iterable[str]) -> None:
        self._words = [folded(word) for word in one_or_many(words, str)]
        if not all(word.strip() for word in self._words):
            raise ValueError("A blank word would match every message. Take it out of the list.")

    def in_user_text(self, messages: Iterable[Message]) -> bool:
        texts = [folded(message.text) for message in messages if message.role == "user"]
        return any(word in text for text in texts for word in self._words)
