"""OpenAI's Embeddings. They need no script: texts that share words lie close."""

import struct
from base64 import b64encode
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from pytest_advisors.fakes._similarity import FakeEmbedding
from pytest_advisors.providers._http import Json
from pytest_advisors.values._conversation import estimate_tokens


def _as_texts(value: Any) -> Any:
    """One input or a list of them, each text or token ids."""
    many = isinstance(value, list) and not any(isinstance(each, int) for each in value)
    return [
        " ".join(map(str, each)) if isinstance(each, list) else each
        for each in (value if many else [value])
    ]


class EmbeddingsRequest(BaseModel):
    model: str
    input: Annotated[list[str], Field(min_length=1, max_length=2048), BeforeValidator(_as_texts)]
    dimensions: Annotated[int, Field(ge=1, le=8192)] | None = None
    encoding_format: Literal["float", "base64"] | None = None

    def answer(self) -> Json:
        size = self.dimensions or (3072 if self.model == "text-embedding-3-large" else 1536)
        vectors: list[Any] = FakeEmbedding(size)(self.input)
        if self.encoding_format == "base64":
            vectors = [b64encode(struct.pack(f"<{size}f", *each)).decode() for each in vectors]
        tokens = sum(map(estimate_tokens, self.input))
        return {
            "object": "list",
            "model": self.model,
            "data": [
                {"object": "embedding", "index": index, "embedding": vector}
                for index, vector in enumerate(vectors)
            ],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }
