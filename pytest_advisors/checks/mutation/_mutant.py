"""The ways to break a layer, each as a transform of a run's layers."""

from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from typing import Literal, NamedTuple, get_args

from pytest_advisors.engine._attempt import Attempt, Receiver
from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._model import ChatModel
from pytest_advisors.engine._run import Advise, Layer
from pytest_advisors.engine._stepping import resolved
from pytest_advisors.values._chunks import Chunk, live_part
from pytest_advisors.values._requests import Request, Response

__tracebackhide__ = True

Mutation = Literal[
    "drop", "skip-on-streams", "swap", "ignore-request", "ignore-response", "ignore-context"
]
MUTATIONS: tuple[Mutation, ...] = get_args(Mutation)


class Mutant(NamedTuple):
    """One way to break the layers of one name, in whichever chain they stand."""

    advisor: str
    mutation: Mutation
    partners: Collection[str] = ()
    """The layers that a swap changes places with, where one of them is the next inwards."""

    def transform(self, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        names = [layer.name for layer in layers]
        if self.advisor not in names:
            return layers
        at = names.index(self.advisor)
        outer, layer, inner = layers[:at], layers[at], layers[at + 1 :]
        if self.mutation == "drop":
            return *outer, *inner
        if self.mutation == "swap":
            swaps = inner and inner[0].name in self.partners
            return (*outer, inner[0], layer, *inner[1:]) if swaps else layers
        return *outer, layer._replace(advise=_BROKEN[self.mutation](layer.advise)), *inner


def _skipped_on_streams(advise: Advise) -> Advise:
    async def broken(request: Request, chain: Chain) -> Response:
        if chain._run.is_stream:
            return await chain.skip(request, "the mutation skip-on-streams")
        return await advise(request, chain)

    return broken


def _request_ignored(advise: Advise) -> Advise:
    async def broken(request: Request, chain: Chain) -> Response:
        _intercept(chain, lambda passed: passed._with(prompt=request.prompt))
        return await advise(request, chain)

    return broken


def _context_ignored(advise: Advise) -> Advise:
    async def broken(request: Request, chain: Chain) -> Response:
        inner = _intercept(chain, lambda passed: passed._with(context=request.context))
        response = await advise(request, chain)
        return response._with(context=(inner[-1] if inner else request).context)

    return broken


def _response_ignored(advise: Advise) -> Advise:
    async def broken(request: Request, chain: Chain) -> Response:
        inner = _intercept(chain, lambda passed: passed)
        bypass = _Bypass(chain)
        try:
            response = await advise(request, chain)
        except Exception:
            await bypass.flush()
            raise
        await bypass.flush()
        if not inner:
            return response
        for got in reversed(inner):
            if got.message == response.message:  # It may have chosen among several drafts.
                return response._with(
                    finish_reason=got.finish_reason, usage=got.usage, output=got.output
                )
        return inner[-1]._with(context=response.context)

    return broken


_BROKEN = {
    "skip-on-streams": _skipped_on_streams,
    "ignore-request": _request_ignored,
    "ignore-response": _response_ignored,
    "ignore-context": _context_ignored,
}


def _intercept(chain: Chain, change: Callable[[Request], Request]) -> list[Response]:
    """Changes each request that the layer passes on. The list fills with the responses to them.

    A layer of our own could do that too, but it would show in the traces that tests assert on.
    """
    descend, responses = chain._descend, []

    async def intercepted(
        request: Request, attempt: Attempt, model: ChatModel | None = None
    ) -> Response:
        responses.append(response := await descend(change(request), attempt, model))
        return response

    chain._descend = intercepted  # type: ignore[method-assign]
    return responses


class _Bypass:
    """Sends outwards the chunks that a layer gets, in place of those that it emits.

    They wait until it emits or ends: a blocking layer reads them through a stream of its own,
    from inside which nothing can reach the caller.
    """

    def __init__(self, chain: Chain) -> None:
        self._descend, self._outward = chain._descend, chain._outward
        self._waiting: deque[Callable[[], object]] = deque()
        self._muted = Attempt(Receiver(self.flush))
        if self._outward.receiver:
            chain._outward = self._muted
            chain._descend = self._copying  # type: ignore[method-assign]

    async def flush(self, discarded: Chunk | None = None) -> None:
        while self._waiting:
            await resolved(self._waiting.popleft()())

    async def _copying(
        self, request: Request, attempt: Attempt, model: ChatModel | None = None
    ) -> Response:
        own, outer = attempt.receiver, self._outward.receiver
        if not (own and outer):
            return await self._descend(request, attempt, model)

        async def deliver(chunk: Chunk) -> None:
            if outer.after_preamble or live_part(chunk):
                self._waiting.append(partial(outer.deliver, chunk))
            await own.deliver(chunk)

        def after_preamble() -> None:
            if outer.after_preamble:
                self._waiting.append(outer.after_preamble)
            if own.after_preamble:
                own.after_preamble()

        self._waiting.append(self._outward.end_preamble)
        attempt.receiver = Receiver(deliver, after_preamble)
        try:
            return await self._descend(request, attempt, model)
        finally:
            self._waiting.append(partial(self._outward.absorb, attempt))
            if own is self._muted.receiver:
                self._muted.absorb(attempt)  # For the layer's `has_streamed`.
