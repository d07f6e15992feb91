"""Reads a provider's error. Their shapes differ little, and gateways mix them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Any

from pytest_advisors.providers._json import mapping
from pytest_advisors.values._errors import OVERFLOW, ModelError
from pytest_advisors.values._transcript import brief

SAYS_OVERFLOW = re.compile(
    r"maximum (context|prompt) length|(prompt|input) is too long"
    r"|exceeds? (the )?(available )?(context (window|length|limit|size)|maximum number of tokens)",
    re.IGNORECASE,
)
# The SDKs prefer this header to retry-after, and read zero as "back off as usual".
_AT_ONCE = "1"


def read_error(
    body: Any, status: int | None, headers: Mapping[str, str], statuses: Mapping[str, int]
) -> ModelError:
    """Inside a stream there is no `status`, so the error's code or its name in `statuses` tells."""
    body = body[0] if isinstance(body, list) and body else body
    error = mapping(body).get("error") or body
    fields = mapping(error)
    message = error if isinstance(error, str) else fields.get("message") or brief(error, 300)
    names = [fields.get(key) for key in ("code", "status", "type")]
    for name in names:
        if status is None and isinstance(name, str | int):
            status = int(name) if re.fullmatch(r"[45]\d\d", str(name)) else statuses.get(str(name))
    # Where there is a code, even a null one, the type is only a class of errors.
    named = (name for name in names[: 2 if "code" in fields else 3] if isinstance(name, str))
    code = headers.get("x-amzn-errortype", "").partition(":")[0] or next(named, None)
    if status != 429 and SAYS_OVERFLOW.search(str(message)):
        code = OVERFLOW
    if code == OVERFLOW:
        status = status or 400
    return ModelError(str(message), status, code=code, retry_after=_retry_after(headers, fields))


def retry_headers(error: ModelError) -> dict[str, str]:
    """An application reads the scripted wait, and an SDK's own retries take no time."""
    wait = {} if error.retry_after is None else {"retry-after": seconds_text(error.retry_after)}
    return {"retry-after-ms": _AT_ONCE, **wait}


def seconds_text(seconds: float) -> str:
    return f"{seconds:f}".rstrip("0").rstrip(".")


def _retry_after(headers: Mapping[str, str], error: Mapping[str, Any]) -> float | None:
    milliseconds = headers.get("retry-after-ms", _AT_ONCE)
    if milliseconds != _AT_ONCE and milliseconds.isdecimal():
        return int(milliseconds) / 1000
    details = error.get("details")
    delays = [mapping(each).get("retryDelay") for each in details] if type(details) is list else []
    given = str(headers.get("retry-after") or next(filter(None, delays), ""))
    if seconds := re.fullmatch(r"(\d+\.?\d*)s?", given):
        return float(seconds[1])
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(given).timestamp() - time())
    return None
