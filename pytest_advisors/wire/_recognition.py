"""Tells a provider's traffic from the rest, whatever the base URL."""

import json
import re
from typing import Any

import httpx
from respx.mocks import HTTPCoreMocker
from respx.patterns import M

from pytest_advisors.providers._codecs import find_endpoint
from pytest_advisors.wire._environment import DUMMY_KEY

_HOST = M(host__regex=r"^api\.(openai|anthropic)\.com$|\.openai\.azure\.com$")
_NOT_FAKED = M(
    path__regex=r"/(assistants|audio|batches|completions|conversations|files|fine_tuning|images"
    r"|models|moderations|responses|threads|uploads|vector_stores|videos)(/|$)"
)
_SDK = re.compile(r"(Async)?(Azure)?(OpenAI|Anthropic)\w*/")


def is_ours(request: Any) -> bool:
    """For httpx's or httpx2's request. A user's respx route may serve an endpoint we lack."""
    if not is_for_a_provider(request):
        return False
    routes = (route for router in HTTPCoreMocker.routers for route in router.routes)
    return bool(
        not isinstance(request, httpx.Request)
        or find_endpoint(request.method, request.url.path)
        or not any(route.pattern.match(request) and not route.is_pass_through for route in routes)
    )


def is_for_a_provider(request: Any) -> bool:
    headers = request.headers
    return bool(
        _SDK.match(headers.get("user-agent", ""))
        or "anthropic-version" in headers
        or _HOST.match(request)
        or headers.get("authorization", "").endswith(DUMMY_KEY)
        # Frameworks replace the user agent, and other companies' SDKs send this header too.
        or ("x-stainless-lang" in headers and _NOT_FAKED.match(request))
        # An application's own service may have a /messages or /responses.
        or (find_endpoint(request.method, request.url.path) and _names_a_model(request))
    )


def _names_a_model(request: Any) -> bool:
    if request.url.path.endswith("/chat/completions"):
        return True
    try:
        body = json.loads(request.content)
    except (ValueError, RuntimeError):  # The latter, too, for a body that is still a stream.
        return False
    return isinstance(body, dict) and "model" in body and ("input" in body or "messages" in body)
