"""What the layers did in one test, and so which mutants could make a difference to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from pytest_advisors.checks.mutation._mutant import Mutant, Mutation
from pytest_advisors.engine._run import Layer
from pytest_advisors.tracing._changes import same
from pytest_advisors.tracing._span import Span, inner_runs, walk
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._requests import Response


class Survey:
    def __init__(self) -> None:
        self.chains: set[tuple[str, ...]] = set()
        self.observers: set[str] = set()
        self.exposed: set[tuple[str, Mutation]] = set()
        """The layers that ran, each with the mutations that would undo something that it did."""

    def note_layers(self, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        """A transform that changes nothing. It sees side calls' chains too, which have no trace."""
        self.chains.add(tuple([layer.name for layer in layers]))
        self.observers.update(layer.name for layer in layers if layer.advisor.role == "observer")
        return layers

    def note_traces(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            self.chains.add(trace.advisors)
            for span in walk(trace.root):
                if span.kind == "advisor" and not span.skipped:
                    self.exposed.update((span.name, each) for each in _undoable(span))
            if trace.mode.endswith("stream"):
                ran = (span for span in walk(trace.root, side_calls=False) if not span.skipped)
                own = (span.name for span in ran if span.kind == "advisor" and not span.hook)
                self.exposed.update((name, "skip-on-streams") for name in own)

    def neighbours(self) -> set[tuple[str, str]]:
        """Each (outer, inner) pair, except in chains that the test puts in several orders."""
        orders = defaultdict(list)
        for chain in self.chains:
            orders[frozenset(chain)].append(chain)
        return {
            pair for first, *others in orders.values() if not others for pair in pairwise(first)
        }

    def reaches(self, mutant: Mutant) -> bool:
        if mutant.mutation != "swap":
            return (mutant.advisor, mutant.mutation) in self.exposed
        return (mutant.advisor, "drop") in self.exposed and any(
            outer == mutant.advisor and inner in mutant.partners
            for chain in self.chains
            for outer, inner in pairwise(chain)
        )


def _undoable(span: Span) -> Iterator[Mutation]:
    yield "drop"
    if span.hook:  # A framework's layer, whose requests and responses are not ours to change.
        return
    request, response, inner = span.input, span.output, inner_runs(span)
    replies = [each.output for each in inner if each.output]
    if not all(same(each.input.prompt, request.prompt) for each in inner):
        yield "ignore-request"
    if response and replies and not any(_goes_on(each, span) for each in replies):
        yield "ignore-response"
    if not all(same(each.input.context, request.context) for each in inner) or (
        response and not same(response.context, (replies[-1] if replies else request).context)
    ):
        yield "ignore-context"


def _goes_on(reply: Response, span: Span) -> bool:
    """After several calls the usage is the engine's total, whatever the layer says."""
    calls = [each for each in span.children if each.kind in ("advisor", "model", "ask")]
    fields = ("message", "finish_reason", "output", *(() if calls[1:] else ("usage",)))
    return all(same(getattr(reply, name), getattr(span.output, name)) for name in fields)
