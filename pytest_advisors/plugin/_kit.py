"""The fakes of one test: what is verified when its body ends, and reset between its examples."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any, TypeVar

import pytest

from pytest_advisors.fakes._clock import FakeClock
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.values._errors import (
    AdvisorSkippedWarning,
    StreamDivergenceWarning,
    did_you_mean,
)
from pytest_advisors.wire._guard import NetworkGuard

__tracebackhide__ = True

Fake = TypeVar("Fake")
_MARKER_ARGUMENTS = ("verify", "allow_hosts")


class Kit(ExitStack):
    def __init__(self, item: pytest.Item) -> None:
        super().__init__()
        self._fakes: list[Any] = []
        self._settings = _marker_settings(item)
        self._default_hosts: list[str] = item.config.getini("advisors_allow_hosts")
        self._verifies = self._settings.get("verify", True)
        if self._verifies:
            for warning in (AdvisorSkippedWarning, StreamDivergenceWarning):
                # A filter that the user wrote for this very warning wins.
                if not any(each[2] is warning for each in warnings.filters):
                    warnings.simplefilter("error", warning)
                    self.callback(_remove_filter, warnings.filters[0])

    def add(self, fake: Fake) -> Fake:
        self._fakes.append(fake)
        return fake

    @cached_property
    def clock(self) -> FakeClock:
        """It runs with the real time until the test asks for `fake_clock`."""
        return self.add(self.enter_context(FakeClock(None)))

    @cached_property
    def guard(self) -> NetworkGuard:
        hosts = self._settings.get("allow_hosts", self._default_hosts)
        listed = " ".join([hosts] if isinstance(hosts, str) else hosts).replace(",", " ").split()
        return self.add(self.enter_context(NetworkGuard(listed)))

    def model(self, label: str) -> FakeChatModel:
        _ = self.clock, self.guard
        model = FakeChatModel()
        model._label = label
        return self.add(model)

    def provider(
        self, kind: Callable[[FakeChatModel], AbstractContextManager[Fake]], model: object
    ) -> Fake:
        if not isinstance(model, FakeChatModel):
            # The project has a fixture of its own by that name.
            pytest.fail(
                f"fake_llm_api and fake_llm_server answer from the fixture fake_model, which here "
                f"gives {type(model).__name__}. Rename that fixture, or return a FakeChatModel.",
                pytrace=False,
            )
        return self.add(self.enter_context(kind(model)))

    def problems(self, failure: BaseException | None = None) -> list[str]:
        found = (
            problem
            for fake in self._fakes
            if hasattr(fake, "_problems") and (self._verifies or isinstance(fake, NetworkGuard))
            for problem in fake._problems(failure)
        )
        return list(dict.fromkeys(found))

    def checkpoints(self) -> list[Callable[[], None]]:
        return [fake._checkpoint() for fake in self._fakes]


def _marker_settings(item: pytest.Item) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for marker in item.iter_markers("advisors"):
        for name in (*marker.args, *marker.kwargs.keys() - set(_MARKER_ARGUMENTS)):
            raise pytest.UsageError(
                f"@pytest.mark.advisors takes verify= and allow_hosts=, not {name!r}."
                f"{did_you_mean(str(name), _MARKER_ARGUMENTS)}"
            )
        settings = {**marker.kwargs, **settings}
    return settings


def _remove_filter(entry: Any) -> None:
    if entry in warnings.filters:
        warnings.filters.remove(entry)  # type: ignore[attr-defined]
