"""Records the hooks of chosen layers.

The recorders go on a layer's class, where the frameworks look for hooks, and do nothing for its
other instances. The layer itself is untouched, so it compares, merges and pickles as before.
"""

import inspect
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_advisors.integrations._frameworks.agent_trace import AgentTrace, is_watched
from pytest_advisors.tracing._span import Span, step, walk
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True


class Label(NamedTuple):
    name: str
    chain: tuple[str, ...]
    """The names of all that were traced together."""
    hooks: Collection[str]
    sees_chunks: bool
    """Whether it can change a stream too, and not just the reply."""
    lacking: Collection[str] = ()
    """Those of `hooks` that the framework calls though the layer wrote only their twin."""


# By id, since most layers cannot be hashed.
_labels: dict[int, Label] = {}


def label_of(layer: object) -> Label | None:
    return _labels.get(id(layer))


def set_label(layer: object, label: Label) -> None:
    if id(layer) not in _labels:
        weakref.finalize(layer, _labels.pop, id(layer))
    _labels[id(layer)] = label


@dataclass
class HookCall:
    label: Label
    hook: str
    args: list[Any]
    kwargs: dict[str, Any]
    result: Any = None

    @property
    def arguments(self) -> list[Any]:
        return [*self.args, *self.kwargs.values()]


class Tracer(ABC):
    @abstractmethod
    def trace_of(self, call: HookCall) -> AgentTrace | None: ...

    @abstractmethod
    def request_in(self, call: HookCall) -> Request | None: ...

    @abstractmethod
    def outcome_of(self, call: HookCall) -> object:
        """A Response if the hook returned the reply; else what is worth showing, or None."""

    @abstractmethod
    def asks_for_a_retry(self, span: Span, call: HookCall) -> bool: ...

    def recorded(self, hook: str, method: Callable[..., Any]) -> Callable[..., Any]:
        is_async = inspect.iscoroutinefunction(method)

        def plain(layer: object, /, *args: Any, **kwargs: Any) -> Any:
            if not (label := label_of(layer)) or hook not in label.hooks:
                return method(layer, *args, **kwargs)
            with self._recording(call := HookCall(label, hook, list(args), kwargs), is_async):
                call.result = method(layer, *call.args, **call.kwargs)
            return call.result

        async def awaiting(layer: object, /, *args: Any, **kwargs: Any) -> Any:
            if not (label := label_of(layer)) or hook not in label.hooks:
                return await method(layer, *args, **kwargs)
            with self._recording(call := HookCall(label, hook, list(args), kwargs), is_async):
                call.result = await method(layer, *call.args, **call.kwargs)
            return call.result

        return awaiting if is_async else plain

    @contextmanager
    def _recording(self, call: HookCall, is_async: bool) -> Iterator[None]:
        trace, name = self.trace_of(call) if is_watched() else None, call.label.name
        around = trace and trace._open_span()
        # A hook may just call its sync twin, or its base class's.
        if not trace or (
            around and around.name == name and around.hook in (call.hook, f"a{call.hook}")
        ):
            yield
            return
        with trace._inside(), step("advisor", name, _if_readable(self.request_in, call)) as span:
            span.hook = call.hook
            if call.hook in call.label.lacking:
                span.skipped = f"it has no {call.hook}"
            if "wrap_" in call.hook:
                _watch_handler(call, span, trace, is_async)
            try:
                yield
                span.output = _if_readable(self.outcome_of, call)
            except BaseException as error:
                span.error = error
                raise
            finally:
                self._note_divergence(span, call, trace)

    def _note_divergence(self, span: Span, call: HookCall, trace: AgentTrace) -> None:
        if not (trace._streamed and trace.mode.endswith("stream")):
            return
        calls = [each for each in walk(span, side_calls=False) if each.kind == "model"]
        replies = [each for each in calls if each.output or each._streamed]
        if self.asks_for_a_retry(span, call) or (span.attempts > 1 and replies[1:]):
            span.diverged = True
        elif isinstance(span.output, Response):
            changed = not span.output.text.startswith(trace._streamed)
            span.diverged |= changed and not call.label.sees_chunks
            trace._streamed = span.output.text


def _if_readable(read: Callable[[HookCall], Any], call: HookCall) -> Any:
    """A value that cannot be shown must not fail the run."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        return read(call)
    return None


def _watch_handler(call: HookCall, span: Span, trace: AgentTrace, is_async: bool) -> None:
    """Notes when a wrapping hook is running the rest, and not a model of its own."""
    place: Any = "handler" if "handler" in call.kwargs else -1
    holder: Any = call.kwargs if place == "handler" else call.args
    if not holder or not callable(handler := holder[place]):
        return

    def plain(*args: Any, **kwargs: Any) -> Any:
        with trace._attempt(span):
            return handler(*args, **kwargs)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        with trace._attempt(span):
            return await handler(*args, **kwargs)

    holder[place] = awaiting if is_async else plain
