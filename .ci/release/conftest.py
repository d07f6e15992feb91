"""Checks that the release still works on today's code. Run it with `pytest .ci/release`.

The release's examples must pass unchanged. Its public API may only grow. What it stored must read
back whole, and take more data. The stores need the same servers as the test suite, and a skipped
test fails the run.

The checks need no git history, because `recorded/` holds all that they need from the release.
`record.py` writes that folder with the release's own code. Never edit it by hand: when a check
fails, mend today's code.
"""

import os
import subprocess
import sys
import tarfile

import pytest
from samples import RECORDED

pytest_plugins = ["tests.conftest", "tests.integrations.conftest"]


def _exported_to(folder):
    with tarfile.open(RECORDED / "examples.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def released_project(tmp_path):
    """A folder outside the checkout, with the release's examples/ and fixtures/."""
    return _exported_to(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def examples_run(tmp_path_factory, pytestconfig):
    """The pytest process that runs the release's examples. It starts first, to save time."""
    plugins = ["--disable-plugin-autoload", "-padvisors", "-psyrupy", "-phypothesispytest"]
    checkout = pytestconfig.rootpath.parents[1]
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", "examples", "-q", "-ra", *plugins],
        cwd=_exported_to(tmp_path_factory.mktemp("release")),
        env=os.environ | {"PYTHONPATH": str(checkout), "PYTEST_ADDOPTS": "--color=no"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        yield process
        process.kill()
