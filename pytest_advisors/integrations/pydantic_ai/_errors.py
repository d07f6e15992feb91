"""A fake's failures, classified as pydantic-ai classifies OpenAI's."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic_ai._model_errors import openai_compatible_category
from pydantic_ai.exceptions import ModelConnectionError, ModelHTTPError, ModelTimeoutError

from pytest_advisors.integrations._frameworks.replies import as_both, failure_in, is_timeout
from pytest_advisors.providers.chat import CHAT
from pytest_advisors.values._errors import ModelError

__tracebackhide__ = True

SYSTEM = "pytest-advisors"


@contextmanager
def as_their_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (failure := failure_in(error)):
            raise
        theirs = _theirs(error, failure)
        if error is failure:
            raise theirs from error
        raise as_both(error, theirs).with_traceback(error.__traceback__) from error.__cause__


def _theirs(error: Exception, failure: ModelError) -> Exception:
    if not failure.status:
        kind = ModelTimeoutError if is_timeout(error) else ModelConnectionError
        return kind(SYSTEM, str(failure), phase="read")
    wait = failure.retry_after
    return ModelHTTPError.for_category(
        openai_compatible_category(failure.status, failure.code, None, str(failure)),
        status_code=failure.status,
        model_name=SYSTEM,
        body=_body_of(failure),
        # With none scripted, the fake provider too asks for a millisecond, so that no test waits.
        headers={"retry-after-ms": "1"} if wait is None else {"retry-after": f"{wait:g}"},
        provider_error_code=failure.code,
        retry_after=wait,
    )


def _body_of(failure: ModelError) -> object:
    """What OpenAI's SDK makes of the provider's answer."""
    body = CHAT.error_answer(failure).body
    assert isinstance(body, bytes)
    return json.loads(body)["error"]
