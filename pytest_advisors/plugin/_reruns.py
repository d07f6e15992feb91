"""Runs tests again in this process, and leaves no mark on the suite's results."""

import gc
import sys
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

import pytest
from _pytest.runner import runtestprotocol

from pytest_advisors.checks.mutation._search import Outcome
from pytest_advisors.plugin._rerun_fixtures import SessionFixtures
from pytest_advisors.plugin._rerun_settings import repeatable_examples, store_nothing
from pytest_advisors.plugin._time_limit import TimeLimit
from pytest_advisors.values._transcript import clip

# Through these, other plugins count, print and remember what happens. Here only we hear them.
_REPORTING_HOOKS = {
    "pytest_collection_finish",
    "pytest_collectreport",
    "pytest_deselected",
    "pytest_exception_interact",
    "pytest_runtest_logreport",
    "pytest_warning_recorded",
}
_TIMES_SLOWER = 10


def address_of(item: pytest.Item) -> str:
    """The same in every process. An id is not: xdist may add a group's name to it."""
    return "::".join([str(item.path), *(node.name for node in item.listchain()[1:])])


class Reruns(ExitStack):
    """A plugin for as long as its `with` block lasts.

    Args:
        session: One whose tests have run.
        addresses: The tests to rerun, by id.
        grace: The seconds that a test may take, beyond ten times its usual time.
    """

    def __init__(self, session: pytest.Session, addresses: Mapping[str, str], grace: float) -> None:
        super().__init__()
        self._session, self._addresses, self._grace = session, addresses, grace
        self._items: dict[str, pytest.Item] = {}
        self._fixtures = SessionFixtures(session)
        self._failures: list[str] = []
        self._limit = TimeLimit(grace)

    def __enter__(self) -> Self:
        patch = self.enter_context(pytest.MonkeyPatch.context())
        session, plugins = self._session, self._session.config.pluginmanager
        self._report_to_nobody_else(patch)
        store_nothing(session.config, patch)
        # An xdist controller has collected nothing so far.
        patch.setattr(session, "testscollected", session.testscollected)
        items = session.items or session.perform_collect()
        self._items = {address_of(item): item for item in items}
        # Broken chains leave wreckage, which must not be blamed on a later test or the session.
        patch.setattr(sys, "unraisablehook", lambda unraisable: None)
        patch.setattr(threading, "excepthook", lambda error: None)
        self.callback(gc.collect)
        self.callback(self._fixtures.close)
        for plugin in (self._fixtures, self):
            plugins.register(plugin)
            self.callback(plugins.unregister, plugin)
        return self

    def _report_to_nobody_else(self, patch: pytest.MonkeyPatch) -> None:
        plugins = self._session.config.pluginmanager
        call = plugins._inner_hookexec

        def selective(name: str, listeners: Sequence[Any], *rest: Any) -> Any:
            if name in _REPORTING_HOOKS:
                listeners = [each for each in listeners if each.plugin is self]
            return call(name, listeners, *rest)

        patch.setattr(plugins, "_inner_hookexec", selective)

    def run(self, test: str, usual_seconds: float) -> Outcome:
        if not (item := self._items.get(self._addresses[test])):
            return Outcome("it was not found when the tests were collected again", 0.0)
        self._failures = []
        self._limit = TimeLimit(self._grace + _TIMES_SLOWER * usual_seconds)
        if isinstance(item, pytest.Function) and item.cls:
            # A method gets a new instance of its class, as it did the first time.
            with suppress(AttributeError):
                del item._instance
            item._obj = None
        started = time.perf_counter()
        with repeatable_examples(item):
            # With the session as the next item, its own fixtures are left to us.
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=self._session)
        failures = ["it ran out of time"] if self._limit.expired else self._failures
        return Outcome(
            next(iter(failures), None), time.perf_counter() - started, self._limit.expired
        )

    # In place of any plugin's that would retry a failure.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item) -> bool:
        runtestprotocol(item, nextitem=nextitem)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else report.longreprtext
            self._failures.append(clip(message.strip().partition("\n")[0], 200))

    # Innermost, so that time runs out in the test's code, and not in another plugin's.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, object, object]:
        with self._limit.running():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        with self._limit.running():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, object]:
        with self._limit.running():
            try:
                return (yield)
            finally:
                self._fixtures.tear_down()
