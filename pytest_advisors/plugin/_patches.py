"""Tells the recorders on frameworks' classes when a test begins and ends."""

from collections.abc import Generator

import pytest

from pytest_advisors.integrations._frameworks.patches import for_one_test, made_for

__all__ = [
    "pytest_collection_of_layers",
    "pytest_fixture_setup_of_layers",
    "pytest_runtest_protocol_with_recorders",
]
__tracebackhide__ = True


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_protocol")
def pytest_runtest_protocol_with_recorders() -> Generator[None, object, object]:
    with for_one_test():
        return (yield)


@pytest.hookimpl(wrapper=True, specname="pytest_collection")
def pytest_collection_of_layers() -> Generator[None, object, object]:
    with made_for(one_test=False):  # Even if a test has started this session.
        return (yield)


@pytest.hookimpl(wrapper=True, specname="pytest_fixture_setup")
def pytest_fixture_setup_of_layers(
    fixturedef: pytest.FixtureDef[object],
) -> Generator[None, object, object]:
    with made_for(one_test=fixturedef.scope == "function"):
        return (yield)
