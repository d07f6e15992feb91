"""What a rerun needs of pytest, syrupy and Hypothesis: to store nothing, and to repeat itself."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

_OPTIONS = {
    "advisors_record": False,
    "update_snapshots": False,
    "update_new_snapshots_only": False,
    "tbstyle": "no",  # Nobody reads these tracebacks, and they take longer than the tests.
}
_SEED_IGNORED = pytest.mark.filterwarnings("ignore:The --hypothesis-seed")


def store_nothing(config: Any, patch: pytest.MonkeyPatch) -> None:
    if snapshots := getattr(config, "_syrupy", None):
        # Reruns compare with what the suite just wrote, in a session that is never reported.
        snapshots.flush_snapshot_write_queue()
        patch.setattr(config, "_syrupy", type(snapshots)(snapshots.pytest_session))
    for name, value in _OPTIONS.items():
        patch.setattr(config.option, name, value, raising=False)


@contextmanager
def repeatable_examples(item: pytest.Item) -> Iterator[None]:
    """Hypothesis tries the same examples each time, and stops at the first that fails."""
    with pytest.MonkeyPatch.context() as patch:
        core = sys.modules.get("hypothesis.core")
        if core and core.global_force_seed is None:
            # This reaches state machines and inner functions too, and turns the database off.
            patch.setattr(core, "global_force_seed", 0)
            patch.setattr(item, "own_markers", [*item.own_markers, _SEED_IGNORED.mark])
        test = getattr(item, "function", None)
        if own := getattr(test, "_hypothesis_internal_use_settings", None):
            # Hypothesis's plugin starts from the second, for a parametrized test.
            for name in ("use_settings", "unwrapped_settings"):
                patch.setattr(test, f"_hypothesis_internal_{name}", _brief(own), raising=False)
        yield


def _brief(own: Any) -> Any:
    from hypothesis import HealthCheck, Phase, settings

    unfair = (HealthCheck.differing_executors, HealthCheck.too_slow)
    return settings(
        own,
        database=None,
        deadline=None,
        phases=[each for each in own.phases if each in (Phase.explicit, Phase.generate)],
        report_multiple_bugs=False,
        suppress_health_check=[*own.suppress_health_check, *unfair],
    )
