from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.values._errors import OutputError, require_at_least
from pytest_advisors.values._output import (
    asking_for,
    checked_shape,
    problems,
    read_output,
    unreadable,
    with_output,
)
from pytest_advisors.values._requests import Request, Response, added_to_user, next_round
from pytest_advisors.values._templates import Template

__tracebackhide__ = True

TEMPLATE = "An earlier reply was not valid. Reply again without these errors: {errors}"


class StructuredOutputValidationAdvisor(Advisor):
    """Retries a reply that is not a valid `output`, with the errors, then raises OutputError.

    Args:
        output: A pydantic model, or `list[Model]`.
        max_retries: How often it asks again.
        template: What is added to the question on a retry, with the {errors}.
        order: Its place in the chain. Lower is further out.
        name: What traces call it.
    """

    role = "validator"

    def __init__(
        self,
        output: type[BaseModel] | type[list[Any]],
        max_retries: int = 3,
        *,
        template: str = TEMPLATE,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        require_at_least(0, max_retries=max_retries)
        self.output = checked_shape(output)
        self.max_retries = max_retries
        self._template = Template(template, "errors")

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Sends the `request` down the `chain`, and asks again if the reply is not valid."""
        if chain.output is None:
            chain.on_success(self._read_again)
        # A tool round in the middle of a retry does not start the count again.
        first, errors = chain.kept or (0, "")
        for retries in range(first, self.max_retries + 1):
            attempt = added_to_user(request, errors) if errors else request
            if errors and chain.output is None:
                attempt = asking_for(self.output, attempt)
            response = await chain.next(attempt, hold=True)
            if response.tool_calls:
                chain.keep((retries, errors))
            try:
                return response._with(output=read_output(response, self.output))
            except ValidationError as error:
                failure = unreadable(response, self.output, error)
                errors = self._template(errors=problems(error))
            request = next_round(request, response)
        raise OutputError(
            f"{self.name} gave up after {self.max_retries} retries. {failure}", failure.text
        )

    def _read_again(self, response: Response) -> Response:
        """An advisor further out may have changed the text."""
        with suppress(OutputError):
            return with_output(response, self.output)
        return response
