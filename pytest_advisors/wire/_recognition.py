"""Tells a provider's traffic from the rest, whatever the base URL."""

import re
from typing import Any

from respx.patterns import M

from pytest_advisors.wire._environment import DUMMY_KEY
from pytest_advisors.wire._provider import ENDPOINT

_HOST = M(host__regex=r"^api\.(openai|anthropic)\.com$|\.openai\.azure\.com$")
_FAKED = M(method="POST", path__regex=ENDPOINT)
_NOT_FAKED = M(
    path__regex=r"/(assistants|audio|batches|completions|conversations|files|fine_tuning|images"
    r"|models|moderations|responses|threads|uploads|vector_stores|videos)(/|$)"
)
_SDK = re.compile(r"(Async)?(Azure)?(OpenAI|Anthropic)\w*/")


def is_for_a_provider(request: Any) -> bool:
    """`request` is httpx's or httpx2's."""
    headers = request.headers
    return bool(
        _SDK.match(headers.get("user-agent", ""))
        or "anthropic-version" in headers
        or _HOST.match(request)
        or headers.get("authorization", "").endswith(DUMMY_KEY)
        # Frameworks replace the user agent, and other companies' SDKs send this header too.
        or ("x-stainless-lang" in headers and _NOT_FAKED.match(request))
        # An application's own service may have a /messages or /responses.
        or (_FAKED.match(request) and _names_a_model(request))
    )


def _names_a_model(request: Any) -> bool:
    body = getattr(request, "_content", b"")  # A body that is still a stream stays unread.
    return request.url.path.endswith("/chat/completions") or (
        b'"model"' in body and (b'"input"' in body or b'"messages"' in body)
    )
