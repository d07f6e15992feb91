"""Nothing that the application catches, in any phase of a test, escapes verification."""

import pytest

HEAD = """
import contextlib, json, os, socket, pytest
from hypothesis import given, settings, strategies as st
from pytest_advisors import *
from tests.support import CallOnly, LeakyRedact, Pass, listener

def app(model, *advisors, **arguments):
    try:
        return "".join(c.text for c in ChatClient(model, advisors).stream("Hi", **arguments))
    except Exception:
        return "Sorry."
"""


def test_what_the_application_swallows_fails_the_test(run):
    source = """
def test_diverged(fake_model):
    app(fake_model.script("A secret."), LeakyRedact())

def test_skipped(fake_model):
    app(fake_model, CallOnly())

def test_assertion(fake_model):
    def answer(prompt):
        assert prompt.user_text == "Bye"
    app(fake_model.script(answer))

def test_no_return(fake_model):
    app(fake_model.script(lambda prompt: None))

def test_condition(fake_model):
    app(fake_model.when(lambda prompt: prompt.messages[9]).reply("ok"))

def test_misfit(fake_model, fake_tools):
    fake_tools.add("f", returns=lambda town: "Rain")
    app(fake_model.script(tool_call("f", city="Oslo"), "ok"), tools=fake_tools)

def test_own_async_tool(fake_model):
    async def parse():
        return json.loads("{")
    app(fake_model.script(tool_call("f"), "ok"), tools=[FakeTools().add("f", parse)])
"""
    result = run(HEAD + source)
    result.assert_outcomes(failed=7)
    result.stdout.fnmatch_lines(
        [
            "StreamDivergenceWarning was raised, and something caught it: LeakyRedact*",
            "AdvisorSkippedWarning was raised, and something caught it: CallOnly*",
            "AssertionError was raised in answer (test_it.py:*), and something caught it: assert*",
            "TypeError was raised, and something caught it: None is not a reply*",
            "IndexError was raised in <lambda> (test_it.py:*",
            "TypeError was raised, and something caught it: *unexpected keyword argument 'city'",
            "JSONDecodeError was raised in parse (test_it.py:*",
        ]
    )
    unverified = "pytestmark = pytest.mark.advisors(verify=False)"
    run(HEAD + unverified + source, "-W", "ignore").assert_outcomes(passed=7)


def test_what_a_test_means_to_happen_is_no_evidence(run):
    source = """
def down(*args, **kwargs):
    raise RuntimeError("down")

def test_scripted_by_raising(fake_model, fake_tools):
    fake_tools.add("f", returns=down)
    assert app(fake_model.script(tool_call("f"), down), tools=fake_tools) == "Sorry."

def test_expected(fake_model):
    with pytest.raises(StreamDivergenceWarning):
        list(ChatClient(fake_model.script("A secret."), [LeakyRedact()]).stream("Hi"))
    with pytest.raises(ZeroDivisionError):
        ChatClient(fake_model.script(lambda prompt: 1 / 0)).call("Hi")

def test_caught_by_name(fake_model):
    with contextlib.suppress(AdvisorSkippedWarning):
        list(ChatClient(fake_model, [CallOnly()]).stream("Hi"))
"""
    run(HEAD + source).assert_outcomes(passed=3)


def test_only_the_error_that_pytest_raises_caught_is_expected(run):
    source = """
import asyncio

def ask(model):
    ChatClient(model.script(lambda prompt: {}["key"])).call("Hi")

def test_beside_a_block(fake_model):
    with contextlib.suppress(Exception):
        ask(fake_model)
    with pytest.raises(KeyError):
        ask(fake_model)

def test_inside_a_block(fake_model):
    with pytest.raises(ZeroDivisionError):
        with contextlib.suppress(Exception):
            ask(fake_model)
        1 / 0

@pytest.mark.parametrize("expectation", [pytest.raises(KeyError)])
def test_block_made_elsewhere(fake_model, expectation):
    with expectation:
        ask(fake_model)

def test_no_block(fake_model):
    pytest.raises(KeyError, ask, fake_model)

def test_group(fake_model):
    async def main():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(ChatClient(fake_model.script(lambda prompt: 1 / 0)).acall("Hi"))
    with pytest.raises(ExceptionGroup):
        asyncio.run(main())
"""
    result = run(HEAD + source)
    result.assert_outcomes(passed=3, failed=2)
    result.stdout.fnmatch_lines(["FAILED*test_beside_a_block*", "FAILED*test_inside_a_block*"])


def test_set_up_and_teardown_are_covered_in_any_order_but_wider_fixtures_are_not(run):
    source = """
pytestmark = pytest.mark.advisors(allow_hosts=[])

@pytest.fixture(scope="module")
def touch():
    def touch():
        with contextlib.suppress(Exception):
            socket.create_connection(("127.0.0.1", port), 1).close()
    with listener() as port:
        touch()
        yield touch
        touch()

@pytest.fixture
def early(touch):
    touch()

@pytest.fixture
def late(touch):
    yield
    touch()

@pytest.fixture
def jobs():
    waiting = []
    yield waiting
    for job in waiting:
        job()

def test_wider(fake_model, touch): ...
def test_early(early, fake_model): ...
def test_late(late, fake_model): ...
def test_no_guard(early, late, fake_tools): ...
def test_reported_once(fake_model):
    ChatClient(fake_model).call("Hi")
def test_job(jobs, request):
    model = request.getfixturevalue("fake_model")
    jobs.append(lambda: app(model))
def test_last(fake_model, touch): ...
"""
    result = run(HEAD + source)
    result.assert_outcomes(passed=5, failed=2, errors=2)
    result.stdout.fnmatch_lines(
        [
            "*ERROR at teardown of test_late*",
            "NetworkBlocked was raised*",
            "*ERROR at teardown of test_job*",
            "ScriptExhausted was raised*",
            "*_ test_early _*",
            "NetworkBlocked was raised*",
        ]
    )


def test_given_covers_fakes_that_are_fetched_late_or_routed(run):
    source = """
@pytest.fixture
def scripted(fake_model):
    return fake_model.script("a")

@pytest.fixture
def routed(fake_llm_api):
    fake_llm_api.route("m", other := FakeChatModel("a"))
    return other

@given(st.booleans())
def test_reset(request, flag):
    assert app(request.getfixturevalue("scripted")) == "a"

@given(st.booleans())
def test_verified(request, flag):
    app(request.getfixturevalue("fake_model"))

@given(st.booleans())
def test_routed(routed, flag):
    assert app(routed) == "a"
"""
    result = run(HEAD + source)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["FAILED*test_verified*"])


def test_a_rerun_starts_clean(run, pytester):
    source = """
tries = []

@pytest.mark.flaky(reruns=1)
def test_it(fake_model, advisor_traces):
    tries.append(1)
    app(fake_model.script("ok"), Pass(name=f"Try{len(tries)}"))
    assert (len(tries), len(advisor_traces)) == (2, 1)
"""
    result = run(HEAD + source, "--advisors-html=page.html")
    assert (result.ret, result.parseoutcomes()["rerun"]) == (0, 1)
    page = (pytester.path / "page.html").read_text("utf-8")
    assert ("Try2" in page, "Try1" in page) == (True, False)


def test_a_failure_is_reported_without_the_terminal_plugin(run):
    source = "def test_it(fake_model):\n    app(fake_model)\n    assert False"
    assert run(HEAD + source, "-p", "no:terminal").ret == pytest.ExitCode.TESTS_FAILED


def test_text_that_is_not_unicode_travels_from_an_xdist_worker(run):
    source = """
from pytest_advisors import *
ODD = b"caf\\xe9".decode(errors="surrogateescape")

def ask(model):
    store = FakeVectorStore([Document("Hi", id=ODD)])
    return ChatClient(model, [QuestionAnswerAdvisor(store, name=ODD)]).call("Hi")

def test_passes(fake_model):
    ask(fake_model.script("ok"))

def test_fails(fake_model):
    ask(fake_model.script("ok")).trace.assert_order("Absent")

def test_exhausted(fake_model):
    ask(fake_model)
"""
    result = run(source, "-n", "1", "--advisors-html=page.html", "--advisors-cov", apart=True)
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.no_fnmatch_line("*INTERNALERROR*")


def test_coverage_keeps_two_advisors_of_one_class_apart(run):
    source = """
def test_it(fake_model, each_mode):
    each_mode(ChatClient(fake_model.script("x"), [Pass(), When(lambda r: False, Pass())]), "x")
"""
    result = run(HEAD + source, "--advisors-cov-fail-under=100")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["Pass  *ran*", "Pass#2 *SKIPPED*"])


def test_a_rule_that_cannot_work_fails_the_test(run):
    source = """
def test_no_reply(fake_model):
    fake_model.when("Hi")
    app(fake_model.script("ok"))

def test_async(fake_model):
    async def never(prompt):
        return False
    app(fake_model.when(never).reply("ok"))

def test_generator(fake_model):
    app(fake_model.when(lambda p: (m.role == "tool" for m in p.messages)).reply("ok"))

def test_one_start_for_two_rules(fake_model):
    rule = fake_model.when("Hi")
    rule.reply("a"), rule.reply("b")
"""
    result = run(HEAD + source)
    result.assert_outcomes(passed=1, failed=3)
    result.stdout.fnmatch_lines(
        ["fake_model.when('Hi') made no rule*", "*never*gave a coroutine*", "*gave a generator*"]
    )


def test_a_test_that_goes_around_each_mode_fails(run):
    source = """
def test_around(fake_model, each_mode):
    ChatClient(fake_model.script("ok")).call("Hi")
    assert "secret" not in each_mode.delivered

def test_by_the_name(fake_model, each_mode):
    ChatClient(fake_model.script("ok")).call(each_mode.mode)

def test_no_chain(each_mode): ...

def test_other_code(fake_model, each_mode):
    fake_model.script("ok").call(Prompt(messages=[Message.user("Hi")]))
"""
    result = run(HEAD + source)
    result.assert_outcomes(passed=8, failed=8)
    result.stdout.fnmatch_lines(["The test never used each_mode*by each_mode.mode."])
    result.stdout.fnmatch_lines(["The test never used each_mode*in place of client.call(...)."])


def test_a_model_kept_from_an_earlier_test_answers_only_that_tests_threads(run):
    source = """
from concurrent.futures import ThreadPoolExecutor
kept, worker = [], ThreadPoolExecutor(1)

def test_first(fake_model):
    kept.append(fake_model.when("Hi").reply("ok"))
    worker.submit(int).result()

def test_kept(fake_model):
    app(kept[0])
    assert not fake_model.prompts

def test_straggler(fake_model):
    with worker:
        assert worker.submit(app, kept[0]).result() == "ok"
"""
    result = run(HEAD + source)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*went to the fake_model of test_it.py::test_first, which has*"])


def test_an_example_that_is_discarded_is_verified_too(run):
    source = """
from hypothesis import assume, given, strategies as st

@given(st.booleans())
def test_hidden(fake_model, is_scripted):
    fake_model.default = "ok" if is_scripted else None
    app(fake_model)
    assume(is_scripted)

@given(st.booleans())
def test_replies_may_be_left(fake_model, goes_on):
    fake_model.script("ok")
    assume(goes_on)
    app(fake_model)
"""
    result = run(HEAD + source)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*fake_model has no reply for call 1*"])


def test_an_example_does_not_see_what_the_last_one_was_delivered(run):
    source = """
@given(st.integers())
def test_it(fake_model, each_mode, number):
    assert (each_mode.delivered, each_mode.chunks) == ("", [])
    each_mode(ChatClient(fake_model.script("ok")), "Hi")
"""
    run(HEAD + source).assert_outcomes(passed=4)
