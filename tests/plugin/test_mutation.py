import json
import re
import threading

import pytest

from pytest_advisors.checks.mutation._mutant import MUTATIONS
from pytest_advisors.plugin import _rerun_fixtures, _reruns
from tests.plugin.test_reports import MARKUP, Page

BOT = """
import pytest
from pytest_advisors import *

class Polite(Advisor):
    def before(self, request):
        return request.with_user_text(request.user_text + ", please").with_context(polite=True)

class Loud(Advisor):
    async def advise(self, request, chain):
        louder = request.with_user_text(request.user_text + "!")
        return await chain.next(louder, on_chunk=lambda chunk: chain.emit(chunk.text.upper()))

def bot(model):
    return ChatClient(model, [Polite(), Loud()])
"""
WEAK = f"""{BOT}
def test_weak(fake_model, each_mode):
    response = each_mode(bot(fake_model.script("Hello there")), "Hi")
    assert response.text
"""
STRONG = f"""{WEAK}
    assert each_mode.delivered == "HELLO THERE"
    assert fake_model.prompts[-1].user_text == "Hi, please!"
    assert response.context["polite"]
"""
ALL_MUTANTS = {
    *("Polite:drop", "Polite:skip-on-streams", "Polite:swap"),
    *("Polite:ignore-request", "Polite:ignore-context"),
    *("Loud:drop", "Loud:skip-on-streams", "Loud:ignore-request", "Loud:ignore-response"),
}
ONE_LAYER = """
import pytest
from pytest_advisors import *

class Stamp(Advisor):
    def after(self, response):
        return response.with_text(response.text + ".")

def ask(text="Hi"):
    return ChatClient(FakeChatModel("ok"), [Stamp()]).call(text).text
"""
CAUGHT = {"Stamp:drop": "caught", "Stamp:ignore-response": "caught"}
SURVIVED = dict.fromkeys(CAUGHT, "survived")


@pytest.fixture
def mutate(run, pytester):
    def mutate(source, *args, apart=False):
        result = run(source, "--advisors-mutate-json=m.json", *args, apart=apart)
        result.json = json.loads((pytester.path / "m.json").read_text())
        mutants = result.json["mutants"]
        result.statuses = {f"{e['advisor']}:{e['mutation']}": e["status"] for e in mutants}
        return result

    return mutate


def test_a_weak_suite_has_a_survivor_of_every_kind_and_still_passes(mutate):
    result = mutate(WEAK)
    assert result.statuses == dict.fromkeys(ALL_MUTANTS, "survived")
    assert {name.partition(":")[2] for name in result.statuses} == set(MUTATIONS)
    result.assert_outcomes(passed=4)
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        [
            "Trying 9 mutants SSSSSSSSS",
            "Loud     SURVIVED  SURVIVED         -         SURVIVED        SURVIVED         -",
            "SURVIVED Polite:swap",
            "  No test fails if Polite changes places with Loud.",
            "  In test_it.py::test_weak?*?, at request 1, *('Hi'):",
            "    for the model, the user message",
            "      was     'Hi, please!'",
            "      became  'Hi!, please'",
            "0 of 9 mutants caught (0%), 9 survived.",
        ]
    )


def test_the_suggested_assertions_hold_and_catch_every_survivor(mutate):
    suggested = set(re.findall(r"add there:\n(.*)", mutate(WEAK).stdout.str()))
    assert mutate(WEAK + "\n".join(suggested)).statuses == dict.fromkeys(ALL_MUTANTS, "caught")


@pytest.mark.parametrize(
    "changed",
    [
        'response.model_copy(update={"finish_reason": "length"})',
        'response.model_copy(update={"output": 7})',
        "response.with_usage(Usage(900, 100))",
        'response.with_usage(response.usage.model_copy(update={"cached_tokens": 1}))',
        'response.model_copy(update={"message": Message(role="assistant", text="ok", '
        'metadata={"seen": True})})',
    ],
)
def test_a_change_beside_the_reply_s_text_survives_until_it_is_asserted(mutate, changed):
    source = f"""
from pytest_advisors import *

class Stamp(Advisor):
    def after(self, response):
        return {changed}

def test_it():
    response = ChatClient(FakeChatModel("ok"), [Stamp()]).call("Hi")
"""
    result = mutate(source)
    assert result.statuses == SURVIVED
    suggested = re.findall(r"add there:\n(.*)", result.stdout.str())
    assert mutate(source + suggested[-1]).statuses == CAUGHT


ON_STREAMS = """
import openai, pytest, socket
from pytest_advisors import *

async def failing(call, text=None, status=None):
    try:
        return await call
    except ModelError as error:
        raise ModelError(text or str(error), status or error.status) from None

@pytest.fixture
def unused_url():
    with socket.create_server(("127.0.0.1", 0)) as own:
        yield f"http://127.0.0.1:{{own.getsockname()[1]}}/v1"

def test_it(fake_model, fake_judge, fake_llm_api, unused_url, each_mode):
    fake_llm_api.route("judge", fake_judge)
    fake_judge.default = "Fine."
    fake_model.default = "Hello."
    sdk = openai.OpenAI(base_url=unused_url)
    asked = dict(model="judge", messages=[{{"role": "user", "content": "Safe?"}}])

    class Layer(Advisor):
        async def advise(self, request, chain):
            return await {does}

    {plays}
"""
FAILS = """with pytest.raises(ModelError) as caught:
        each_mode(ChatClient(fake_model.script(failure(401, "Key k7")), [Layer()]), "Hi")"""
ANSWERS = 'each_mode(ChatClient(fake_model, [Layer()]), "Hi")'


@pytest.mark.parametrize(
    ("does", "plays", "what"),
    [
        ('failing(chain.next(request), text="Later.")', FAILS, "the error's text"),
        ("failing(chain.next(request), status=503)", FAILS, "the error's status"),
        ('chain.next(request, model=FakeChatModel("Hello."))', ANSWERS, "the client's own model"),
        ("(sdk.chat.completions.create(**asked) and chain.next(request))", ANSWERS, "side calls"),
    ],
)
def test_a_change_that_the_reply_does_not_show_survives_until_it_is_asserted(
    mutate, does, plays, what
):
    source = ON_STREAMS.format(does=does, plays=plays)
    result = mutate(source)
    assert result.statuses == {"Layer:drop": "survived", "Layer:skip-on-streams": "survived"}
    result.stdout.fnmatch_lines([f"    for the *{what}"])
    suggested = re.findall(r"add there:\n(.*)", result.stdout.str())
    assert set(mutate(source + suggested[-1]).statuses.values()) == {"caught"}


def test_a_time_in_the_metadata_need_only_be_there(mutate):
    source = """
from pytest_advisors import *

clock = [0]

class Timer(Advisor):
    async def advise(self, request, chain):
        started = clock[0]
        response = await chain.next(request)
        message = response.message.model_copy(update={"metadata": {"ms": clock[0] - started}})
        return response.model_copy(update={"message": message})

class Slow(Advisor):
    role = "observer"

    def before(self, request):
        clock[0] += 50
        return request

def test_it():
    response = ChatClient(FakeChatModel("ok"), [Timer(), Slow()]).call("Hi")
"""
    assertion = "    assert 'ms' in response.message.metadata"
    mutate(source).stdout.fnmatch_lines([assertion])
    statuses = mutate(source + assertion).statuses
    assert statuses == {"Timer:drop": "caught", "Timer:ignore-response": "caught"}


def test_a_strong_suite_has_no_survivor(mutate):
    result = mutate(STRONG, "--advisors-mutate-fail-under=100")
    assert result.statuses == dict.fromkeys(ALL_MUTANTS, "caught")
    assert (result.ret, result.json["version"], result.json["percent"]) == (0, 1, 100)
    assert result.json["mutants"][1] == {
        "advisor": "Loud",
        "mutation": "skip-on-streams",
        "status": "caught",
        "test": "test_it.py::test_weak[astream]",
    }


def test_the_gate_fails_a_low_share_and_a_run_with_nothing_to_mutate(run):
    result = run(ONE_LAYER + "def test_it(): ask()", "--advisors-mutate-fail-under=1")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["FAIL: under 1% of the mutants were caught."])
    result = run("def test_it(): ...", "--advisors-mutate-fail-under=1")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["Nothing was mutated: no passing test ran an advisor."])


@pytest.mark.parametrize(
    "option",
    [
        "--advisors-mutate-fail-under=101",
        "--advisors-mutate-json=test_it.py",
        "-oadvisors_mutate_timeout=soon",
        "-oadvisors_mutate_timeout=0",
    ],
)
def test_bad_options_are_refused(run, option):
    assert run(WEAK, "--advisors-mutate", option).ret == pytest.ExitCode.USAGE_ERROR


@pytest.mark.parametrize("options", [[], ["-x"]])
def test_a_red_suite_is_not_mutated(mutate, options):
    result = mutate(WEAK + "def test_red(): assert False", *options)
    assert (result.ret, result.statuses) == (1, {})
    result.stdout.fnmatch_lines(["Nothing was mutated: the suite is red.*"])


def test_collecting_reports_nothing(run):
    result = run(WEAK, "--advisors-mutate-fail-under=100", "--collect-only")
    assert (result.ret, "mutat" in result.stdout.str()) == (0, False)


def test_a_layer_that_never_acts_is_untested_unless_it_observes_or_is_listed(mutate):
    source = """
    from pytest_advisors import *

    def test_it(fake_model):
        idle = [SafeGuardAdvisor(["x"], name=name) for name in ("Guard", "Listed", "Waived")]
        never = When(lambda request: False, SafeGuardAdvisor(["x"], name="Never"))
        ChatClient(fake_model.script("ok"), [SimpleLoggerAdvisor(), *idle, never]).call("Hi")
    """
    result = mutate(source, "-oadvisors_mutate_exempt=Listed Waived:drop Gaurd")
    assert result.statuses == {"Guard:drop": "untested", "Never:drop": "untested"}
    result.stdout.fnmatch_lines(["UNTESTED Guard:drop", "*lists 'Gaurd'*Did you mean 'Guard'?"])


@pytest.mark.parametrize("scope", ["function", "class", "module", "session"])
def test_a_chain_that_a_fixture_runs_is_mutated_for_every_test_that_uses_it(mutate, scope):
    source = f"""{ONE_LAYER}
@pytest.fixture(scope={scope!r})
def answer():
    return ask()

def test_first(answer): ...

def test_second(answer):
    assert answer == "ok."
"""
    assert mutate(source).statuses == CAUGHT


def test_clients_built_at_import_on_threads_and_for_side_calls_are_reached(mutate):
    source = f"""{ONE_LAYER}
from concurrent.futures import ThreadPoolExecutor

SIDE = ChatClient(FakeChatModel(default="ok"), [Stamp()])

class Delegate(Advisor):
    async def advise(self, request, chain):
        return request.reply((await chain.ask(SIDE, "Well?")).text)

CLIENT = ChatClient(FakeChatModel(default="no"), [Delegate()])

def test_it():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(CLIENT.call, "Hi").result().text == "ok."
"""
    assert mutate(source).statuses == {**CAUGHT, "Delegate:drop": "caught"}


def test_only_tests_that_ran_the_layer_are_rerun_and_only_until_one_fails(mutate, pytester):
    source = f"""{ONE_LAYER}
@pytest.fixture(autouse=True)
def logged(request):
    with open("log", "a") as log:
        log.write(request.node.name[-1])

def test_a(): assert ask() == "ok."
def test_b(): assert ask() == "ok."
def test_c(): ...
"""
    assert mutate(source).statuses == CAUGHT
    # The suite, both tests unchanged, then each mutant and a check that it was the cause.
    assert (pytester.path / "log").read_text() == "abc" + "ab" + "aa" + "aa"


def test_a_slow_session_fixture_is_kept_with_what_it_needs(mutate, pytester, monkeypatch):
    monkeypatch.setattr(_rerun_fixtures, "_SLOW_SECONDS", -1)
    source = f"""{ONE_LAYER}
@pytest.fixture(scope="session")
def log():
    with open("log", "a") as log:
        yield log

@pytest.fixture(scope="session")
def server(log):
    log.write("(")
    yield
    log.write(")")

@pytest.fixture(scope="session")
def answer():
    return ask()

@pytest.fixture(scope="session")
def derived(answer):
    return answer

def test_it(server, derived): assert derived == "ok."
"""
    assert mutate(source).statuses == CAUGHT
    assert (pytester.path / "log").read_text() == "()" * 3


@pytest.mark.parametrize("passes", [1, 2, 4])
def test_a_test_that_fails_when_rerun_is_flaky_and_catches_nothing(mutate, passes):
    source = f"""{ONE_LAYER}
RUNS = []

def test_flaky():
    RUNS.append(1)
    assert len(RUNS) <= {passes} and ask() == "ok.", "used up"

def test_weak(): ask()
"""
    result = mutate(source)
    assert (result.ret, result.statuses) == (0, SURVIVED)
    result.stdout.fnmatch_lines(["FLAKY test_it.py::test_flaky", "*AssertionError: used up"])


@pytest.mark.parametrize(
    "waiting",
    [
        "while ask() != 'ok.': pass",
        "ask() == 'ok.' or threading.Event().wait()",
        "ask() == 'ok.' or asyncio.run(asyncio.Event().wait())",
        "asyncio.run(asyncio.to_thread(all, iter(ask, 'ok.')))",
    ],
    ids=["loop", "lock", "event loop", "thread"],
)
def test_a_mutant_that_loops_or_hangs_is_stopped_and_caught(mutate, monkeypatch, waiting):
    monkeypatch.setattr(_reruns, "_TIMES_SLOWER", 0)
    source = f"import asyncio, threading{ONE_LAYER}def test_it():\n    {waiting}"
    threads = set(threading.enumerate())
    result = mutate(source, "-oadvisors_mutate_timeout=1", "-oadvisors_mutate_exempt=Stamp:drop")
    assert (result.ret, result.statuses) == (0, {"Stamp:ignore-response": "caught"})
    result.stdout.fnmatch_lines(["*was stopped when test_it.py::test_it ran out of time."])
    assert {each for each in threading.enumerate() if not each.daemon} <= threads


def test_ctrl_c_ends_the_mutation(run, pytester):
    pytester.makepyfile(
        f"import signal{ONE_LAYER}def test_it(): ask() == 'ok.' or signal.raise_signal(2)"
    )
    result = pytester.runpytest_inprocess(
        "--advisors-mutate", "-pno:asyncio", no_reraise_ctrlc=True
    )
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(["Nothing was mutated: the run was cut short."])


def test_what_differs_in_every_run_is_not_blamed_on_a_mutant(mutate):
    source = """
    import uuid
    from pytest_advisors import *

    class Dated(Advisor):
        def before(self, request):
            return request.with_user_text(request.user_text + " today")

    def test_it(fake_model):
        client = ChatClient(fake_model.script("ok"), [SafeGuardAdvisor(["x"]), Dated()])
        client.call(f"Ticket {uuid.uuid4()}", context={"handle": object()})
    """
    assert mutate(source).statuses == {
        "Dated:drop": "survived",
        "Dated:ignore-request": "survived",
        "SafeGuardAdvisor:drop": "untested",
    }


def test_words_that_two_runs_share_by_chance_make_no_survivor(mutate):
    source = """
    from itertools import chain, cycle
    from pytest_advisors import *

    # The plain run, the unchanged one, the mutant's, and the first that confirms it.
    FIRST = ["Hello", "Hello you", "Welcome", "Hello to you"]
    GREETINGS = chain(FIRST, cycle(["Good day to you", "Hi"]))

    def test_it(fake_model):
        client = ChatClient(fake_model.script("ok"), [SafeGuardAdvisor(["x"])])
        client.call(next(GREETINGS))
    """
    assert mutate(source).statuses == {"SafeGuardAdvisor:drop": "untested"}


def test_a_history_that_grows_with_every_rerun_hides_no_survivor(mutate):
    source = """
    from pytest_advisors import *

    chain = [SafeGuardAdvisor(["x"]), MessageChatMemoryAdvisor(MessageWindowChatMemory())]
    CLIENT = ChatClient(FakeChatModel(default="ok"), chain)

    def test_it():
        CLIENT.call("Hi", conversation_id="c")
    """
    assert mutate(source).statuses == {
        "MessageChatMemoryAdvisor:drop": "survived",
        "MessageChatMemoryAdvisor:ignore-request": "survived",
        "SafeGuardAdvisor:drop": "untested",
    }


@pytest.mark.parametrize(
    "test",
    [
        "@pytest.mark.asyncio\nasync def test_it(): assert ask() == 'ok.'",
        "@pytest.fixture\ndef anyio_backend(): return 'asyncio'\n"
        "@pytest.mark.anyio\nasync def test_it(): assert ask() == 'ok.'",
        "import unittest\nclass TestIt(unittest.TestCase):\n"
        "    def test_it(self): self.assertEqual(ask(), 'ok.')",
        "class TestIt:\n    def test_it(self):\n        assert not vars(self)\n"
        "        self.answer = ask()\n        assert self.answer == 'ok.'",
        pytest.param(
            "def test_it(subtests):\n    with subtests.test(): assert ask() == 'ok.'",
            marks=pytest.mark.skipif(pytest.version_tuple < (9,), reason="New in pytest 9."),
        ),
        "import warnings\n@pytest.mark.filterwarnings('error')\n"
        "def test_it(): ask() == 'ok.' or warnings.warn('changed')",
    ],
    ids=["asyncio", "anyio", "unittest", "class", "subtests", "warning"],
)
def test_any_kind_of_test_catches_and_leaves_no_mark(mutate, pytester, test):
    result = mutate(ONE_LAYER + test, "--junitxml=j.xml")
    assert (result.ret, result.statuses) == (0, CAUGHT)
    result.assert_outcomes(passed=1, warnings=0)
    assert "<failure" not in (pytester.path / "j.xml").read_text()
    assert not (pytester.path / ".pytest_cache/v/cache/lastfailed").exists()


@pytest.mark.parametrize(("check", "expected"), [("== 'ok.'", CAUGHT), ("", SURVIVED)])
def test_hypothesis_repeats_its_examples_and_stores_none(mutate, pytester, check, expected):
    source = f"""{ONE_LAYER}
from hypothesis import given, settings, strategies as st
from hypothesis.database import DirectoryBasedExampleDatabase

class TestIt:
    @pytest.mark.parametrize("case", [1])
    @settings(max_examples=5, derandomize=False, database=DirectoryBasedExampleDatabase("db"))
    @given(text=st.text(min_size=1))
    def test_it(self, fake_model, case, text):
        assert ask(text) {check}

@settings(max_examples=5, derandomize=True)
@given(st.text(min_size=1))
def test_derandomized(text): ask(text)
"""
    result = mutate(source, "-Werror")
    assert (result.statuses, "FLAKY" in result.stdout.str()) == (expected, False)
    assert not [path for path in pytester.path.glob("db/**/*") if path.is_file()]


SNAPSHOTS = f"""{BOT}
def test_it(fake_model, each_mode, prompt_snapshot, snapshot):
    response = each_mode(bot(fake_model.script("Hello there")), "Hi")
    assert fake_model.prompts == prompt_snapshot
    assert (response.text, dict(response.context)) == snapshot
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_snapshots_catch_and_are_not_rewritten_with_or_without_xdist(mutate, run, workers):
    options = ("--snapshot-update", "--advisors-cov", "-n", workers)
    result = mutate(SNAPSHOTS, *options, apart=workers != "0")
    assert (result.ret, result.statuses) == (0, dict.fromkeys(ALL_MUTANTS, "caught"))
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines(["8 snapshots generated."])
    result.stdout.fnmatch_lines(["100% of advisor and mode pairs ran."])
    run(SNAPSHOTS).stdout.fnmatch_lines(["8 snapshots passed."])


def test_the_page_shows_survivors_and_text_stays_text(mutate, pytester):
    source = f"""{ONE_LAYER}
def test_it():
    ChatClient(FakeChatModel({MARKUP!r}), [Stamp(name={MARKUP!r})]).call("Hi")
"""
    mutate(source, "--advisors-html=r.html")
    page = Page((pytester.path / "r.html").read_text("utf-8"))
    assert not page.tags & {"script", "img"}
    assert {"Mutation", "SURVIVED", f"SURVIVED {MARKUP}:drop"} <= set(page.texts)
    assert "1 test ran a chain; 0 failed." in page.texts
