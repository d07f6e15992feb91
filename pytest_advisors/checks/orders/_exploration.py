"""Runs a scenario in many orders, and works out which order matters."""

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from random import Random
from textwrap import indent
from typing import Any, TypeAlias

from pytest_advisors.checks._dropped_result import warn_if_dropped
from pytest_advisors.checks._own_function import (
    ignores_its_argument,
    is_accident,
    says_no,
    worked_out,
)
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.checks.orders._precedence import (
    Order,
    Precedence,
    inversions,
    kept_by_all,
    one_move_from,
)
from pytest_advisors.checks.orders._space import Layer, OrderSpace
from pytest_advisors.engine._run import is_transforming
from pytest_advisors.fakes._model import FakeChatModel, watching
from pytest_advisors.tracing._drawing import count
from pytest_advisors.tracing._evidence import collecting_evidence, swallowed, was_caught_by_name
from pytest_advisors.tracing._listeners import Progress, observing
from pytest_advisors.tracing._logs import Rounds
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._errors import AdvisorsError
from pytest_advisors.values._transcript import brief, clip
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True

Names: TypeAlias = tuple[str, ...]

MAX_EXPLORED = 30
_ALL_UP_TO = 7
_FEW_ORDERS = 200
_TRIES_FOR_A_PASS = 2000


@dataclass(frozen=True, repr=False)
class Exploration:
    """What `explore_orders` found. It prints as advice, and is true if every order passed.

    Attributes:
        tried: The orders that ran, each as names, outermost first.
        passing: Those that passed.
        failing: Those that failed.
        exhaustive: Whether every allowed order was tried.
        constraints: The (outer, inner) pairs that passing orders keep.
        explained: Whether every failing order breaks one of them.
        nearest_failure: The failing order nearest the listed one.
        nearest_error: What it raised.
    """

    tried: list[Names]
    passing: list[Names]
    failing: list[Names]
    exhaustive: bool
    """Whether every allowed order was tried."""
    constraints: set[tuple[str, str]]
    """The fewest (outer, inner) pairs that all passing orders keep, beyond `before`."""
    explained: bool
    """Whether every failing order breaks a constraint."""
    nearest_failure: Names | None
    nearest_error: BaseException | None
    """The failing order nearest the listed one, and what it raised."""

    def __bool__(self) -> bool:
        return not self.failing

    def __repr__(self) -> str:
        scope = "every allowed order" if self.exhaustive else "a sample, not every order"
        lines = [f"{len(self.passing)} of {count(len(self.tried), 'order')} passed ({scope})."]
        pairs = [f"{outer} outside {inner}" for outer, inner in sorted(self.constraints)]
        if self.exhaustive or self.explained:
            lines += [f"Keep {pair}." for pair in pairs]
        elif pairs:
            lines.append(
                f"Those that passed had, perhaps by chance: {clip(', '.join(pairs), 300)}."
            )
        if not self.explained:
            lines.append(
                "No set of pairs explains the failures: some orders fail and break no such rule. "
                "The fault may need three advisors, or the scenario may be flaky or share state."
            )
        if self.nearest_failure is not None:
            lines.append(_failure_text(self.nearest_failure, self.nearest_error))
        return "\n".join(lines)


def explore_orders(
    build: Callable[[], Iterable[Layer]],
    scenario: Callable[[list[Layer]], object],
    before: Iterable[Sequence[str]] = (),
) -> Exploration:
    """Runs `scenario` on fresh advisors in every order that keeps the `before` pairs.

    Above 7 advisors it covers every ordering of every three, then narrows down.

    Args:
        build: Returns a list of new advisors, or of a framework's layers.
        scenario: Takes them in one order. It fails by raising, or by returning a false value
            other than None, or a collection that holds False.
        before: The (outer, inner) pairs of names that every order keeps.
    """
    if inspect.isgeneratorfunction(scenario) or inspect.isasyncgenfunction(scenario):
        raise TypeError("The scenario has a `yield`, so calling it would run nothing. Take it out.")
    space = OrderSpace(build, before)
    size = len(space.names)
    if size > MAX_EXPLORED:
        raise ValueError(f"explore_orders takes up to {MAX_EXPLORED} advisors; got {size}.")
    exhaustive = size <= _ALL_UP_TO or not any(islice(space.before.orders(), _FEW_ORDERS, None))
    with OwnLoop() as loop:
        trials = _Trials(space, scenario, loop)
        with trials.progress, trials.rounds:
            if exhaustive:
                trials.run_all(space.before.orders())
            else:
                _sample_and_narrow(trials, space.before)
    # A mutant that leaves too few layers to order is not thereby caught.
    if not (trials.nearest or is_transforming()):
        trials.require_substance()
    for weakness in trials.weaknesses[:1]:
        warn_the_checks_caller(weakness)
    if not (result := _conclusion(trials, space, exhaustive)):
        warn_if_dropped("explore_orders", result, "assert explore_orders(...)")
    return result


class _Trials:
    def __init__(self, space: OrderSpace, scenario: Callable[[Any], Any], loop: OwnLoop) -> None:
        self.passed: dict[Order, bool] = {}
        self.nearest: tuple[int, Order, BaseException] | None = None
        self._space, self._scenario, self._loop = space, scenario, loop
        self.progress, self.rounds = Progress(), Rounds()
        self.weaknesses: list[str] = []
        self._fakes: dict[FakeChatModel, None] = {}
        """Those that the order being tried has used."""
        self._failed = 0
        self._anything_ran = self._any_run_worked = False
        self._crash: BaseException | None = None
        self._results: dict[bool, object] = {}
        """What passing scenarios returned, by whether that was None."""
        self._chains: set[frozenset[tuple[str, ...]]] = set()

    def run_all(self, orders: Iterable[Order]) -> None:
        for order in orders:
            self.passes(order)

    def passes(self, order: Order) -> bool:
        as_run = self._space.as_run(order)
        if as_run not in self.passed:
            with self.rounds.round():
                error = self._error_of(self._space.fresh(order))
            self.passed[as_run] = error is None
            if error is not None and (not self.nearest or inversions(as_run) < self.nearest[0]):
                self.nearest = inversions(as_run), as_run, error
            self._failed += error is not None
            self.progress.show(f"explore_orders: {len(self.passed)} tried, {self._failed} failed")
        return self.passed[as_run]

    def require_substance(self) -> None:
        """Every order passes a scenario that cannot fail, or that ignores its advisors."""
        if len(self._results) > 1:
            raise AssertionError(
                f"The scenario returned {brief(self._results[False])} in some orders and None in "
                "others, and both count as a pass. Use `assert` in the scenario."
            )
        if not self._anything_ran:
            fix = "Run an agent on traced(layers)" if self._space.bridge else "Send them a request"
            raise AssertionError(
                f"No advisor ran in any order, so nothing was checked. {fix} in the scenario, "
                "and read a stream to its end."
            )
        if self._crash and not self._any_run_worked:
            raise AssertionError(
                "No request reached a model, so nothing was checked. Each one raised an error, "
                f"which the scenario caught: {brief(self._crash, 200)}"
            ) from self._crash
        # A framework's layers need not be traced, and some have no hook that a trace would show.
        is_same = (
            ignores_its_argument(self._scenario) if self._space.bridge else len(self._chains) == 1
        )
        if is_same and len(self.passed) > 1:
            raise AssertionError(
                "The same chain ran for every order, so nothing was checked. Build the scenario's "
                "client from the advisors that it is given, in that order."
            )

    def _error_of(self, layers: list[Any]) -> BaseException | None:
        traces: list[Trace] = []
        self._fakes.clear()
        with collecting_evidence() as evidence, observing(traces.append), watching(self._saw_call):
            error = self._raised_by(layers)
        self._anything_ran |= any(trace.order for trace in traces)
        for trace in traces if not self._any_run_worked else ():
            self._note_crash(trace)
        self._chains.add(frozenset(trace.advisors for trace in traces))
        error = error or next(iter(swallowed(evidence)), None)
        if not (error or self.weaknesses):
            self.weaknesses = [each for fake in list(self._fakes) for each in fake._slips()]
        return error

    def _note_crash(self, trace: Trace) -> None:
        """A guard's refusal is none, and nor is an error that the scenario expects."""
        error = trace.root.error
        is_crash = is_accident(error) or isinstance(error, AdvisorsError)
        reached_a_model = any(span.kind == "model" for span in trace.spans)
        if error and is_crash and not (reached_a_model or was_caught_by_name(error)):
            self._crash = error
        else:
            self._any_run_worked = True

    def _saw_call(self, model: FakeChatModel, prompt: object) -> None:
        """A framework's layers need not be traced, and then only its model shows that they ran."""
        self._fakes[model] = None
        self._anything_ran |= bool(self._space.bridge and prompt)

    def _raised_by(self, layers: list[Any]) -> BaseException | None:
        try:
            result = self._scenario(layers)
            while inspect.iscoroutine(result):
                result = self._loop.run(result)
            result = worked_out(result)
        except BaseException as error:
            pytest = sys.modules.get("pytest")
            if isinstance(error, Exception) or (pytest and type(error) is pytest.fail.Exception):
                return error
            raise
        if says_no(result):
            return AssertionError(f"The scenario returned {brief(result)}.")
        self._results[result is None] = result
        return None


def _sample_and_narrow(trials: _Trials, before: Precedence) -> None:
    random = Random(0)
    sample = [before.order(), *before.covering_orders(random)]
    trials.run_all(sample)
    nearby = filter(before.allows, one_move_from(sample[0]))
    guesses = (before.order(random.choice) for _ in range(_TRIES_FOR_A_PASS))
    start = next(filter(trials.passes, chain(sample, nearby, guesses)), None)
    if start and trials.nearest:
        # Most of the first sample broke some pair. A second, which keeps them, tests the rest.
        trials.run_all(_narrowed(trials, start, before).covering_orders(random))


def _narrowed(trials: _Trials, start: Order, before: Precedence) -> Precedence:
    """Flips each pair of a passing order, nearest first, so that a failure is that pair's alone."""
    needed = before.copy()
    for distance in range(1, len(start)):
        for first in range(len(start) - distance):
            end = first + distance + 1
            outer, inner = start[first], start[end - 1]
            if needed.holds(outer, inner):
                continue
            # What must follow the outer one moves back with it.
            moved = sorted(start[first:end], key=lambda n: n == outer or needed.holds(outer, n))
            if not trials.passes((*start[:first], *moved, *start[end:])):
                needed.add(outer, inner)
    return needed


def _conclusion(trials: _Trials, space: OrderSpace, exhaustive: bool) -> Exploration:
    passing = [order for order, passed in trials.passed.items() if passed]
    failing = [order for order, passed in trials.passed.items() if not passed]
    _, nearest, error = trials.nearest or (0, None, None)
    if not passing:
        cause = "That is a sample. If you know an order that passes, list the advisors in it"
        if exhaustive:
            cause = "The scenario, or an advisor, is at fault whatever the order"
            cause += ", or the framework fixes the order at fault" if space.bridge else ""
        raise AssertionError(
            f"No order passes, of the {len(failing)} tried. {cause}.\n"
            f"{_failure_text(space.named(nearest or ()), error)}"
        ) from error
    kept = kept_by_all(len(space.names), passing)
    never_varied = kept_by_all(len(space.names), trials.passed)
    pairs = {pair for pair in kept.reduction() if not never_varied.holds(*pair)}
    return Exploration(
        tried=list(map(space.named, trials.passed)),
        passing=list(map(space.named, passing)),
        failing=list(map(space.named, failing)),
        exhaustive=exhaustive,
        constraints={(space.names[outer], space.names[inner]) for outer, inner in pairs},
        explained=all(any(o.index(a) > o.index(b) for a, b in pairs) for o in failing),
        nearest_failure=None if nearest is None else space.named(nearest),
        nearest_error=error,
    )


def _failure_text(names: Names, error: BaseException | None) -> str:
    message = clip(f"{type(error).__name__}: {error}", 1500)
    return (
        f"The failing order nearest the listed one:\n  {' > '.join(names)}\n"
        f"It raised:\n{indent(message, '  ')}"
    )
