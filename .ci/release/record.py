"""Writes `recorded/` with the release's own code: `python .ci/release/record.py`.

Run it after adding a sample or a fact to the API's description. It needs the git history, and
the servers that the test suite uses.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import dumps
import samples
from api_description import describe
from samples import RECORDED, RELEASE

import pytest_advisors
from pytest_advisors import FakeChatModel, FakeClock
from tests.integrations import servers

HERE = Path(__file__).resolve().parent


def main():
    """Exports the release, and runs this file again on it."""
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "release")
        _archive(Path(folder, "release.tar"))
        shutil.unpack_archive(Path(folder, "release.tar"), export)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(export), str(HERE)])}
        command = [sys.executable, HERE / "record.py", export]
        subprocess.run(command, check=True, cwd=export, env=environment)


def record(export):
    if not Path(pytest_advisors.__file__).is_relative_to(export):
        sys.exit(f"{pytest_advisors.__file__} was imported in place of the release.")
    written = export / "recorded"
    written.mkdir()
    _archive(written / "examples.tar.gz", "examples", "fixtures")
    entries = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in describe().items())
    (written / "api.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")
    with FakeClock():
        readings = _stores(export, written) | _files(export, written)
    readings["examples"] = _examples(export)
    text = json.dumps(readings, ensure_ascii=False, indent=1)
    (written / "readings.json").write_text(f"{text}\n", encoding="utf-8")
    _user_suite(export, written)
    shutil.rmtree(RECORDED, ignore_errors=True)
    shutil.copytree(written, RECORDED)


def _archive(target, *paths):
    command = ["git", "archive", "-o", target, RELEASE, *paths]
    subprocess.run(command, check=True, cwd=HERE.parents[1])


def _stores(export, written):
    with servers.postgres_server() as postgres, servers.redis_server() as redis:
        with samples.vector_store(postgres, create_schema=True) as store:
            samples.write_vectors(store)
            vectors = samples.read_vectors(store)
        readings = []
        for url in (f"sqlite:///{export / 'store.db'}", postgres, redis):
            with samples.conversation_store(url) as repository, samples.usage_store(url) as usage:
                samples.write_conversations(repository)
                samples.write_usage(usage)
                conversations = samples.read_conversations(repository)
                readings.append(
                    {"conversations": conversations, "usage": samples.read_usage(usage)}
                )
            dumps.save(url, written)
    assert readings[0] == readings[1] == readings[2], "The three stores disagree."
    return readings[0] | {"vectors": vectors}


def _files(export, written):
    readings = {}
    for name in ("script.yaml", "script.json"):
        samples.write_script(written / name)
        model = FakeChatModel().load(written / name)
        readings[name] = samples.read_replies(model, ["Hi"] * len(samples.REPLIES))
    return readings | {
        "every key": samples.read_every_key(export),
        "document sets": samples.read_document_sets(export),
    }


def _examples(export):
    """How many examples there are."""
    _pytest(export, "examples", "--junit-xml=examples.xml")
    suite = ElementTree.parse(export / "examples.xml").find("testsuite")
    assert suite.get("skipped") == "0", "Some examples were skipped. Install the test extra."
    return int(suite.get("tests"))


def _user_suite(export, written):
    (project := export / "project").mkdir()
    shutil.copy(HERE / "user_suite.py", project / "test_user.py")
    coverage = f"--advisors-cov-json={written / 'coverage.json'}"
    _pytest(project, "test_user.py", "--snapshot-update", coverage)
    shutil.copytree(project / "__snapshots__/test_user", written / "snapshots")


def _pytest(folder, *arguments):
    subprocess.run([sys.executable, "-m", "pytest", "-q", *arguments], check=True, cwd=folder)


if __name__ == "__main__":
    record(Path(sys.argv[1])) if sys.argv[1:] else main()
