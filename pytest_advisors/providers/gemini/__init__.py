"""Google's Gemini API, and the same models on Vertex AI."""

import re
from pathlib import Path

from pytest_advisors.providers._codec import DUMMY_KEY, Codec, Route
from pytest_advisors.providers._errors import retry_headers, seconds_text
from pytest_advisors.providers._http import Answer, Json, json_answer
from pytest_advisors.providers.gemini._embeddings import GeminiEmbeddings
from pytest_advisors.providers.gemini._reply import STATUS_NAMES, GeminiReader
from pytest_advisors.providers.gemini._request import GeminiRequest
from pytest_advisors.values._errors import OVERFLOW, ModelError

_MODEL = "/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)"
_RETRY_INFO = "type.googleapis.com/google.rpc.RetryInfo"


class _Gemini(Codec):
    routes = (
        Route("generate", "generateContent", f"{_MODEL}:(?:g|(?P<stream>streamG))enerateContent"),
        Route("count", "countTokens", f"{_MODEL}:countTokens"),
        Route("embed", "embedContent", f"{_MODEL}:(?:embedContent|batchEmbedContents)"),
        Route(
            "embed", "embedContent", "/models/(?P<model>(?:text|gemini)-[^/:]*embed[^/:]*):predict"
        ),
        Route("models", "models", "/v1beta/models(?:/(?P<model>[^/:]+))?"),
    )
    request = GeminiRequest
    reader = GeminiReader
    embeddings = GeminiEmbeddings
    overflow = (
        "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit})."
    )
    signs = re.compile(r"(generativelanguage|aiplatform)\.googleapis\.com | .*google-genai-sdk/")
    credentials = {
        "GOOGLE_API_KEY": DUMMY_KEY,
        "GEMINI_API_KEY": DUMMY_KEY,
        # With no file, Google's libraries ask a metadata service. This one's token never expires.
        "GOOGLE_APPLICATION_CREDENTIALS": str(Path(__file__).with_name("dummy_credentials.json")),
    }
    base_urls = {"GOOGLE_GEMINI_BASE_URL": "", "GOOGLE_VERTEX_BASE_URL": ""}
    defaults = {"GOOGLE_CLOUD_PROJECT": "pytest-advisors"}

    def counted(self, tokens: int) -> Json:
        return {"totalTokens": tokens}

    def _error_answer(self, error: ModelError, status: int, message: str) -> Answer:
        usual = STATUS_NAMES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        name = usual if error.code in (None, OVERFLOW) else error.code
        fields: Json = {"code": status, "message": message, "status": name}
        if error.retry_after is not None:
            delay = f"{seconds_text(error.retry_after)}s"
            fields["details"] = [{"@type": _RETRY_INFO, "retryDelay": delay}]
        return json_answer({"error": fields}, status, retry_headers(error))

    def listing(self, names: list[str], wanted: str | None) -> Json:
        models = [
            {"name": f"models/{name}", "supportedGenerationMethods": ["generateContent"]}
            for name in ([wanted] if wanted else names)
        ]
        return models[0] if wanted else {"models": models}


GEMINI = _Gemini()
