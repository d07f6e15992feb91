"""Makes each example of a Hypothesis test start afresh and be verified."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.errors import FailedHealthCheck, UnsatisfiedAssumption

from pytest_advisors.plugin._recorder import KIT, RECORDER

__tracebackhide__ = True

_FIXTURE_CHECK = HealthCheck.function_scoped_fixture


@contextmanager
def fresh_examples(item: pytest.Function) -> Iterator[None]:
    restore_traces, fetch = item.stash[RECORDER]._checkpoint(), item._request.getfixturevalue

    def checkpoint_new_fakes() -> None:
        if KIT in item.stash:
            item.stash[KIT].checkpoint_new_fakes()

    def fetch_late(name: str) -> Any:
        """pytest sets a fixture up once, so later examples start from the state that it left."""
        value = fetch(name)
        checkpoint_new_fakes()
        return value

    @contextmanager
    def example() -> Iterator[None]:
        restore_traces()
        if KIT in item.stash:
            item.stash[KIT].restore()
        try:
            yield
        except UnsatisfiedAssumption as discarded:  # A violation may be why it is discarded.
            verify(discarded)
            raise
        verify(None)
        if KIT in item.stash:
            item.stash[KIT].keep_slips()

    def verify(failure: BaseException | None) -> None:
        if KIT in item.stash and (problems := item.stash[KIT].problems(failure)):
            raise AssertionError("\n\n".join(problems)) from None

    checkpoint_new_fakes()
    test = getattr(item.obj, "__func__", item.obj)
    inner, own_settings = test.hypothesis.inner_test, test._hypothesis_internal_use_settings

    async def async_example(*args: Any, **kwargs: Any) -> Any:
        with example():
            return await inner(*args, **kwargs)

    if KIT in item.stash and _FIXTURE_CHECK not in own_settings.suppress_health_check:
        _refuse_fixtures_not_reset(item)
        suppressed = [*own_settings.suppress_health_check, _FIXTURE_CHECK]
        test._hypothesis_internal_use_settings = settings(
            own_settings, suppress_health_check=suppressed
        )
    is_async = inspect.iscoroutinefunction(inner)
    test.hypothesis.inner_test = (
        functools.wraps(inner)(async_example) if is_async else example()(inner)
    )
    try:
        with patch.object(item._request, "getfixturevalue", fetch_late):
            yield
    finally:
        test.hypothesis.inner_test, test._hypothesis_internal_use_settings = inner, own_settings


def _refuse_fixtures_not_reset(item: pytest.Function) -> None:
    """Hypothesis's own check, less our fixtures and those that are built on them."""
    definitions = item._fixtureinfo.name2fixturedefs

    def builds_on_ours(name: str, seen: frozenset[str] = frozenset()) -> bool:
        needs = {each for known in definitions.get(name, ()) for each in known.argnames} - seen
        return "_advisors_kit" in needs or any(builds_on_ours(n, seen | needs) for n in needs)

    parametrized = getattr(getattr(item, "callspec", None), "params", {})
    for name in item._fixtureinfo.argnames:
        per_test = name in definitions and definitions[name][-1].scope == "function"
        if per_test and name not in parametrized and not builds_on_ours(name):
            raise FailedHealthCheck(
                f"The fakes are reset between examples, but the function-scoped fixture "
                f"{name!r} is not. Make it inside the test or, if that does no harm, use "
                "@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])."
            )
