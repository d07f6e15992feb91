"""Options, verification, and traces in failure reports."""

import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext

import pytest

from pytest_advisors.plugin._recorder import KIT, RECORDER, Recorder
from pytest_advisors.tracing._listeners import (
    audit_readers,
    observing,
    progress_displays,
    registered,
)
from pytest_advisors.values._vain_comparisons import test_files

__all__ = [
    "pytest_addoption",
    "pytest_configure",
    "pytest_runtest_call",
    "pytest_runtest_makereport",
    "pytest_runtest_protocol",
    "pytest_runtest_setup",
    "pytest_runtest_teardown",
]
__tracebackhide__ = True

_REPORTS = "advisors-reports"
_FIRST_FIXTURES = ("_advisors_kit", "_advisors_guard")
_SDKS = ("openai.", "anthropic.", "google.genai.", "botocore.", "ollama.")


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("advisors", "advisor chains").addoption
    option("--advisors-cov", action="store_true", help="Show which advisors ran in which modes.")
    option("--advisors-cov-json", metavar="FILE", help="Write that table as JSON too.")
    option(
        "--advisors-cov-fail-under",
        metavar="N",
        type=float,
        help="Fail if under N percent of advisor and mode pairs ran.",
    )
    option("--advisors-html", metavar="FILE", help="Write the traces and coverage as one page.")
    parser.addini(
        "advisors_allow_hosts",
        "Hosts that a test with a fake model may reach: names, addresses, ranges or 'loopback'.",
        type="args",
        default=["loopback"],
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "advisors(verify=True, allow_hosts=['loopback']): whether the fakes are verified and "
        "the chain's warnings are errors; which hosts the test may reach.",
    )
    option = config.option
    files = option.advisors_cov_json or option.advisors_html
    if option.advisors_cov or files or option.advisors_cov_fail_under is not None:
        from pytest_advisors.plugin._reports import Reports

        config.pluginmanager.register(Reports(config), _REPORTS)

    def show_progress(line: str) -> None:
        terminal = config.pluginmanager.get_plugin("terminalreporter")
        capture = config.pluginmanager.get_plugin("capturemanager")
        if terminal and terminal.isatty:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                # After pytest's own text on the line, with wrapping off and the cursor put back.
                print(f"\x1b7\x1b[?7l\x1b[K {line}\x1b[?7h\x1b8", end="", flush=True)

    progress_displays.append(show_progress)
    config.add_cleanup(lambda: progress_displays.remove(show_progress))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    reports = item.config.pluginmanager.get_plugin(_REPORTS)
    keep_all = "advisor_traces" in getattr(item, "fixturenames", ())
    recorder = item.stash[RECORDER] = Recorder(keep_all, reports and reports.new_coverage())
    audit_readers.append(recorder.record_audit)
    try:
        with observing(recorder.record), registered(test_files, str(item.path)):
            return (yield)
    finally:
        audit_readers.remove(recorder.record_audit)
        del item.stash[RECORDER]
        _drop_kit(item)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    # A plugin that reruns a test may do so inside one protocol.
    _drop_kit(item)
    if RECORDER in item.stash:
        item.stash[RECORDER].restart()
    if isinstance(item, pytest.Function) and "_advisors_kit" in item.fixturenames:
        _put_our_fixtures_first(item)


def _drop_kit(item: pytest.Item) -> None:
    if KIT in item.stash:
        item.stash[KIT].retire_models(item.nodeid)
        del item.stash[KIT]


def _put_our_fixtures_first(item: pytest.Function) -> None:
    """Then they cover the test's other fixtures. Those of a wider scope serve other tests too."""
    definitions = item._fixtureinfo.name2fixturedefs

    def place(name: str) -> int:
        if name in definitions and definitions[name][-1].scope != "function":
            return 0
        return 1 if name in _FIRST_FIXTURES else 2

    item.fixturenames.sort(key=place)


# First, so that Hypothesis's own wrapper finds the test already prepared.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    examples: AbstractContextManager[None] | None = None
    imported = any(f"pytest_advisors.{part}" in sys.modules for part in ("client", "_exports"))
    in_use = imported or KIT in item.stash
    in_use = in_use or "request" in getattr(item, "fixturenames", ())  # It can fetch a fake.
    if in_use and isinstance(item, pytest.Function) and hasattr(item.obj, "hypothesis"):
        from pytest_advisors.plugin._given import fresh_examples

        examples = fresh_examples(item)
    if KIT in item.stash:
        item.stash[KIT].mark_as_shared()
    with examples or nullcontext():
        yield
    if KIT in item.stash:
        if examples:  # A rule may be meant for other examples than the last.
            item.stash[KIT].mark_as_shared()
        if not examples and (problems := item.stash[KIT].problems()):
            pytest.fail("\n\n".join(problems), pytrace=False)
        item.stash[KIT].warn_of_weaknesses(item)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if KIT in item.stash and (problems := item.stash[KIT].teardown_problems()):
        pytest.fail("\n\n".join(problems), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    hidden = []
    if call.excinfo and KIT in item.stash:
        kit, failure = item.stash[KIT], call.excinfo.value
        hidden = kit.teardown_problems() if call.when == "teardown" else kit.problems(failure)
        if hidden and not item.config.getoption("fulltrace", False):
            _hide_sdk_frames(call.excinfo)
    if KIT in item.stash and (call.when == "call" or call.excinfo):
        item.stash[KIT].end_phase(failed=call.excinfo is not None)
    report = yield
    if report.failed and call.excinfo and RECORDER in item.stash:
        # What the failure's own message says is not said again.
        message = str(call.excinfo.value)
        if hidden := [each for each in hidden if each not in message]:
            report.sections.append(("Advisor fakes", "\n\n".join(hidden)))
        traces, earlier = item.stash[RECORDER].latest()
        drawn = [text for trace in traces if (text := str(trace)) not in message]
        if drawn:
            title = f"Advisor traces (after {earlier} more)" if earlier else "Advisor traces"
            report.sections.append((title, "\n\n".join(drawn)))
    return report


def _hide_sdk_frames(failure: pytest.ExceptionInfo[BaseException]) -> None:
    """An SDK only relays a fake's complaint, and its source would fill the screen."""
    for entry in failure.traceback:
        if entry.frame.f_globals.get("__name__", "").startswith(_SDKS):
            entry.frame.f_locals["__tracebackhide__"] = True
