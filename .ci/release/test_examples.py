"""The release's examples and their snapshots pass unchanged."""

import tarfile

import pytest
from samples import RECORDED, RELEASE, recorded_json


def test_the_archive_is_gits_export_of_the_release():
    with tarfile.open(RECORDED / "examples.tar.gz") as archive:
        assert archive.pax_headers["comment"].startswith(RELEASE)


def test_every_example_passes(examples_run):
    output, _ = examples_run.communicate(timeout=600)
    print(output)
    outcomes = pytest.RunResult.parse_summary_nouns(output.splitlines())
    outcomes.pop("warnings", None)
    assert outcomes == {"passed": recorded_json("readings.json")["examples"]}
    assert examples_run.returncode == 0  # An unused snapshot fails the run, but no test.
