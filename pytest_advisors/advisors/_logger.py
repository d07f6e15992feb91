import logging
from collections.abc import Callable

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.tracing._log import Log, prompt_entry, response_entry
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True


def _request_entry(request: Request) -> str:
    return f"context {request.context}{prompt_entry(request.prompt)}"


class SimpleLoggerAdvisor(Advisor):
    """Logs the request and the whole response, as they are at its place in the chain.

    Args:
        logger: Where the entries go, in place of the package's own logger.
        level: The level of the entries.
        format_request: Makes the entry for a request.
        format_response: Makes the entry for a response.
        order: Its place in the chain. Lower is further out.
        name: What traces call it.
    """

    role = "observer"

    def __init__(
        self,
        logger: logging.Logger | None = None,
        level: int = logging.INFO,
        *,
        format_request: Callable[[Request], str] = _request_entry,
        format_response: Callable[[Response], str] = response_entry,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        self._log = Log(logger, level)
        self._format_request = format_request
        self._format_response = format_response

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Logs the `request`, runs the `chain`, and logs its response."""
        with self._log.step(chain.span.name, lambda: self._format_request(request)) as report:
            response = await chain.next(request)
            report(lambda: self._format_response(response))
        return response
