"""The ways to break a layer, each as a transform of a run's layers."""

from collections.abc import Callable, Collection
from typing import Literal, NamedTuple, get_args

from pytest_advisors.engine._attempt import Attempt, Receiver
from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._run import Advise, Layer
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
        _stream_past(chain)
        response = await advise(request, chain)
        if not inner or any(each.message == response.message for each in inner):
            return response
        return inner[-1]._with(context=response.context, usage=response.usage)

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

    async def intercepted(request: Request, attempt: Attempt) -> Response:
        responses.append(response := await descend(change(request), attempt))
        return response

    vars(chain)["_descend"] = intercepted
    return responses


def _stream_past(chain: Chain) -> None:
    """Sends outwards the chunks that the layer gets, as they come, and not those that it emits."""
    descend, outward = chain._descend, chain._outward
    if not (outer := outward.receiver):
        return

    async def discard(chunk: Chunk) -> None:
        pass

    async def teed(request: Request, attempt: Attempt) -> Response:
        if not (own := attempt.receiver):
            return await descend(request, attempt)

        async def deliver(chunk: Chunk) -> None:
            await own.deliver(chunk)
            if outer.after_preamble or live_part(chunk):
                await outer.deliver(chunk)

        def after_preamble() -> None:
            for receiver in (own, outer):
                if receiver.after_preamble:
                    receiver.after_preamble()

        await outward.end_preamble()
        attempt.receiver = Receiver(deliver, after_preamble)
        try:
            return await descend(request, attempt)
        finally:
            outward.absorb(attempt)

    chain._outward = Attempt(Receiver(discard))
    vars(chain)["_descend"] = teed
