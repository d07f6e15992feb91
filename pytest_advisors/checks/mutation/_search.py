"""Tries each mutant on the tests that it could affect, until one of them fails."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from pytest_advisors.checks.mutation._change import Change, change
from pytest_advisors.checks.mutation._facts import Observation, note_direct_call, observation
from pytest_advisors.checks.mutation._mutant import MUTATIONS, Mutant
from pytest_advisors.checks.mutation._survey import Survey
from pytest_advisors.engine._run import Transform, transforming
from pytest_advisors.fakes._model import watching
from pytest_advisors.tracing._listeners import observing
from pytest_advisors.tracing._trace import Trace

Status = Literal["caught", "survived", "untested"]
_MORE_RUNS = 5


class Outcome(NamedTuple):
    """How one run of one test went."""

    failure: str | None
    seconds: float
    timed_out: bool = False


Rerun: TypeAlias = Callable[[str, float], Outcome]
"""Runs the test of that id, which usually takes that many seconds."""


class Result(NamedTuple):
    mutant: Mutant
    status: Status
    test: str | None = None
    """The test that caught it, or that could have."""
    change: Change | None = None
    timed_out: bool = False


class _Baseline(NamedTuple):
    seconds: float
    survey: Survey
    observations: list[Observation]


class Search:
    """Give it each test with `survey`, then `try_out` each of its `mutants`.

    Args:
        rerun: Runs a test again.
        exempt: Names of layers that need not change anything, and "Name:mutation" for each mutant
            that is not to be made.
    """

    def __init__(self, rerun: Rerun, exempt: Collection[str]) -> None:
        self.layers: set[str] = set()
        self.flaky: dict[str, str] = {}
        """The tests that failed when rerun unchanged, with their errors."""
        self._rerun = rerun
        self._exempt = exempt
        self._observers: set[str] = set()
        self._baselines: dict[str, _Baseline] = {}
        self._results: list[Result] = []

    def survey(self, test: str, layers: Iterable[str], seconds: float) -> None:
        """Reruns unchanged a test that had those `layers` in its chains, and took that long."""
        survey = Survey()
        outcome, traces = self._run(test, seconds, survey.note_layers)
        survey.note_traces(traces)
        self.layers.update(layers, *survey.chains)
        self._observers |= survey.observers
        if outcome.failure is None:
            self._baselines[test] = _Baseline(outcome.seconds, survey, _observed(traces))
        else:
            self.flaky[test] = outcome.failure

    def mutants(self) -> list[Mutant]:
        """A drop of every layer, and each other mutant that could affect some test."""
        surveys = [each.survey for each in self._baselines.values()]
        partners = defaultdict(set)
        for outer, inner in {pair for survey in surveys for pair in survey.neighbours()}:
            partners[outer].add(inner)
        every = (
            Mutant(name, mutation, sorted(partners[name]) if mutation == "swap" else ())
            for name in sorted(self.layers)
            for mutation in MUTATIONS
            if f"{name}:{mutation}" not in self._exempt
        )
        return [each for each in every if each.mutation == "drop" or self._tests_for(each)]

    def try_out(self, mutant: Mutant) -> Result | None:
        """None if the mutant is left out, because it changes nothing."""
        if result := self._result_of(mutant):
            self._results.append(result)
        return result

    def results(self) -> list[Result]:
        """Those so far. A mutant is tried again if its test has since proved flaky."""
        while any(each.test in self.flaky for each in self._results):
            again = (
                self._result_of(e.mutant) if e.test in self.flaky else e for e in self._results
            )
            self._results = [each for each in again if each]
        return self._results

    def _result_of(self, mutant: Mutant) -> Result | None:
        survivor = None
        for test in self._tests_for(mutant):
            seconds, _, before = self._baselines[test]
            outcome, traces = self._run(test, seconds, mutant.transform)
            if outcome.failure is not None:
                if self._unchanged(test) is not None:
                    return Result(mutant, "caught", test, timed_out=outcome.timed_out)
            elif not survivor and (found := self._confirmed(test, before, _observed(traces))):
                survivor = Result(mutant, "survived", test, found)
        is_exempt = mutant.advisor in self._observers or mutant.advisor in self._exempt
        if not survivor and mutant.mutation == "drop" and not is_exempt:
            return Result(mutant, "untested")
        return survivor

    def _confirmed(
        self, test: str, before: Sequence[Observation], mutated: Sequence[Observation]
    ) -> Change | None:
        """Two runs of a text that varies may agree in a word by chance, so that takes more."""
        after = self._unchanged(test) if change(before, mutated, before) else None
        found = None if after is None else change(before, mutated, _observed(after))
        for _ in range(_MORE_RUNS if found and found.may_be_chance else 0):
            if (after := self._unchanged(test)) is None:
                break
            if not change(before, mutated, _observed(after)):
                return None
        return found

    def _tests_for(self, mutant: Mutant) -> list[str]:
        """The quick ones first. Times are rounded, so that the order is the same in most runs."""
        costs = {
            test: (seconds // 1, len(observations), test)
            for test, (seconds, survey, observations) in self._baselines.items()
            if test not in self.flaky and survey.reaches(mutant)
        }
        return sorted(costs, key=costs.__getitem__)

    def _unchanged(self, test: str) -> list[Trace] | None:
        """Shows that the mutant was the cause, and not chance or what earlier runs left behind."""
        outcome, traces = self._run(test, self._baselines[test].seconds, lambda layers: layers)
        if outcome.failure is None:
            return traces
        self.flaky[test] = outcome.failure
        return None

    def _run(self, test: str, seconds: float, transform: Transform) -> tuple[Outcome, list[Trace]]:
        traces: list[Trace] = []
        with observing(traces.append), watching(note_direct_call), transforming(transform):
            return self._rerun(test, seconds), traces


def _observed(traces: list[Trace]) -> list[Observation]:
    return [observation(trace) for trace in traces]
