"""Tells a provider's traffic from the rest, whatever the base URL."""

import json
import re
from typing import Any

import httpx
from respx.mocks import HTTPCoreMocker

from pytest_advisors.providers._codec import DUMMY_KEY
from pytest_advisors.providers._codecs import CODECS, find_endpoint

_NOT_FAKED = re.compile(
    r"/(assistants|audio|batches|completions|conversations|files|fine_tuning|images"
    r"|models|moderations|responses|threads|uploads|vector_stores|videos)(/|$)"
)
# An application's own service may have one of these paths too.
_COMMON_PATH = re.compile(r"/(messages|responses|embeddings|api/\w+|count_tokens|input_tokens)/?$")
# At these, even a model and messages may be for the application itself.
_APPLICATIONS_PATH = re.compile(r"/api/(chat|generate)/?$")
_OLLAMAS_KEYS = {"options", "keep_alive", "think"}


def is_ours(request: Any) -> bool:
    """For httpx's or httpx2's request. A user's respx route may serve an endpoint we lack."""
    if not is_for_a_provider(request):
        return False
    routes = (route for router in HTTPCoreMocker.routers for route in router.routes)
    return bool(
        not isinstance(request, httpx.Request)
        or _is_a_model_call(request)
        or not any(route.pattern.match(request) and not route.is_pass_through for route in routes)
    )


def is_for_a_provider(request: Any) -> bool:
    headers, url = request.headers, request.url
    signs = f"{url.netloc.decode()} {headers.get('user-agent', '')}"
    return bool(
        any(codec.signs.search(signs) for codec in CODECS)
        or "anthropic-version" in headers
        or headers.get("authorization", "").endswith(DUMMY_KEY)
        or ("/bedrock/aws4_request" in headers.get("authorization", "") and "/model/" in url.path)
        # Frameworks replace the user agent, and other companies' SDKs send this header too.
        or ("x-stainless-lang" in headers and _NOT_FAKED.search(url.path))
        or (
            _is_a_model_call(request)
            and (not _COMMON_PATH.search(url.path) or _names_a_model(request))
        )
    )


def _is_a_model_call(request: Any) -> bool:
    return request.method == "POST" and bool(find_endpoint("POST", request.url.path))


def _names_a_model(request: Any) -> bool:
    try:
        body = json.loads(request.content)
    except (ValueError, RuntimeError):  # The latter, too, for a body that is still a stream.
        return False
    keys = set(body) if isinstance(body, dict) else set()
    telling = (
        _OLLAMAS_KEYS if _APPLICATIONS_PATH.search(request.url.path) else {"input", "messages"}
    )
    return "model" in keys and bool(keys & telling)
