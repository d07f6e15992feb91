"""Scripts, document sets, prompt snapshots and coverage JSON from the release still hold."""

import json
import shutil
from pathlib import Path

import pytest
import samples
from samples import RECORDED, REPLIES, recorded_json

from pytest_advisors import FakeChatModel, FakeVectorStore

READINGS = recorded_json("readings.json")


@pytest.mark.parametrize("name", ["script.yaml", "script.json"])
def test_a_recorded_script_replays_whole(name):
    model = FakeChatModel().load(RECORDED / name)
    assert samples.read_replies(model, ["Hi"] * len(REPLIES)) == READINGS[name]
    model.verify()


def test_a_recorded_script_takes_another_reply(tmp_path):
    script = tmp_path / "script.yaml"
    script.write_bytes((RECORDED / script.name).read_bytes() + "- Én til.\n".encode())
    *old, new = samples.read_replies(FakeChatModel().load(script), ["Hi"] * (len(REPLIES) + 1))
    assert (old, new["message"]["text"]) == (READINGS[script.name], "Én til.")


def test_a_typed_script_plays_as_it_did(released_project, fake_clock):
    assert samples.read_every_key(released_project) == READINGS["every key"]


def test_document_sets_read_back_whole(released_project):
    assert samples.read_document_sets(released_project) == READINGS["document sets"]


def test_a_document_set_takes_another_document(released_project):
    path = released_project / "fixtures/documents/faq.jsonl"
    path.write_bytes(path.read_bytes() + '{"text": "Én til."}\n'.encode())
    *old, new = FakeVectorStore().load(path).documents
    assert (samples.plain(old), new.text) == (READINGS["document sets"][path.name], "Én til.")


@pytest.fixture
def snapshots(pytester):
    """The folder of snapshots, in a copy of the user's suite."""
    shutil.copy(Path(__file__).with_name("user_suite.py"), pytester.path / "test_user.py")
    return shutil.copytree(RECORDED / "snapshots", pytester.path / "__snapshots__/test_user")


@pytest.fixture
def run_suite(pytester):
    plugins = ["--disable-plugin-autoload", "-padvisors", "-psyrupy"]
    return lambda *options: pytester.runpytest_inprocess(*plugins, *options)


def test_snapshots_match_and_are_left_alone(snapshots, run_suite):
    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    result = run_suite()
    result.assert_outcomes(passed=10)
    result.stdout.fnmatch_lines(["7 snapshots passed."])
    assert contents(snapshots) == contents(RECORDED / "snapshots")


@pytest.mark.parametrize("part", ["Answer briefly", "北京", "256 bytes", "forecast", "0.2"])
def test_a_snapshot_still_notices_a_change(snapshots, run_suite, part):
    path = snapshots / "test_every_part.prompt"
    path.write_bytes(path.read_bytes().replace(part.encode(), b"changed"))
    run_suite("-k", "every_part").assert_outcomes(failed=1)


def test_a_new_snapshot_lives_beside_the_old_ones(snapshots, run_suite, pytester):
    with (pytester.path / "test_user.py").open("a") as suite:
        suite.write("\ndef test_new(prompt_snapshot): test_file_names('new', prompt_snapshot)\n")
    run_suite("test_user.py::test_new", "--snapshot-update").assert_outcomes(passed=1)
    run_suite().stdout.fnmatch_lines(["8 snapshots passed."])


def test_coverage_json_keeps_its_keys_and_values(snapshots, run_suite, pytester):
    run_suite("--advisors-cov-json=today.json").assert_outcomes(passed=10)
    today = json.loads((pytester.path / "today.json").read_text(encoding="utf-8"))
    released = recorded_json("coverage.json")
    assert {key: today.get(key) for key in released} == released
