from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.tracing._span import walk
from pytest_advisors.usage._store import UsageStore
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._requests import CONVERSATION_ID, USER_ID, Request, Response

__tracebackhide__ = True


class TokenUsageAdvisor(Advisor):
    """Records the tokens spent inside it, by context "user_id" and conversation."""

    role = "observer"

    def __init__(
        self, store: UsageStore, *, order: int | None = None, name: str | None = None
    ) -> None:
        super().__init__(order=order, name=name)
        if not hasattr(store, "record"):
            raise TypeError(f"Expected a UsageStore, such as InMemoryUsageStore(); got {store!r}.")
        self.store = store

    async def advise(self, request: Request, chain: Chain) -> Response:
        try:
            response = await chain.next(request)
        except GeneratorExit:
            raise
        except BaseException:
            if chain.usage and chain.usage.total_tokens:
                try:
                    await self._record(chain, request, chain.usage)
                except Exception:
                    # The run's own error is the one that the caller needs.
                    LOGGER.exception(
                        "%s could not record a failed run's %r.", self.name, chain.usage
                    )
            raise
        for span in walk(chain.span):
            if span.kind == "model" and span.output and span.output.usage is None:
                LOGGER.warning(
                    "%s got a reply without usage from %s, so its tokens are not counted.",
                    self.name,
                    span.name,
                )
        await self._record(chain, request, response.usage or Usage())
        return response

    async def _record(self, chain: Chain, request: Request, usage: Usage) -> None:
        user, conversation = request.context.get(USER_ID), request.context.get(CONVERSATION_ID)
        await chain.run(
            self.store.record,
            "anonymous" if user is None else str(user),
            usage,
            None if conversation is None else str(conversation),
        )
