"""The texts that retrieval finds."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from pytest_advisors.values._searching import is_found
from pytest_advisors.values._value import EMPTY, ReadOnly, Record


class Document(Record, kw_only=False):
    """A `text` to retrieve. `id` defaults to a digest of the text and `metadata`.

    Filters read the metadata. A search sets `score`, from 0 to 1, on each hit.
    """

    text: str
    id: str = ""
    metadata: ReadOnly = EMPTY
    score: float | None = None

    def model_post_init(self, context: Any) -> None:
        if not self.id:
            content = json.dumps([self.text, sorted(self.metadata.items())], default=str)
            self.__dict__["id"] = hashlib.sha256(content.encode()).hexdigest()[:16]

    def __contains__(self, text: object) -> bool:
        return is_found(text, self.text)

    def _near_miss(self, other: "Document") -> str:
        if (self.score is None) == (other.score is None) or (self.id, self.text) != (
            other.id,
            other.text,
        ):
            return ""
        return (
            f"The document {self.id!r} is compared with its own hit, which has a score. So `!=` "
            "and `not in` would always pass. Compare their ids."
        )


def as_documents(given: Iterable[Document | str] | Document | str) -> list[Document]:
    many = [given] if isinstance(given, Document | str) else given
    return [each if isinstance(each, Document) else Document(text=each) for each in many]
