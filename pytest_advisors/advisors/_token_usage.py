import asyncio
from typing import Literal

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.tracing._span import walk
from pytest_advisors.usage._store import UsageStore
from pytest_advisors.usage._unreported import unreported_usage
from pytest_advisors.values._errors import NEVER_RECOVERED, require_either
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._requests import (
    USER_ID,
    Request,
    Response,
    conversation_of,
)

__tracebackhide__ = True

# A loop holds its tasks weakly.
_recording: set[asyncio.Task[None]] = set()


class TokenUsageAdvisor(Advisor):
    """Records the tokens spent inside it, by context "user_id" and conversation.

    A model call that is cancelled, or breaks off, is counted by estimate.

    Args:
        store: Where the counts go.
        on_error: If the store fails, "raise" fails the request, and "log" still answers it.
        order: Its place in the chain. Lower is further out.
        name: What traces and checks call it.
    """

    role = "observer"

    def __init__(
        self,
        store: UsageStore,
        *,
        on_error: Literal["raise", "log"] = "raise",
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        if not hasattr(store, "record"):
            raise TypeError(f"Expected a UsageStore, such as InMemoryUsageStore(); got {store!r}.")
        require_either("raise", "log", on_error=on_error)
        self.store = store
        self._on_error = on_error

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Runs the rest of the `chain`, and records what the `request` cost, however it ends."""
        try:
            response = await chain.next(request)
        except GeneratorExit:
            raise
        except BaseException as error:
            usage = (chain.usage or Usage()) + unreported_usage(chain.span)
            if usage.total_tokens or isinstance(error, asyncio.CancelledError):
                await self._record(chain, request, usage, failed=True)
            raise
        for span in walk(chain.span):
            if span.kind == "model" and span.output and span.output.usage is None:
                LOGGER.warning(
                    "%s got a reply without usage from %s, so its tokens are not counted.",
                    self.name,
                    span.name,
                )
        usage = (response.usage or Usage()) + unreported_usage(chain.span)
        await self._record(chain, request, usage, failed=False)
        return response

    async def _record(self, chain: Chain, request: Request, usage: Usage, failed: bool) -> None:
        writing = self._write(chain, request, usage, failed)
        if chain.mode in ("call", "stream"):
            return await writing
        # A server cancels again at every await once its client has gone.
        _recording.add(task := asyncio.create_task(writing))
        task.add_done_callback(_recording.discard)
        await asyncio.shield(task)

    async def _write(self, chain: Chain, request: Request, usage: Usage, failed: bool) -> None:
        user = request.context.get(USER_ID)
        user_id = "anonymous" if user is None else str(user)
        try:
            await chain.run(self.store.record, user_id, usage, conversation_of(request))
        except Exception as error:
            # After a failure, the run's own error is the one that the caller needs.
            if not failed and (self._on_error == "raise" or isinstance(error, NEVER_RECOVERED)):
                raise
            whose = "a failed run's" if failed else "a run's"
            LOGGER.exception("%s could not record %s %r.", self.name, whose, usage)
