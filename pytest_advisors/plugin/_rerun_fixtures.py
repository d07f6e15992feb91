"""Each rerun gets new fixtures, so that no mutant finds what another left. Slow ones are kept."""

import time
from collections.abc import Generator
from contextlib import ExitStack, suppress
from typing import Any

import pytest

from pytest_advisors.tracing._listeners import observing
from pytest_advisors.tracing._trace import Trace

_SLOW_SECONDS = 0.5


class SessionFixtures:
    """Keeps a session's fixture, such as a database server, if it is slow and runs no chain."""

    def __init__(self, session: pytest.Session) -> None:
        self._session = session
        self._live: dict[Any, pytest.FixtureRequest] = {}
        self._was_slow: set[Any] = set()
        self._kept: set[Any] = set()
        self._ran_a_chain: set[Any] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Any, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if request.node is not self._session:
            return (yield)
        self._live[fixturedef] = request
        self._kept.discard(fixturedef)
        traces: list[Trace] = []
        started = time.perf_counter()
        with observing(traces.append):
            value = yield
        needs = {each for each in self._live if each.argname in fixturedef.argnames}
        if traces or needs & self._ran_a_chain:
            self._ran_a_chain.add(fixturedef)
        elif time.perf_counter() - started > _SLOW_SECONDS:
            # Once is not enough: the first time, it may only be importing.
            (self._kept if fixturedef in self._was_slow else self._was_slow).add(fixturedef)
        return value

    def tear_down(self) -> None:
        """All but those that are kept, and those that they need."""
        needed: set[str] = set()
        for fixture in reversed(self._live):
            if fixture in self._kept or fixture.argname in needed:
                needed |= {fixture.argname, *fixture.argnames}
        with ExitStack() as last_first:
            for fixture in [each for each in self._live if each.argname not in needed]:
                last_first.callback(fixture.finish, self._live.pop(fixture))

    def close(self) -> None:
        # The suite has torn these down once already. That was its result.
        with suppress(Exception, pytest.fail.Exception):
            self._session._setupstate.teardown_exact(None)
