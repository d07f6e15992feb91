import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

SOURCE = """
import pytest
from hypothesis import given, settings, strategies as st
from pytest_advisors import *

class Everywhere(Advisor):
    def before(self, request):
        return request.with_user_text(request.user_text + "\\nadded line")

class CallOnly(CallAdvisor):
    def advise_call(self, request, chain):
        return chain.next_call(request)

def test_modes(each_mode):
    each_mode(ChatClient(FakeChatModel("ok"), [Everywhere()]), "Hi")

@pytest.mark.filterwarnings("ignore")
@settings(deadline=None)
@given(st.booleans())
def test_halves(streamed):
    client = ChatClient(FakeChatModel("ok"), [CallOnly()])
    list(client.stream("Hi")) if streamed else client.call("Hi")
"""
MARKUP = "<script>document.title='ran'</script><img src=x>"
HOSTILE = f"""
@pytest.mark.parametrize("text", [{MARKUP!r}])
def test_markup(text):
    chain = [Everywhere(name=text), QuestionAnswerAdvisor(FakeVectorStore([text]))]
    ChatClient(FakeChatModel(text), chain).call(text + "退款", context={{text: text}})
    raise ValueError(text)
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_coverage_is_the_same_under_xdist(run, pytester, workers):
    result = run(
        SOURCE, "--advisors-cov", "--advisors-cov-json=out/c.json", "-n", workers, apart=True
    )
    result.stdout.fnmatch_lines(
        [
            "advisor     call  stream   acall  astream",
            "CallOnly    ran   SKIPPED  -      -",
            "Everywhere  ran   ran      ran    ran",
            "62.5% of advisor and mode pairs ran.",
        ],
        consecutive=True,
    )
    report = json.loads((pytester.path / "out/c.json").read_text())
    assert (report["version"], report["percent"]) == (1, 62.5)
    assert list(report["advisors"]["CallOnly"].values()) == ["ran", "skipped", "missed", "missed"]


def test_the_advisors_of_a_side_calls_client_have_rows_of_their_own(run):
    source = """
    from pytest_advisors import *

    def test_it():
        never = When(lambda request: False, SimpleLoggerAdvisor(name="Never"))
        refuses = SafeGuardAdvisor(["Hi"], refusal='{"score": 1}')
        judge = ChatClient(FakeChatModel(), [never, refuses, SimpleLoggerAdvisor(name="Inner")])
        chain = [SafeGuardAdvisor(["x"]), LlmJudgeAdvisor(judge)]
        ChatClient(FakeChatModel("ok"), chain).call("Hi")
    """
    run(source, "--advisors-cov").stdout.re_match_lines(
        [
            r"Inner \(side call\) +- +- +- +-",
            r"Never \(side call\) +SKIPPED +SKIPPED +- +-",
            r"SafeGuardAdvisor +ran +- +- +-",
            r"SafeGuardAdvisor \(side call\) +ran +ran +- +-",
        ]
    )


@pytest.mark.parametrize(("runs", "figure"), [(True, "25%"), (False, "12.5%")])
def test_a_side_calls_rows_only_lower_the_figure(run, runs, figure):
    source = f"""
    from pytest_advisors import *

    def test_it():
        inner = When(lambda request: {runs}, SimpleLoggerAdvisor())
        judge = ChatClient(FakeChatModel('{{"score": 1}}'), [inner])
        ChatClient(FakeChatModel("ok"), [LlmJudgeAdvisor(judge)]).call("Hi")
    """
    result = run(source, "--advisors-cov")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([f"{figure} of advisor and mode pairs ran."])


def test_too_little_coverage_fails_the_run(run):
    assert run(SOURCE, "--advisors-cov-fail-under=62.5").ret == 0
    result = run(SOURCE, "--advisors-cov-fail-under=63")
    assert (result.ret, "FAIL: advisor coverage is under 63%" in result.stdout.str()) == (1, True)
    assert run("def test_nothing(): ...", "--advisors-cov-fail-under=1").ret == 1


@pytest.mark.parametrize(
    "options", [["--advisors-cov-fail-under=101"], ["--advisors-html", "test_it.py"]]
)
def test_bad_options_are_refused(run, options):
    assert run(SOURCE, *options).ret == pytest.ExitCode.USAGE_ERROR


def test_a_frameworks_layers_appear_in_all_reports(run, pytester):
    source = """
    from langchain.agents import create_agent
    from langchain.agents.middleware import PIIMiddleware
    from pydantic_ai import Agent
    from pydantic_ai.capabilities import ProcessHistory
    from pytest_advisors.integrations import langchain, pydantic_ai

    def test_both(fake_model):
        fake_model.script("a", "b")
        layers = langchain.traced([PIIMiddleware("email")])
        create_agent(langchain.chat_model(fake_model), middleware=layers).invoke({"messages": "Hi"})
        layers = pydantic_ai.traced([ProcessHistory(lambda messages: messages)])
        Agent(pydantic_ai.chat_model(fake_model), capabilities=layers).run_sync("Hi")
        assert False
    """
    # run_sync leaves an event loop open, which would fail whichever later test dropped it.
    result = run(source, "--advisors-cov", "--advisors-html=r.html", apart=True)
    result.stdout.fnmatch_lines(
        [
            "│ PIIMiddleware?email?.before_model",
            "│ ProcessHistory.*",
            "PIIMiddleware?email?  ran   -       -      -",
            "ProcessHistory        ran   -       ran    -",
        ]
    )
    assert "PIIMiddleware[email].after_model" in (pytester.path / "r.html").read_text("utf-8")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def as_chromium_reads(path):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet)]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [chromium, *flags, f"--user-data-dir={path.parent / 'profile'}", "--dump-dom"]
    return subprocess.run([*command, path.as_uri()], capture_output=True, timeout=120).stdout


@pytest.mark.parametrize(
    "read", [lambda path: path.read_bytes(), as_chromium_reads], ids=["file", "chromium"]
)
def test_the_page_has_traces_diffs_and_coverage_and_text_stays_text(run, pytester, read):
    run(SOURCE + HOSTILE, "--advisors-html=report.html").assert_outcomes(passed=5, failed=1)
    page = Page(read(pytester.path / "report.html").decode())
    assert not page.tags & {"script", "img", "link", "a"}
    for text in (
        "Advisor report",
        "6 tests ran a chain; 1 failed.",
        "SKIPPED",
        "+  added line",
        MARKUP,
    ):
        assert text in page.texts
    assert f"ValueError: {MARKUP}" in page.texts
    assert f"  {MARKUP}退款" in page.texts
