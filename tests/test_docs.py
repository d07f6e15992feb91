"""Runs each Python example as a test file. A text block after it is output that it must give.

A comment on the line before an example says more: `<!-- fails -->`, `<!-- options: -x -->`, or
`<!-- file: bot.py -->` for a module that the page's later examples can import.
"""

import re
import shutil
from contextlib import ExitStack

import pytest

from tests.integrations import servers
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r"(?P<fails><!-- fails -->\n)?(?:<!-- options: (?P<options>[^\n]*) -->\n)?"
    r"(?:<!-- file: (?P<file>\S+) -->\n)?"
    r"```python\n(?P<code>.*?)```\n"
    r"(?:(?:(?!```|\n#).)*```text\n(?P<output>.*?)```)?",
    re.DOTALL,
)
SERVERS = {"POSTGRES_URL": servers.postgres_server, "REDIS_URL": servers.redis_server}


def examples():
    for page in PAGES:
        text, files = page.read_text("utf-8"), {}
        for found in EXAMPLE.finditer(text):
            if found["file"]:
                files = files | {found["file"]: found["code"]}
            else:
                line = text.count("\n", 0, found.start()) + 1
                yield pytest.param(found, files, id=f"{page.name}:{line}")


def first_missing(shown, printed):
    """The first line of `shown` that `printed` lacks after the lines before it. "…" is a gap."""
    for line in shown.splitlines():
        if wanted := line.removeprefix("E ").strip(" …"):
            _, found, printed = printed.partition(wanted)
            if not found:
                return line
    return None


@pytest.mark.parametrize(("example", "files"), list(examples()))
def test_an_example(example, files, run, pytester, monkeypatch, idle_url):
    shutil.copytree(ROOT / "fixtures", pytester.path / "fixtures")
    for name, source in files.items():
        (pytester.path / name).write_text(source, "utf-8")
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(name, idle_url)
    with ExitStack() as running:
        for name, server in SERVERS.items():
            if name in example["code"]:
                monkeypatch.setenv(name, running.enter_context(server()))
        options = (example["options"] or "").split()
        leaves_a_loop_open = "run_sync" in example["code"]
        result = run(example["code"], "-s", "--snapshot-update", *options, apart=leaves_a_loop_open)
    passed = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    assert result.ret in ([pytest.ExitCode.TESTS_FAILED] if example["fails"] else passed)
    assert first_missing(example["output"] or "", result.stdout.str()) is None


@pytest.mark.parametrize(
    ("printed", "missing"),
    [("one\nmore\ntwo\ntwo", None), ("two\ntwo\none", "two"), ("one\ntwo", "two"), ("", "E  one")],
)
def test_output_must_come_in_the_order_shown(printed, missing):
    assert first_missing("E  one\n…\ntwo\ntwo", printed) == missing


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\(([^)#:\s]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
