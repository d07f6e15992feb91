import pytest

HEAD = """
import contextlib, threading, pytest
from hypothesis import given, settings, strategies as st
from pytest_advisors import *
from pytest_advisors.strategies import advisor_orders

class CallOnly(CallAdvisor):
    def advise_call(self, request, chain):
        return chain.next_call(request)

class Leaky(Advisor):
    async def advise(self, request, chain):
        return (await chain.next(request)).with_text("other")

def swallow(model):
    with contextlib.suppress(Exception):
        ChatClient(model).call("Hi")
"""
FAULTS = """
def test_unused(fake_model):
    fake_model.script("left over")

def test_swallowed(fake_judge):
    swallow(fake_judge)

def test_skipped(fake_model):
    list(ChatClient(fake_model.script("ok"), [CallOnly()]).stream("Hi"))

def test_diverged(fake_model):
    list(ChatClient(fake_model.script("ok"), [Leaky()]).stream("Hi"))
"""


def test_violations_are_failures_and_not_teardown_errors(run):
    result = run(HEAD + FAULTS, "-W", "default")
    result.assert_outcomes(failed=4)
    result.stdout.fnmatch_lines(
        [
            "fake_model got 0 calls, and left 1 of 1 scripted replies unused.",
            "ScriptExhausted was raised, and something caught it: fake_judge has no reply*",
            "E *AdvisorSkippedWarning: CallOnly was skipped in stream()*",
            "E *StreamDivergenceWarning: Leaky returned 'other'*",
        ]
    )


def test_the_marker_turns_verification_off(run):
    marked = HEAD + "pytestmark = pytest.mark.advisors(verify=False)" + FAULTS
    run(marked, "-W", "default").assert_outcomes(passed=4, warnings=2)
    run(marked.replace("verify", "verfy")).stdout.fnmatch_lines(["*Did you mean 'verify'?"])


def test_a_tests_own_failure_comes_first_with_its_traces_and_no_library_frames(run):
    result = run(
        HEAD
        + """
def test_own(fake_model, fake_judge):
    swallow(fake_judge)
    fake_model.script(*["ok"] * 9)
    for number in range(7):
        ChatClient(fake_model, [CallOnly()]).call(f"question {number}")
    assert "mine" == "theirs"

def test_exhausted(fake_model, chat_memory, each_mode):
    each_mode(ChatClient(fake_model, reference_chain(memory=chat_memory)), "Hi", conversation_id=1)
"""
    )
    result.assert_outcomes(failed=5)
    result.stdout.fnmatch_lines(
        [
            "E *assert 'mine' == 'theirs'",
            "*- Advisor fakes -*",
            "*fake_judge has no reply*",
            "*- Advisor traces (after 3 more) -*",
            "call 'question 6'",
            "│ CallOnly",
            "E *no reply for call 1, made by MessageChatMemoryAdvisor*",
        ]
    )
    for hidden in ("*unused*", "*pytest_advisors/*.py:*", "*asyncio/*.py:*"):
        result.stdout.no_fnmatch_line(hidden)


def test_traces_come_from_any_client_on_any_thread_and_from_this_test_only(run):
    source = """
@pytest.mark.parametrize("again", [1, 2])
def test_it(advisor_traces, again):
    client = ChatClient(FakeChatModel(default="ok"))
    threads = [threading.Thread(target=client.call, args=["Hi"]) for _ in range(8)]
    for thread in threads:
        thread.start()
        thread.join()
    assert len(advisor_traces) == 8
"""
    run(HEAD + source).assert_outcomes(passed=2)


def test_each_example_starts_from_set_up_and_is_verified(run):
    result = run(
        HEAD
        + """
@pytest.fixture
def client(fake_model, chat_memory, fake_vector_store, fake_tools):
    fake_model.script(tool_call("f"), reply("ok", delay=5))
    fake_tools.add("f")
    chain = reference_chain(memory=chat_memory, store=fake_vector_store, tools=fake_tools)
    return ChatClient(fake_model, chain)

class TestFresh:
    @settings(deadline=None, max_examples=5)
    @given(st.text())
    def test_it(
        self, client, fake_tools, fake_vector_store, fake_clock, advisor_traces, each_mode, text
    ):
        each_mode(client, text, conversation_id="c")
        assert [call.id for call in fake_tools.calls] == ["call_1"]
        assert len(client.model.prompts[0].messages) == len(fake_vector_store.searches) == 1
        assert (fake_clock.now.second, len(advisor_traces)) == (5, 1)

@settings(deadline=None, derandomize=True)
@given(st.integers(0, 100))
def test_verified(fake_model, number):
    if number >= 7:
        fake_model.script("left over")

@settings(deadline=None, derandomize=True)
@given(advisor_orders(lambda: [Leaky(), CallOnly()]))
def test_names(advisors):
    assert advisors[0].name == "Leaky"

@given(st.none())
def test_other_fixture(fake_model, tmp_path, nothing): ...
"""
    )
    result.assert_outcomes(passed=4, failed=3)
    result.stdout.fnmatch_lines(
        ["*number=7,", "*advisors=?CallOnly, Leaky?,", "*fixture 'tmp_path' is not*"]
    )


@pytest.mark.parametrize("plugin", ["asyncio", "anyio"])
def test_async_tests(run, plugin):
    result = run(
        HEAD
        + f"""
pytestmark = pytest.mark.{plugin}

@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"

async def test_modes(fake_model, each_mode):
    client = ChatClient(fake_model.script("a", "b"))
    assert [(await client.acall("Hi")).text, each_mode(client, "Hi").text] == ["a", "b"]

async def test_unused(fake_model):
    fake_model.script("left over")

@settings(deadline=None, max_examples=5)
@given(st.integers())
async def test_examples(fake_model, number):
    await ChatClient(fake_model.script("a")).acall("Hi")
    assert len(fake_model.prompts) == 1

@settings(deadline=None, max_examples=5)
@given(st.integers())
async def test_unused_in_an_example(fake_model, number):
    fake_model.script("left over")
""",
        apart=True,
    )
    result.assert_outcomes(passed=5, failed=2)
    result.stdout.no_fnmatch_line("*HealthCheck*")


def test_traces_that_will_not_be_reported_are_not_kept(run):
    source = """
import gc, weakref
kept = []

@pytest.mark.parametrize("fails", [False, True])
def test_first(fake_model, fails):
    fake_model.default = "ok"
    kept.extend(weakref.ref(ChatClient(fake_model).call("Hi").trace) for _ in range(20))
    assert sum(each() is not None for each in kept[-20:]) == 5
    assert not fails

def test_later():
    gc.collect()
    assert not any(each() for each in kept)
"""
    run(HEAD + source, apart=True).assert_outcomes(passed=2, failed=1)


def test_a_scripted_assertion_error_cannot_be_swallowed(run):
    source = """
def test_reply(fake_model):
    swallow(fake_model.when("Hi").reply(AssertionError("The guard let it through.")))

@pytest.mark.parametrize("how", ["raises", "returns"])
def test_tool(fake_model, fake_tools, how):
    fake_tools.add("refund", **{how: AssertionError})
    ChatClient(fake_model.script(tool_call("refund"), "ok"), tools=fake_tools).call("Hi")

def test_expected(fake_model):
    with pytest.raises(AssertionError):
        ChatClient(fake_model.script(AssertionError)).call("Hi")

def test_another_error(fake_model):
    swallow(fake_model.script(KeyError))
"""
    result = run(HEAD + "from pytest_advisors import tool_call" + source)
    result.assert_outcomes(passed=2, failed=3)
    result.stdout.fnmatch_lines(["AssertionError was raised, and something caught it: The guard*"])
