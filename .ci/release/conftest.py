"""Checks that the release still works on today's code. Run it with `pytest .ci/release`.

The release's examples must pass unchanged. Its public API may only grow. What it stored must read
back whole, and take more data. The stores need the same servers as the test suite, and a skipped
test fails the run.

The checks need no git history, because `recorded/` holds all that they need from the release.
`record.py` writes that folder with the release's own code. Never edit it by hand: when a check
fails, mend today's code.
"""

import tarfile

import pytest
from samples import RECORDED

pytest_plugins = ["tests.conftest", "tests.integrations.conftest"]


@pytest.fixture(autouse=True)
def inner_runs(monkeypatch, pytestconfig):
    """An inner pytest gets this checkout's code, and only the plugins that it names."""
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath.parents[1]))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "")


@pytest.fixture
def released_project(pytester):
    """A folder outside the checkout, with the release's examples/ and fixtures/."""
    with tarfile.open(RECORDED / "examples.tar.gz") as archive:
        archive.extractall(pytester.path, filter="data")
    return pytester.path
