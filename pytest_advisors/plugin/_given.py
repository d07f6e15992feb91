"""Makes each example of a Hypothesis test start afresh and be verified."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.errors import FailedHealthCheck

from pytest_advisors.plugin._recorder import KIT, RECORDER

__tracebackhide__ = True

_FIXTURE_CHECK = HealthCheck.function_scoped_fixture


@contextmanager
def fresh_examples(item: pytest.Function) -> Iterator[None]:
    kit = item.stash.get(KIT, None)
    restores = [item.stash[RECORDER]._checkpoint(), *(kit.checkpoints() if kit else ())]

    @contextmanager
    def example() -> Iterator[None]:
        for restore in restores:
            restore()
        yield
        if kit and (problems := kit.problems()):
            raise AssertionError("\n\n".join(problems))

    test = getattr(item.obj, "__func__", item.obj)
    inner, own_settings = test.hypothesis.inner_test, test._hypothesis_internal_use_settings

    async def async_example(*args: Any, **kwargs: Any) -> Any:
        with example():
            return await inner(*args, **kwargs)

    if kit and _FIXTURE_CHECK not in own_settings.suppress_health_check:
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
