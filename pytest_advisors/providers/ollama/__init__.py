"""Ollama's own API. Its OpenAI-compatible one is Chat Completions."""

import re

from pytest_advisors.providers._codec import Codec, Route
from pytest_advisors.providers._errors import retry_headers
from pytest_advisors.providers._http import Answer, Json, json_answer
from pytest_advisors.providers._protocol import Embeddings
from pytest_advisors.providers.chat._embeddings import OpenAIEmbeddings
from pytest_advisors.providers.ollama._reply import OllamaReader
from pytest_advisors.providers.ollama._request import OllamaEmbeddings, OllamaRequest
from pytest_advisors.values._errors import ModelError


class _Ollama(Codec):
    routes = (
        Route("generate", "api/chat", "/api/chat"),
        Route("generate", "api/generate", "/api/generate"),
        Route("embed", "api/embed", "/api/embed(?P<older>dings)?"),
        Route("models", "api/tags", "/api/tags"),
    )
    request = OllamaRequest
    reader = OllamaReader
    overflow = "the input length exceeds the context length."
    signs = re.compile(r":11434 | ollama-\w+/")
    credentials = {"OLLAMA_API_KEY": None}
    base_urls = {"OLLAMA_HOST": ""}

    def read_embeddings(self, body: Json) -> Embeddings:
        """The older path is OpenAI's too, under a base URL that ends in /api."""
        return (OpenAIEmbeddings if "older" in body and "input" in body else OllamaEmbeddings)(body)

    def _error_answer(self, error: ModelError, status: int, message: str) -> Answer:
        return json_answer({"error": message}, status, retry_headers(error))

    def listing(self, names: list[str], wanted: str | None) -> Json:
        return {"models": [{"name": name, "model": name} for name in names]}


OLLAMA = _Ollama()
