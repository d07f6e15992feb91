"""The table of protocols."""

import re
from functools import lru_cache
from urllib.parse import unquote

from pytest_advisors.providers._codec import Codec, Endpoint
from pytest_advisors.providers._hosted_claude import CLAUDE_ON_BEDROCK, CLAUDE_ON_VERTEX
from pytest_advisors.providers._http import Answer, RawRequest
from pytest_advisors.providers.anthropic import ANTHROPIC
from pytest_advisors.providers.bedrock import BEDROCK
from pytest_advisors.providers.chat import CHAT
from pytest_advisors.providers.gemini import GEMINI
from pytest_advisors.providers.ollama import OLLAMA
from pytest_advisors.providers.responses import RESPONSES
from pytest_advisors.values._errors import ModelError

# The first whose path fits takes a request.
CODECS: tuple[Codec, ...] = (
    OLLAMA,
    CHAT,
    RESPONSES,
    ANTHROPIC,
    GEMINI,
    BEDROCK,
    CLAUDE_ON_BEDROCK,
    CLAUDE_ON_VERTEX,
)


@lru_cache(maxsize=256)
def find_endpoint(method: str, path: str) -> Endpoint | None:
    """The endpoint that we fake at this path, under any base URL. `path` has no query."""
    for codec in CODECS:
        for action, name, pattern in codec.routes:
            fits = method == ("GET" if action == "models" else "POST")
            if found := fits and re.search(f"{pattern}/?$", unquote(path)):
                groups = found.groupdict().items()
                fields = {key: key == "stream" or value for key, value in groups if value}
                return Endpoint(codec, action, name, fields, path)
    return None


def codec_for(request: RawRequest) -> Codec:
    """The protocol that a request speaks, even at a path that we do not fake."""
    endpoint = find_endpoint(request.method, request.path)
    # Three providers list their models at one path.
    if endpoint and not (endpoint.action == "models" and endpoint.codec is CHAT):
        return endpoint.codec
    if "anthropic-version" in request.headers:
        return ANTHROPIC
    if "/model/" in request.path:
        return BEDROCK
    if endpoint:
        return GEMINI if "x-goog-api-key" in request.headers else CHAT
    signs = f"{request.headers.get('host', '')} {request.headers.get('user-agent', '')}"
    return next((codec for codec in CODECS if codec.signs.search(signs)), CHAT)


def refusal(request: RawRequest, status: int, message: str) -> Answer:
    """An error in the words of the provider that the request was meant for."""
    return codec_for(request).error_answer(ModelError(message, status))
