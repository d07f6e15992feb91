"""--advisors-cov and --advisors-html. Results travel in test reports, so xdist changes nothing."""

import json
from collections.abc import Generator
from typing import Any

import pytest

from pytest_advisors.plugin._recorder import RECORDER
from pytest_advisors.plugin._report_options import Gate, target, write
from pytest_advisors.reports._coverage import Coverage
from pytest_advisors.reports._page import Entry, Section, audit_html, page, traces_html
from pytest_advisors.values._encodable import encodable

_TRACES_ON_PAGE = 20
SECTIONS = pytest.StashKey[list[Section]]()
"""In the config's stash: what other reports add to the page before the session finishes."""


class Reports:
    def __init__(self, config: pytest.Config) -> None:
        self._is_worker = hasattr(config, "workerinput")
        self._json = target(config, "--advisors-cov-json")
        self._html = target(config, "--advisors-html")
        self._gate = Gate(config, "--advisors-cov-fail-under")
        is_gated = self._gate.minimum is not None
        self._show_table = config.option.advisors_cov or self._json or is_gated
        self._coverage = Coverage()
        self._entries: list[Entry] = []
        self._audits = ""
        self._verdicts: dict[str, tuple[str, str]] = {}

    def new_coverage(self) -> Coverage:
        return Coverage()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        recorder = item.stash.get(RECORDER, None)
        if report.when == "teardown" and recorder and recorder.coverage:
            recorder.count_coverage()
            report.advisors_coverage = recorder.coverage.cells
            if self._html and recorder.traces:
                report.advisors_html = encodable(traces_html(*recorder.latest(_TRACES_ON_PAGE)))
            if self._html and recorder.audits:
                blocks = (audit_html(item.nodeid, audit) for audit in recorder.audits)
                report.advisors_audits = encodable("".join(blocks))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._is_worker:
            return
        if report.when == "setup":
            self._verdicts.pop(report.nodeid, None)  # That of an earlier try.
        if not report.passed:
            crash = getattr(report.longrepr, "reprcrash", None)
            error = crash.message if crash else report.longreprtext
            self._verdicts.setdefault(
                report.nodeid, (report.outcome, error if report.failed else "")
            )
        if report.when == "teardown":
            verdict = self._verdicts.pop(report.nodeid, ("passed", ""))
            if verdict[0] == "rerun":
                return
            self._coverage.merge(getattr(report, "advisors_coverage", {}))
            self._audits += getattr(report, "advisors_audits", "")
            if traces := getattr(report, "advisors_html", None):
                self._entries.append(Entry(report.nodeid, *verdict, traces))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_worker or session.config.option.collectonly:
            return
        if self._json:
            write(self._json, json.dumps(self._coverage.as_json(), indent=2) + "\n")
        if self._html:
            audits = [Section("Audit", self._audits)] if self._audits else []
            sections = audits + session.config.stash.get(SECTIONS, [])
            write(self._html, page(self._entries, self._coverage, sections))
        self._gate.judge(self._coverage.percent, session)

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if self._is_worker or config.option.collectonly:
            return
        if self._show_table:
            terminalreporter.section("advisor coverage")
            for line in (*self._coverage.table(), self._coverage.summary()):
                terminalreporter.line(line)
        if self._gate.stops(self._coverage.percent):
            terminalreporter.line(
                f"FAIL: advisor coverage is under {self._gate.minimum:g}%. "
                "The each_mode fixture runs a test in all four modes. A layer that is SKIPPED "
                "needs a hook for that mode, or a request that meets its condition.",
                red=True,
            )
        if self._html:
            terminalreporter.line(f"Advisor report: {self._html}")
