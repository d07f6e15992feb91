"""The fixture and the option of recordings. The rest loads only if a test asks."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

    from pytest_advisors.plugin._kit import Kit
    from pytest_advisors.wire.recording._api import RecordedLlmApi

__all__ = [
    "pytest_addoption_of_recording",
    "pytest_runtest_makereport_for_recording",
    "pytest_terminal_summary",
    "recorded_llm_api",
]
__tracebackhide__ = True

_PASSED = pytest.StashKey[list[bool]]()
# A report takes this from an xdist worker to the process that prints the summary.
_OUTCOME = "advisors_recording"
_UNFIT_FOR_A_FILE_NAME = re.compile(r"[^A-Za-z0-9_.\[\]-]")
_LONGEST_NAME = 120


@pytest.hookimpl(specname="pytest_addoption")
def pytest_addoption_of_recording(parser: pytest.Parser) -> None:
    parser.getgroup("advisors").addoption(
        "--advisors-record",
        action="store_true",
        help="Ask the real providers for what the recordings of recorded_llm_api lack.",
    )


@pytest.fixture
def recorded_llm_api(
    request: pytest.FixtureRequest, _advisors_kit: Kit, _advisors_guard: object
) -> Iterator[RecordedLlmApi]:
    """Answers the SDKs from this test's recording, which `pytest --advisors-record` makes."""
    from pytest_advisors.plugin._kit import BodyCheck
    from pytest_advisors.values._errors import LoadError
    from pytest_advisors.wire.recording._api import RecordedLlmApi

    item, records = request.node, request.config.option.advisors_record
    path = _recording_path(item)
    command = f"pytest --advisors-record {shlex.quote(_as_typed(item))}"
    try:
        model = _advisors_kit.model("recorded_llm_api")
        api = RecordedLlmApi(model, path, records=records, command=command)
    except LoadError as error:
        problem = f"{error}\nMend that file, or delete it and run:\n  {command}"
        raise pytest.fail.Exception(problem, pytrace=False) from None

    def weaknesses() -> list[str]:
        if "fake_model" not in item.fixturenames or request.getfixturevalue("fake_model").prompts:
            return []
        return [
            "fake_model got no call, since recorded_llm_api answers the SDKs. Assert on "
            "recorded_llm_api.prompts, and take fake_model out."
        ]

    _advisors_kit.add(BodyCheck(list, weaknesses))
    passed: list[bool] = []
    item.stash[_PASSED] = passed
    yield _advisors_kit.add(_advisors_kit.enter_context(api))
    if records and not (passed and all(passed)):
        item.user_properties.append((_OUTCOME, f"not written, as its test did not pass: {path}"))
    elif records and api._save():
        item.user_properties.append(
            (_OUTCOME, f"{'written' if path.exists() else 'deleted'}: {path}")
        )


@pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_runtest_makereport")
def pytest_runtest_makereport_for_recording(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call" and _PASSED in item.stash:  # Each subtest has such a report too.
        item.stash[_PASSED].append(report.passed)
    return report


def pytest_terminal_summary(terminalreporter: TerminalReporter, config: pytest.Config) -> None:
    if config.option.advisors_record:
        outcomes = {
            value
            for reports in terminalreporter.stats.values()
            for report in reports
            for name, value in getattr(report, "user_properties", ())
            if name == _OUTCOME
        }
        terminalreporter.section("recordings")
        for line in sorted(outcomes) or ["No recording was missing or outdated."]:
            terminalreporter.line(line.replace(f"{config.invocation_params.dir}/", ""))


def _recording_path(item: pytest.Item) -> Path:
    """One file for each test, so that xdist's workers never write to the same one."""
    name = ".".join(_names(item))
    kept = _UNFIT_FOR_A_FILE_NAME.sub("_", name)[:_LONGEST_NAME]
    case = name.partition("[")[2]
    if kept != name or case != case.lower():  # Some file systems take "A" and "a" for the same.
        kept += "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return item.path.parent / "__recordings__" / item.path.stem / f"{kept}.yaml"


def _as_typed(item: pytest.Item) -> str:
    here = item.config.invocation_params.dir
    file = item.path.relative_to(here) if item.path.is_relative_to(here) else item.path
    return "::".join([str(file), *_names(item)])


def _names(item: pytest.Item) -> list[str]:
    return [each.name for each in item.listchain() if isinstance(each, pytest.Class)] + [item.name]
