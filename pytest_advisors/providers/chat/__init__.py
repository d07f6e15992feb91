"""OpenAI's Chat Completions, with its embeddings and its list of models."""

from pytest_advisors.providers._codec import Route
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._openai import DEPLOYMENT, OpenAICodec
from pytest_advisors.providers._protocol import CREATED
from pytest_advisors.providers.chat._embeddings import OpenAIEmbeddings
from pytest_advisors.providers.chat._reply import ChatReader
from pytest_advisors.providers.chat._request import ChatRequest


class _Chat(OpenAICodec):
    routes = (
        Route("generate", "chat/completions", f"{DEPLOYMENT}/chat/completions"),
        Route("embed", "embeddings", f"{DEPLOYMENT}/embeddings"),
        Route("models", "models", "(?:^|/v1|/openai)/models(?:/(?P<model>.+))?"),
    )
    request = ChatRequest
    reader = ChatReader
    embeddings = OpenAIEmbeddings
    # LangChain looks for the code in the error's text, where newer SDKs do not put it.
    overflow = (
        "This model's maximum context length is {limit} tokens. "
        "However, your messages resulted in {tokens} tokens. (context_length_exceeded)"
    )

    def listing(self, names: list[str], wanted: str | None) -> Json:
        models = [
            {"id": name, "object": "model", "created": CREATED, "owned_by": "pytest-advisors"}
            for name in ([wanted] if wanted else names)
        ]
        return models[0] if wanted else {"object": "list", "data": models}


CHAT = _Chat()
