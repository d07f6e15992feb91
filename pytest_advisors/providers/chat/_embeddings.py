"""OpenAI's Embeddings."""

import struct
from base64 import b64encode
from typing import Any

from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import need, one_of
from pytest_advisors.providers._protocol import Embeddings, vector_size
from pytest_advisors.values._transcript import brief

_MOST_INPUTS = 2048


class OpenAIEmbeddings(Embeddings):
    def __init__(self, body: Json) -> None:
        self.model = need(body, "model", str)
        given = body.get("input")
        many = isinstance(given, list) and not any(isinstance(each, int) for each in given)
        self.texts = list(map(_text, need(body, "input", list) if many else [given]))
        if not 1 <= len(self.texts) <= _MOST_INPUTS:
            raise ValueError(f"'input' must hold 1 to {_MOST_INPUTS} texts, not {len(self.texts)}")
        usual = 3072 if self.model == "text-embedding-3-large" else 1536
        self.dimensions = vector_size(body, "dimensions", usual)
        key = "encoding_format"
        self._packed = body.get(key) and one_of(body, key, "float", "base64") == "base64"

    def whole(self, vectors: list[list[float]], tokens: list[int]) -> Json:
        sent = map(_packed, vectors) if self._packed else vectors
        return {
            "object": "list",
            "model": self.model,
            "data": [
                {"object": "embedding", "index": index, "embedding": vector}
                for index, vector in enumerate(sent)
            ],
            "usage": {"prompt_tokens": sum(tokens), "total_tokens": sum(tokens)},
        }


def _text(given: Any) -> str:
    if not given or not isinstance(given, str | list):
        raise ValueError(f"each 'input' must be text or token ids, and not empty: {brief(given)}")
    return given if isinstance(given, str) else " ".join(map(str, given))


def _packed(vector: list[float]) -> str:
    return b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
