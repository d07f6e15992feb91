import asyncio
import math
import time
from collections.abc import Iterable
from random import SystemRandom

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._model import ChatModel, checked_model
from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.tracing._span import walk
from pytest_advisors.values import _clock
from pytest_advisors.values._errors import OVERFLOW, ModelError, require_at_least, require_fraction
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True

_PASSING_STATUSES = {None, 408, 409, 429, *range(500, 600)} - {501, 505}
# An empty account is a 429 too, and an overflow in the middle of a stream has no status.
_LASTING_CODES = (OVERFLOW, "insufficient_quota")


class RetryAdvisor(Advisor):
    """Asks again after an error that may pass: a rate limit, a timeout or a server's failure.

    It never does once text has been streamed, or once a tool has run inside it.

    Args:
        max_retries: How often it asks each model again.
        fallbacks: Models to turn to, in order, when the retries are used up.
        delay: Seconds before the first retry. It doubles for each later one.
        max_delay: The longest wait. A model whose `retry_after` is longer is given up at once.
        jitter: Lengthens each wait by up to this share, so that workers do not retry in step.
        order: Its place in the chain. Lower is further out.
        name: What traces call it.
    """

    role = "retry"

    def __init__(
        self,
        max_retries: int = 2,
        *,
        fallbacks: Iterable[ChatModel] | ChatModel = (),
        delay: float = 0.5,
        max_delay: float = 30.0,
        jitter: float = 0.25,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        require_at_least(0, max_retries=max_retries)
        require_fraction(jitter=jitter)
        if not 0 <= delay <= max_delay < math.inf:
            raise ValueError(
                f"delay must be from 0 to max_delay, in seconds; got {delay!r} and {max_delay!r}."
            )
        if isinstance(fallbacks, str) or not isinstance(fallbacks, Iterable):
            fallbacks = [checked_model(fallbacks)]
        self._fallbacks = tuple(map(checked_model, fallbacks))
        self._max_retries = max_retries
        self._delay, self._max_delay, self._jitter = delay, max_delay, jitter

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Sends the `request` down the `chain`, and again after a failure that may pass."""
        model, fallbacks = None, list(self._fallbacks)
        retries, backoff = 0, self._delay
        while True:
            try:
                return await chain.next(request, model=model)
            except ModelError as error:
                if not _may_pass(error) or chain.has_streamed or _ran_a_tool(chain):
                    raise
                asked = error.retry_after or 0
                if retries < self._max_retries and asked <= self._max_delay:
                    spread = SystemRandom().uniform(1, 1 + self._jitter)
                    seconds = min(max(asked, backoff) * spread, self._max_delay)
                    LOGGER.warning("%s asks again in %.1f s: %s", self.name, seconds, error)
                    await _wait(chain, seconds)
                    retries, backoff = retries + 1, backoff * 2
                elif fallbacks:
                    model, retries, backoff = fallbacks.pop(0), 0, self._delay
                    LOGGER.warning("%s turns to %s: %s", self.name, model.name, error)
                else:
                    raise


def _may_pass(error: ModelError) -> bool:
    return error.status in _PASSING_STATUSES and error.code not in _LASTING_CODES


def _ran_a_tool(chain: Chain) -> bool:
    return any(span.kind == "tool" for span in walk(chain.span))


async def _wait(chain: Chain, seconds: float) -> None:
    if _clock.advance:
        _clock.advance(seconds)
    elif chain.mode in ("acall", "astream"):
        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)
