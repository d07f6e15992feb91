"""Google's three requests for embeddings: one content, a batch, and Vertex AI's instances."""

from pytest_advisors.providers._content import message_of
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import need
from pytest_advisors.providers._protocol import Embeddings, vector_size
from pytest_advisors.providers.gemini._parts import camel, inner, listed, parts_in


class GeminiEmbeddings(Embeddings):
    def __init__(self, body: Json) -> None:
        self._body = body = camel(body)
        self.model = need(body, "model", str)
        requests = listed(body, "requests") or [body]
        if "instances" in body:
            self.texts = [need(each, "content", str) for each in listed(body, "instances")]
        else:
            contents = (listed(need(each, "content", dict), "parts") for each in requests)
            self.texts = [message_of("user", parts_in(each)).text for each in contents]
        first = requests[0]
        settings = inner(first, "parameters") or inner(first, "embedContentConfig") or first
        usual = 3072 if "gemini" in self.model else 768
        self.dimensions = vector_size(settings, "outputDimensionality", usual)

    def whole(self, vectors: list[list[float]], tokens: list[int]) -> Json:
        found: list[Json] = [{"values": each} for each in vectors]
        if "instances" in self._body:
            for each, count in zip(found, tokens, strict=True):
                each["statistics"] = {"token_count": count, "truncated": False}
            return {"predictions": [{"embeddings": each} for each in found]}
        return {"embeddings": found} if "requests" in self._body else {"embedding": found[0]}
