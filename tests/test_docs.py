"""Runs each Python example as a test file. A text block after it is output that it must give."""

import re
import shutil
from contextlib import ExitStack

import pytest

from tests.integrations import servers
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r"(?P<fails><!-- fails -->\n)?(?:<!-- options: (?P<options>[^\n]*) -->\n)?"
    r"```python\n(?P<code>.*?)```\n"
    r"(?:[^`#]*```text\n(?P<output>.*?)```)?",
    re.DOTALL,
)
SERVERS = {"POSTGRES_URL": servers.postgres_server, "REDIS_URL": servers.redis_server}


def examples():
    for page in PAGES:
        text = page.read_text("utf-8")
        for found in EXAMPLE.finditer(text):
            line = text.count("\n", 0, found.start()) + 1
            yield pytest.param(found, id=f"{page.name}:{line}")


@pytest.mark.parametrize("example", list(examples()))
def test_an_example(example, run, pytester, monkeypatch, idle_url):
    shutil.copytree(ROOT / "fixtures", pytester.path / "fixtures")
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(name, idle_url)
    with ExitStack() as running:
        for name, server in SERVERS.items():
            if name in example["code"]:
                monkeypatch.setenv(name, running.enter_context(server()))
        # An inner run forgets what it imports, and compiled modules cannot load twice.
        apart = re.search("openai|anthropic|genai|integrations", example["code"])
        options = (example["options"] or "").split()
        result = run(example["code"], "-s", "--snapshot-update", *options, apart=bool(apart))
    passed = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    assert result.ret in ([pytest.ExitCode.TESTS_FAILED] if example["fails"] else passed)
    for line in (example["output"] or "").splitlines():
        assert line.removeprefix("E ").strip() in result.stdout.str()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [each for each in targets if not (page.parent / each).exists()] == []
