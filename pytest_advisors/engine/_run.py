"""A request, ready to run: its model, its layers and its mode."""

import warnings
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._attempt import Action
from pytest_advisors.engine._model import ChatModel, checked_model
from pytest_advisors.engine._stepping import resolved
from pytest_advisors.tracing._evidence import report
from pytest_advisors.tracing._listeners import registered
from pytest_advisors.tracing._span import Span
from pytest_advisors.values._call_arguments import Input, build_request
from pytest_advisors.values._errors import StreamDivergenceWarning
from pytest_advisors.values._output import Shape, with_output
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._transcript import brief

if TYPE_CHECKING:
    from pytest_advisors.engine._chain import Chain

__tracebackhide__ = True

Mode = Literal["call", "stream", "acall", "astream"]
MODES: tuple[Mode, ...] = ("call", "stream", "acall", "astream")
Advise: TypeAlias = "Callable[[Request, Chain], Awaitable[Response]]"
TOO_LATE_ON_SUCCESS = (
    "An on_success action runs after the last chunk. Change the reply in `advise`, after "
    "chain.next(request, hold=True)."
)


class Layer(NamedTuple):
    """An advisor ready to run, under its name in the chain."""

    name: str
    advisor: Advisor
    advise: Advise


Transform: TypeAlias = Callable[[tuple[Layer, ...]], tuple[Layer, ...]]
_transforms: list[Transform] = []


def transforming(transform: Transform) -> AbstractContextManager[None]:
    """Lets `transform` change the layers of every run, on any thread, before it starts."""
    return registered(_transforms, transform)


def is_transforming() -> bool:
    return bool(_transforms)


def transformed_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """For layers that another engine runs: those that the transforms keep, in their new order."""
    if not _transforms:
        return names
    layers = tuple(
        Layer(name, Advisor(name=name), lambda r, chain: chain.next(r)) for name in names
    )
    for transform in _transforms:
        layers = transform(layers)
    return tuple(layer.name for layer in layers if layer.name in names)


class Run:
    """All that is fixed for one request. Its layers are listed outermost first."""

    hands_back = False
    """Whether any advisor has used `keep` or `on_success`."""
    _raised_warning: Warning | None = None

    def __init__(
        self,
        model: ChatModel,
        layers: tuple[Layer, ...],
        mode: Mode,
        request: Request,
        output: Shape | None,
        native_output: bool = False,
    ) -> None:
        for transform in _transforms:
            layers = transform(layers)
        self.model = model
        self.layers = layers
        self.mode = mode
        self.request = request
        self.output = output
        self.native_output = native_output
        self.is_async = mode in ("acall", "astream")
        self.is_stream = mode in ("stream", "astream")

    async def finished(self, response: Response, actions: Iterable[Action]) -> Response:
        if self._raised_warning:
            raise self._raised_warning
        response = with_output(response, self.output)
        for span, action in actions:
            if isinstance(result := await resolved(action(response)), Response):
                span._changed_on_success |= result.text != response.text
                if self.is_stream and not result.text.startswith(response.text):
                    self.warn_of_divergence(span, result, response.text, TOO_LATE_ON_SUCCESS)
                response = result
        return response

    def warn_of_divergence(self, span: Span, response: Response, had: str, fix: str) -> None:
        span.diverged = True
        self.warn(
            StreamDivergenceWarning,
            f"{span.name} returned {brief(response.text)}, but the caller had already "
            f"received {brief(had)}. {fix}",
        )

    def warn(self, kind: type[Warning], message: str) -> None:
        """If warnings are errors, the run fails with this one, even if an advisor catches it."""
        try:
            warnings.warn(message, kind, stacklevel=1)
        except kind as raised:
            self._raised_warning = raised
            report(raised)
            raise


class Client(Protocol):
    """What `ask` needs of a ChatClient."""

    def _plan(self, mode: Mode, text_or_messages: Input, /, *, output: Shape | None) -> Run: ...


def plan(
    asked: ChatModel | Client,
    mode: Mode,
    text: Input,
    output: Shape | None = None,
    **arguments: Any,
) -> Run:
    if hasattr(asked, "_plan"):
        return asked._plan(mode, text, output=output, **arguments)
    native = arguments.pop("native_output", False)
    return Run(checked_model(asked), (), mode, build_request(text, **arguments), output, native)
