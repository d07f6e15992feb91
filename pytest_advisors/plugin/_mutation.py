"""--advisors-mutate: notes which tests run a chain, then mutates and reports."""

import json
import math
import threading
from collections import defaultdict
from collections.abc import Generator
from typing import Any, NamedTuple

import pytest

from pytest_advisors.checks.mutation._mutant import MUTATIONS
from pytest_advisors.checks.mutation._search import Search
from pytest_advisors.plugin._report_options import Gate, target, write
from pytest_advisors.plugin._reports import SECTIONS
from pytest_advisors.plugin._reruns import Reruns, address_of
from pytest_advisors.reports._mutation import MutationReport
from pytest_advisors.tracing._drawing import count
from pytest_advisors.tracing._listeners import observing, progress_displays
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._errors import did_you_mean

_LETTERS = {"caught": ".", "survived": "S", "untested": "U", "left out": "-"}


class _Test(NamedTuple):
    address: str
    layers: list[str]
    seconds: float


class LayersRun:
    """Names a passing test's layers in its report, which is what an xdist worker sends on."""

    def __init__(self) -> None:
        self._traces: list[Trace] = []
        self._seconds = 0.0
        self._in_fixtures: defaultdict[str, set[str]] = defaultdict(set)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        self._traces, self._seconds = [], 0.0
        with observing(self._traces.append):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        """A shared fixture runs its chain once, for all the tests that use it."""
        earlier = len(self._traces)
        value = yield
        if fixturedef.scope != "function":
            self._in_fixtures[fixturedef.argname] |= _layers_in(self._traces[earlier:])
        return value

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        self._seconds += report.duration
        if report.when == "call" and report.passed:
            shared = (self._in_fixtures[name] for name in getattr(item, "fixturenames", ()))
            if layers := _layers_in(self._traces).union(*shared):
                report.advisors_test = [address_of(item), sorted(layers), self._seconds]
        return report


def _layers_in(traces: list[Trace]) -> set[str]:
    return {name for trace in traces for name in trace.advisors}


class Mutation:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._json = target(config, "--advisors-mutate-json")
        self._gate = Gate(config, "--advisors-mutate-fail-under")
        if threading.current_thread() is not threading.main_thread():
            raise pytest.UsageError(
                "--advisors-mutate stops a mutant that hangs with a signal. "
                "Start pytest on the main thread."
            )
        self._exempt: list[str] = config.getini("advisors_mutate_exempt")
        self._grace = _seconds(config, "advisors_mutate_timeout")
        self._tests: dict[str, _Test] = {}
        self._report = MutationReport(notes=["Nothing was mutated: the run was cut short."])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if test := getattr(report, "advisors_test", None):
            self._tests[report.nodeid] = _Test(*test)

    # Outermost, so that pytest's progress line and pytest-cov's measuring have both ended.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            result = yield
        finally:
            if session.testsfailed:
                note = "Nothing was mutated: the suite is red. Make it pass first."
                self._report = MutationReport(notes=[note])
        if not session.testsfailed:
            none = MutationReport(notes=["Nothing was mutated: no passing test ran an advisor."])
            self._report = self._mutate(session) if self._tests else none
        return result

    def _mutate(self, session: pytest.Session) -> MutationReport:
        addresses = {name: test.address for name, test in self._tests.items()}
        with Reruns(session, addresses, self._grace) as reruns:
            search = Search(reruns.run, self._exempt)
            self._show(f"\nRerunning {count(len(self._tests), 'test')} unchanged ")
            for name, test in sorted(self._tests.items()):
                search.survey(name, test.layers, test.seconds)
                self._show("F" if name in search.flaky else ".")
            mutants = search.mutants()
            self._show(f"\nTrying {count(len(mutants), 'mutant')} ")
            for number, mutant in enumerate(mutants, 1):
                progress_displays[-1](f"{number}/{len(mutants)} {mutant.advisor}:{mutant.mutation}")
                result = search.try_out(mutant)
                progress_displays[-1]("")
                self._show(_LETTERS[result.status if result else "left out"])
            results = search.results()
        notes = self._unknown_exemptions(search.layers)
        notes += [] if results else ["There is no mutant: every layer is an observer, or exempt."]
        return MutationReport(results, search.flaky, notes)

    def _unknown_exemptions(self, layers: set[str]) -> list[str]:
        known = [*layers, *(f"{name}:{mutation}" for name in layers for mutation in MUTATIONS)]
        return [
            f"advisors_mutate_exempt lists {each!r}, which is no layer or mutant of this run."
            + did_you_mean(each, known)
            for each in self._exempt
            if each not in known
        ]

    def _show(self, text: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write(text, flush=True)

    # First, because the page is written in this hook too.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._config.option.collectonly:
            return
        self._config.stash.setdefault(SECTIONS, []).append(self._report.section())
        if self._json:
            write(self._json, json.dumps(self._report.as_json(), indent=2) + "\n")
        self._gate.judge(self._report.percent, session)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._config.option.collectonly:
            return
        terminalreporter.section("advisor mutation")
        for line in self._report.lines():
            terminalreporter.line(line, bold=line.startswith(("SURVIVED", "UNTESTED", "FLAKY")))
        if self._gate.stops(self._report.percent):
            terminalreporter.line(
                f"FAIL: under {self._gate.minimum:g}% of the mutants were caught.", red=True
            )


def _seconds(config: pytest.Config, setting: str) -> float:
    given = config.getini(setting)
    try:
        if 0 < float(given) < math.inf:
            return float(given)
    except ValueError:
        pass
    raise pytest.UsageError(f"{setting} takes a number of seconds above 0; got {given!r}.")
