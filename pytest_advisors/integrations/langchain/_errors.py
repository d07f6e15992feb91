"""A fake's failures, classified as ChatOpenAI classifies a provider's."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core import exceptions

from pytest_advisors.integrations._frameworks.replies import as_both, failure_in, is_timeout
from pytest_advisors.values._errors import OVERFLOW, ModelError

__tracebackhide__ = True

_BY_STATUS: dict[int | None, type[Exception]] = {
    None: exceptions.ModelConnectionError,
    400: exceptions.ModelInvalidRequestError,
    401: exceptions.ModelAuthenticationError,
    403: exceptions.ModelPermissionDeniedError,
    404: exceptions.ModelNotFoundError,
    429: exceptions.ModelRateLimitError,
    **dict.fromkeys(range(500, 600), exceptions.ModelAPIError),
}


@contextmanager
def as_their_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (failure := failure_in(error)):
            raise
        theirs = _kind_of(error, failure)()
        # The name that the providers' SDKs give it, for a `retry_on` function.
        vars(theirs).update({"status_code": failure.status} if failure.status else {})
        raise as_both(error, theirs).with_traceback(error.__traceback__) from error.__cause__


def _kind_of(error: Exception, failure: ModelError) -> type[Exception]:
    if is_timeout(error):
        return exceptions.ModelTimeoutError
    if failure.code == OVERFLOW:
        return exceptions.ContextOverflowError
    return _BY_STATUS.get(failure.status, _Unclassified)


class _Unclassified(Exception):
    """LangChain has no class for this status, and so retries it."""
