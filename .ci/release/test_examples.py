"""The release's examples and their snapshots pass unchanged."""

import tarfile

from samples import RECORDED, RELEASE, recorded_json


def test_the_archive_is_gits_export_of_the_release():
    with tarfile.open(RECORDED / "examples.tar.gz") as archive:
        assert archive.pax_headers["comment"].startswith(RELEASE)


def test_every_example_passes(released_project, pytester):
    plugins = ("-p", "advisors", "-p", "syrupy", "-p", "hypothesispytest")
    result = pytester.runpytest_subprocess("examples", "-q", *plugins)
    result.assert_outcomes(passed=recorded_json("readings.json")["examples"])
    assert result.ret == 0  # An unused snapshot fails the run, but no test.
