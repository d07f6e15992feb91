from collections.abc import Callable

from pytest_advisors.engine._advisor import Advisor, Wrapper
from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._hooks import advise_of, checked_advisor
from pytest_advisors.engine._stepping import resolved
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True


class When(Wrapper):
    """Runs an advisor only for some requests.

    Args:
        predicate: A plain or async function of the request. If it gives false, the advisor is
            skipped.
        advisor: The advisor to run.
        order: Its place in the chain, if not the advisor's own.
        name: What traces call it, if not the advisor's own name.
    """

    def __init__(
        self,
        predicate: Callable[[Request], object],
        advisor: Advisor,
        *,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(checked_advisor(advisor), order=order, name=name)
        if not callable(predicate):
            raise TypeError(f"When takes a function of the request first; got {predicate!r}.")
        self._predicate = predicate
        self._advise = advise_of(advisor)

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Hands the `request` and the `chain` to the advisor, or skips it."""
        if await resolved(self._predicate(request)):
            return await self._advise(request, chain)
        return await chain.skip(request, "its condition did not hold")
