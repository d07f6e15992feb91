"""A request, ready to run: its model, its layers and its mode."""

import warnings
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from pydantic import BaseModel

from pytest_advisors.engine._model import ChatModel, checked_model
from pytest_advisors.values._call_arguments import Input, build_request
from pytest_advisors.values._output import with_output
from pytest_advisors.values._requests import Request, Response

if TYPE_CHECKING:
    from pytest_advisors.engine._chain import Chain

__tracebackhide__ = True

Mode = Literal["call", "stream", "acall", "astream"]
MODES: tuple[Mode, ...] = ("call", "stream", "acall", "astream")
Advise: TypeAlias = "Callable[[Request, Chain], Awaitable[Response]]"


class Layers(NamedTuple):
    """A chain ready to run, outermost first."""

    names: tuple[str, ...] = ()
    hooks: "tuple[Advise, ...]" = ()


class Run:
    """One request: all that is fixed for it, and what lasts from round to round."""

    validated: type[BaseModel] | None = None
    """The shape that a validator has checked, if the caller asked for none."""
    _raised_warning: Warning | None = None

    def __init__(
        self,
        model: ChatModel,
        layers: Layers,
        mode: Mode,
        request: Request,
        output: type[BaseModel] | None,
    ) -> None:
        self.model = model
        self.names, self.hooks = layers
        self.mode = mode
        self.request = request
        self.output = output
        self.is_async = mode in ("acall", "astream")
        self.is_stream = mode in ("stream", "astream")
        self.paused: dict[int, Any] = {}
        """By depth, where a retrying advisor had got to when the model asked for a tool."""
        self.on_success: dict[int, Callable[[], Awaitable[None]]] = {}

    async def finished(self, response: Response) -> Response:
        if self._raised_warning:
            raise self._raised_warning
        response = with_output(response, self.output, self.validated)
        for action in self.on_success.values():
            await action()
        return response

    def warn(self, kind: type[Warning], message: str) -> None:
        """If warnings are errors, the run fails with this one, even if an advisor catches it."""
        try:
            warnings.warn(message, kind, stacklevel=1)
        except kind as raised:
            self._raised_warning = raised
            raise


class Client(Protocol):
    """What `ask` needs of a ChatClient."""

    def _plan(
        self, mode: Mode, text_or_messages: Input, /, *, output: type[BaseModel] | None
    ) -> Run: ...


def plan(
    asked: ChatModel | Client,
    mode: Mode,
    text: Input,
    output: type[BaseModel] | None = None,
    **arguments: Any,
) -> Run:
    if hasattr(asked, "_plan"):
        return asked._plan(mode, text, output=output, **arguments)
    return Run(checked_model(asked), Layers(), mode, build_request(text, **arguments), output)
