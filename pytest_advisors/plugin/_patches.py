"""Tells the recorders on frameworks' classes when a test begins and ends."""

import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pytest

from pytest_advisors.tracing._listeners import in_one_test

__all__ = [
    "pytest_collection_of_layers",
    "pytest_fixture_setup_of_layers",
    "pytest_runtest_protocol_with_recorders",
]
__tracebackhide__ = True

# Until something is traced, it is not loaded, and has no patch to put on or take off.
_PATCHES = "pytest_advisors.integrations._frameworks.patches"


@contextmanager
def _made_for(*, one_test: bool) -> Iterator[None]:
    in_one_test.append(one_test)
    try:
        yield
    finally:
        in_one_test.pop()


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_protocol")
def pytest_runtest_protocol_with_recorders() -> Generator[None, object, object]:
    outer = sys.modules[_PATCHES].begin_test() if _PATCHES in sys.modules else []
    try:
        with _made_for(one_test=True):
            return (yield)
    finally:
        if _PATCHES in sys.modules:
            sys.modules[_PATCHES].keep_only(outer)


@pytest.hookimpl(wrapper=True, specname="pytest_collection")
def pytest_collection_of_layers() -> Generator[None, object, object]:
    with _made_for(one_test=False):  # Even if a test has started this session.
        return (yield)


@pytest.hookimpl(wrapper=True, specname="pytest_fixture_setup")
def pytest_fixture_setup_of_layers(
    fixturedef: pytest.FixtureDef[object],
) -> Generator[None, object, object]:
    with _made_for(one_test=fixturedef.scope == "function"):
        return (yield)
