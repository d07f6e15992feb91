"""The table of protocols."""

import re
from functools import lru_cache

from pytest_advisors.providers._anthropic_messages import MessagesRequest
from pytest_advisors.providers._chat_completions import ChatCompletion
from pytest_advisors.providers._codec import Codec, Endpoint
from pytest_advisors.providers._http import Answer, RawRequest, error_answer
from pytest_advisors.providers._responses import ResponsesRequest
from pytest_advisors.values._errors import ModelError


def _path(name: str) -> re.Pattern[str]:
    return re.compile(rf"^POST .*?(?:/deployments/(?P<model>[^/]+))?/{name}/?$")


class _Chat(Codec):
    request = ChatCompletion
    routes = {  # noqa: RUF012
        "chat/completions": ("generate", _path("chat/completions")),
        "embeddings": ("embed", _path("embeddings")),
    }

    def error_answer(self, error: ModelError) -> Answer:
        request = RawRequest("POST", "", "", {}, b"")
        return error_answer(request, error.status or 500, str(error), error.code)


class _Responses(_Chat):
    request = ResponsesRequest  # type: ignore[assignment]
    routes = {"responses": ("generate", _path("responses"))}  # noqa: RUF012


class _Messages(Codec):
    request = MessagesRequest
    routes = {  # noqa: RUF012
        "messages": ("generate", _path("messages")),
        "messages/count_tokens": ("count", _path("messages/count_tokens")),
    }

    def error_answer(self, error: ModelError) -> Answer:
        request = RawRequest("POST", "", "/messages", {}, b"")
        return error_answer(request, error.status or 500, str(error), error.code)


CODECS = (_Chat(), _Responses(), _Messages())


@lru_cache(maxsize=256)
def find_endpoint(method: str, path: str) -> Endpoint | None:
    """The endpoint that we fake at this path, under any base URL. `path` has no query."""
    for codec in CODECS:
        for name, (action, pattern) in codec.routes.items():
            if found := pattern.search(f"{method} {path}"):
                fields = {key: value for key, value in found.groupdict().items() if value}
                return Endpoint(codec, action, name, fields)
    return None


def codec_for(request: RawRequest) -> Codec:
    """The protocol that a request speaks, even at a path that we do not fake."""
    if endpoint := find_endpoint(request.method, request.path):
        return endpoint.codec
    return CODECS[2 if "anthropic-version" in request.headers else 0]


def refusal(request: RawRequest, status: int, message: str) -> Answer:
    """An error in the words of the provider that the request was meant for."""
    return codec_for(request).error_answer(ModelError(message, status))
