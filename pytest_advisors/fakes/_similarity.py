"""Likeness of texts by the words that they share, and an embedding that agrees with it."""

import hashlib
import math
import re
from collections.abc import Sequence
from itertools import pairwise

from pytest_advisors.values._errors import require_at_least
from pytest_advisors.values._words import folded

# Thai and Lao, kana, Chinese characters and Hangul: no spaces, or none around particles.
_UNSPACED = "\u0e00-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
# Accents and Indic vowel signs, which \w leaves out.
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
_RUN = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_MARKS}])+)")


def terms(text: str) -> frozenset[str]:
    """Words without a plural s; for unspaced scripts, characters and pairs of them."""
    found: set[str] = set()
    for unspaced, word in _RUN.findall(folded(text)):
        found.update(unspaced, map("".join, pairwise(unspaced)))
        if word:
            found.add(word.removesuffix("s") if len(word) > 3 else word)
    return frozenset(found)


def similarity(one: frozenset[str], other: frozenset[str]) -> float:
    """The cosine of two sets of terms."""
    shared = len(one & other)
    return shared / math.sqrt(len(one) * len(other)) if shared else 0.0


class FakeEmbedding:
    """An embedding function that needs no model: texts that share words lie close.

    Each vector has `dimensions` numbers.
    """

    def __init__(self, dimensions: int = 256) -> None:
        require_at_least(1, dimensions=dimensions)
        self.dimensions = dimensions

    def __call__(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each of the `texts`."""
        if isinstance(texts, str):
            raise TypeError("An embedding function takes a list of texts: embed([text])[0].")
        return [self._vector(text) for text in texts]

    def _vector(self, text: str) -> list[float]:
        vector = [0.0] * self.dimensions
        # Text with no words gets a direction too: a zero vector has no cosine.
        for term in terms(text) or {""}:
            digest = hashlib.blake2b(term.encode(), digest_size=8).digest()
            vector[int.from_bytes(digest) % self.dimensions] += 1
        length = math.hypot(*vector)
        return [each / length for each in vector]
