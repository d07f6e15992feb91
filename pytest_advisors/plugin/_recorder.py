"""Keeps the traces of one test's runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

from pytest_advisors.tracing._logs import log

if TYPE_CHECKING:
    from pytest_advisors.checks.audit._report import Audit
    from pytest_advisors.plugin._kit import Kit
    from pytest_advisors.reports._coverage import Coverage
    from pytest_advisors.tracing._trace import Trace

SHOWN = 5


class Recorder:
    """With nobody to read them all, only the traces that a failure report would show are kept."""

    def __init__(self, keep_all: bool, coverage: "Coverage | None") -> None:
        self.traces: list[Trace] = []
        self.keep_all = keep_all or coverage is not None
        self.coverage = coverage
        self.audits: list[Audit] = []
        self.saw_a_run = False
        self._dropped = 0

    def restart(self) -> None:
        self.traces, self.audits, self.saw_a_run, self._dropped = [], [], False, 0
        if self.coverage:
            self.coverage.cells = {}

    def record(self, trace: "Trace") -> None:
        self.saw_a_run = True
        if self.keep_all:
            return log(self.traces, trace)
        self.traces.append(trace)
        if len(self.traces) > SHOWN:
            del self.traces[0]
            self._dropped += 1

    def record_audit(self, audit: "Audit") -> None:
        """Its report shows the runs that matter. Its last few of hundreds would only mislead."""
        self.audits.append(audit)
        self.count_coverage()
        self.traces[:], self._dropped = [], 0

    def latest(self, number: int = SHOWN) -> "tuple[list[Trace], int]":
        """The last few traces, and how many came before them."""
        shown = self.traces[-number:]
        return shown, self._dropped + len(self.traces) - len(shown)

    def count_coverage(self) -> None:
        if self.coverage:
            for trace in self.traces:
                self.coverage.add(trace)

    def _checkpoint(self) -> Callable[[], None]:
        traces, dropped = list(self.traces), self._dropped

        def restore() -> None:
            self.count_coverage()
            self.traces[:], self._dropped = traces, dropped

        return restore


RECORDER = pytest.StashKey[Recorder]()
KIT: "pytest.StashKey[Kit]" = pytest.StashKey()
