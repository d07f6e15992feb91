import asyncio
import gc
import os
import shutil
import sys
from functools import partial

import pytest
from _pytest.pytester import SysModulesSnapshot
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_advisors import ModeCaller
from pytest_advisors.checks._own_loop import OwnLoop
from tests.support import idle_port

# Hundreds of inner runs would each compile every plugin again, and take several times as long.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Else pytest-asyncio 1.0 makes a default loop and leaves it open, which fails some later test.
asyncio.set_event_loop(None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture(params=["stream", "astream"])
def each_stream(request):
    with OwnLoop() as loop:
        yield ModeCaller(request.param, loop)


@pytest.fixture(scope="session")
def idle_url():
    with idle_port() as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def pytester(monkeypatch, pytester):
    """An inner pytest run is no xdist worker, even when the outer one is."""
    for name in [name for name in os.environ if name.startswith("PYTEST_XDIST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:langsmith_plugin")  # It is slow to import.

    def afresh(start, *args, **kwargs):
        """Cached bytecode would hide an edit that keeps a file's size, within one second."""
        for cache in list(pytester.path.rglob("__pycache__")):
            shutil.rmtree(cache)
        return start(*args, **kwargs)

    def forget_the_inner_run_s_own_modules(snapshot):
        """pytester would forget libraries too. They load slowly, and some only once."""
        for name, module in list(sys.modules.items()):
            if str(pytester.path) in str(getattr(module, "__spec__", None)):
                del sys.modules[name]

    monkeypatch.setattr(SysModulesSnapshot, "restore", forget_the_inner_run_s_own_modules)
    for name in ("popen", "inline_run"):
        monkeypatch.setattr(pytester, name, partial(afresh, getattr(pytester, name)))
    yield pytester
    gc.collect()  # What an inner run left open fails this test, and not a later one.


@pytest.fixture
def run(pytester):
    """Runs a generated test file in an inner pytest."""

    def run(source, *args, apart=False):
        pytester.makepyfile(test_it=source)
        runner = pytester.runpytest_subprocess if apart else pytester.runpytest_inprocess
        loop_scope = "asyncio_default_fixture_loop_scope=function"
        return runner("-p", "no:randomly", "-o", loop_scope, *args)

    return run


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail if any test is skipped.")


def pytest_collection_finish():
    # On its first run, an older Hypothesis looks for itself among the objects that are not frozen.
    given(st.none())(lambda _: None)()
    # That run adds a callback for deadlines, which we do not use. On Python 3.11 under coverage,
    # it can kill a starting thread: see the network guard in docs/fixtures.md.
    gc.callbacks.clear()
    gc.freeze()  # Else each full collection walks every SDK that the tests have imported.


def pytest_sessionfinish(session):
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and terminal and terminal.stats.get("skipped"):
        terminal.line("\nFAIL: tests were skipped, and --no-skips is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
