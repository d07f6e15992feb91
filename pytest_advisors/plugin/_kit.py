"""The fakes of one test: what is verified after its body and teardown, and reset for examples."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any, TypeVar

import pytest

from pytest_advisors.fakes._clock import FakeClock
from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._own_code import caught_text
from pytest_advisors.plugin._stray_attributes import stray_attributes
from pytest_advisors.tracing._evidence import collecting_evidence, swallowed
from pytest_advisors.tracing._listeners import own_model_listeners, registered
from pytest_advisors.values._encodable import encodable
from pytest_advisors.values._errors import (
    AdvisorSkippedWarning,
    InvalidPrompt,
    ScriptExhausted,
    StreamDivergenceWarning,
    did_you_mean,
)
from pytest_advisors.values._transcript import brief
from pytest_advisors.values._weak_tests import warn_of_weak_test
from pytest_advisors.wire._guard import NetworkGuard

__tracebackhide__ = True

Fake = TypeVar("Fake")
_MOST_SHOWN = 5
_MARKER_ARGUMENTS = ("verify", "allow_hosts")


class Kit(ExitStack):
    def __init__(self, item: pytest.Item) -> None:
        super().__init__()
        self._fakes: list[Any] = []
        self._attributes: list[set[str]] = []
        """Those that each fake had when it was made."""
        self._restores: list[Callable[[], None]] = []
        self._reported: list[str] = []
        self._slips: dict[str, None] = {}
        """Those of the first example that had any, which a reset would lose."""
        self._failed = False
        self._evidence = self.add(_Evidence(self.enter_context(collecting_evidence())))
        self._own_model_checks: list[str] = []
        self.enter_context(registered(own_model_listeners, self._own_model_checks.append))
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
        self._attributes.append({*vars(fake), *dir(type(fake))})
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
        _ = self.clock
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

    def was_asked(self) -> bool:
        return any(isinstance(fake, FakeChatModel) and fake.prompts for fake in self._fakes)

    def problems(self, failure: BaseException | None = None) -> list[str]:
        """What verification finds. After a `failure`, only what that may hide."""
        found = [
            problem
            for fake in self._fakes
            if hasattr(fake, "_problems") and (self._verifies or isinstance(fake, NetworkGuard))
            for problem in fake._problems(failure)
        ]
        if self._verifies:
            # First, as it may be why replies are left over.
            found = self._evidence.beyond(found, failure) + found
        return list(dict.fromkeys(map(encodable, found)))

    def mark_as_shared(self) -> None:
        """The rules and pins made so far need not match."""
        for fake in self._fakes:
            if hasattr(fake, "_mark_as_shared"):
                fake._mark_as_shared()

    def keep_slips(self) -> None:
        if self._verifies and not self._slips:
            fakes = (each for each in self._fakes if hasattr(each, "_slips"))
            self._slips = dict.fromkeys(slip for fake in fakes for slip in fake._slips())

    def warn_of_weaknesses(self, item: pytest.Item) -> None:
        for weakness in self._slips | dict.fromkeys(self._weaknesses()) if self._verifies else ():
            warn_of_weak_test(encodable(weakness), str(item.path), (item.location[1] or 0) + 1)

    def _weaknesses(self) -> Iterator[str]:
        for fake, attributes in zip(self._fakes, self._attributes, strict=True):
            yield from fake._weaknesses() if hasattr(fake, "_weaknesses") else ()
            if self._own_model_checks and isinstance(fake, FakeChatModel) and fake._is_left_out():
                yield (
                    f"The test gave {fake._label} a default or a rule, but it got no call. "
                    f"{self._own_model_checks[0]} uses a model of its own. Script the one that "
                    "build(model) gets, and do not assert on this one's prompts."
                )
            yield from stray_attributes(fake, attributes)

    def end_phase(self, failed: bool) -> None:
        """Notes what set-up or the body has had reported, so that teardown does not repeat it."""
        self._failed, self._reported = failed, self.problems(AssertionError())

    def teardown_problems(self) -> list[str]:
        problems = self.problems(AssertionError() if self._failed else None)
        return [each for each in problems if each not in self._reported]

    def retire_models(self, test: str) -> None:
        """Nobody verifies them from now on, so a later test must not be answered by them."""
        for fake in self._fakes:
            if isinstance(fake, FakeChatModel):
                fake._retire(test)

    def checkpoint_new_fakes(self) -> None:
        self._restores += [fake._checkpoint() for fake in self._fakes[len(self._restores) :]]

    def restore(self) -> None:
        for restore in self._restores:
            restore()


class BodyCheck:
    """A fixture's own verification. It is of no help once the test has failed."""

    def __init__(
        self, problems: Callable[[], list[str]], weaknesses: Callable[[], list[str]] = list
    ) -> None:
        self._find, self._weaknesses = problems, weaknesses

    def _problems(self, failure: BaseException | None) -> list[str]:
        return [] if failure else self._find()

    def _checkpoint(self) -> Callable[[], None]:
        return lambda: None


class _Evidence:
    """The chain's warnings, and mistakes in the test's own functions, that were raised."""

    def __init__(self, errors: list[BaseException]) -> None:
        self._errors = errors

    def beyond(self, known: list[str], failure: BaseException | None) -> list[str]:
        # A fake model tells of its own violations, and a provider of what it met.
        texts = [
            caught_text(error)
            for error in swallowed(self._errors)
            if error is not failure
            and not isinstance(error, ScriptExhausted | InvalidPrompt)
            and not any(brief(error, 300) in problem for problem in known)
        ]
        return list(dict.fromkeys(texts))[:_MOST_SHOWN]

    def _checkpoint(self) -> Callable[[], None]:
        errors = list(self._errors)
        return lambda: self._errors.__setitem__(slice(None), errors)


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
