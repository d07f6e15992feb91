import pytest

from pytest_advisors import FakeChatModel, FakeLlmServer
from tests.support import listener


@pytest.fixture
def real():
    with FakeLlmServer(FakeChatModel(default=lambda prompt: prompt.user_text.upper())) as server:
        yield server


@pytest.fixture
def run(run, real):
    prelude = f"""
        import json, socket, pytest, urllib.request

        def ask(text):
            body = json.dumps({{"model": "m", "messages": [{{"role": "user", "content": text}}]}})
            with urllib.request.urlopen("{real.url}/v1/chat/completions", body.encode()) as answer:
                return json.load(answer)["choices"][0]["message"]["content"]
    """
    return lambda source, *args, **options: run(prelude + source, *args, **options)


def one_test(question, answer):
    return f"""
        def test_it(recorded_llm_api):
            assert ask({question!r}) == {answer!r}
    """


def test_the_life_of_a_recording(run, real, pytester):
    path = pytester.path / "__recordings__/test_it/test_it.yaml"
    missing = run(one_test("hi", "HI"))
    missing.assert_outcomes(failed=1)
    missing.stdout.fnmatch_lines(
        [
            "There is no recording at *test_it.yaml.",
            "  pytest --advisors-record test_it.py::test_it",
        ]
    )
    assert real.requests == []

    recorded = run(one_test("hi", "HI"), "--advisors-record")
    recorded.stdout.fnmatch_lines(["written: __recordings__/test_it/test_it.yaml", "*1 passed*"])
    text = path.read_text()
    run(one_test("hi", "HI")).assert_outcomes(passed=1)
    again = run(one_test("hi", "HI"), "--advisors-record")
    again.stdout.fnmatch_lines(["No recording was missing or outdated."])
    run(one_test("ho", "HO")).stdout.fnmatch_lines(["  -  hi", "  +  ho", "*1 failed*"])
    assert len(real.requests) == 1

    failed = run(one_test("ho", "wrong"), "--advisors-record")
    failed.stdout.fnmatch_lines(["not written, as its test did not pass: *"])
    assert path.read_text() == text

    path.write_text(f"<<<<<<< HEAD\n{text}")
    run(one_test("hi", "HI")).stdout.fnmatch_lines(["Mend that file, or delete it and run:"])


def test_only_the_models_traffic_leaves(run, pytester):
    with listener() as port:
        result = run(
            f"""
        @pytest.mark.advisors(allow_hosts=[])
        def test_model(recorded_llm_api):
            ask("hi")

        @pytest.mark.advisors(allow_hosts=[])
        def test_other(recorded_llm_api):
            ask("hi")
            socket.create_connection(("127.0.0.1", {port}))

        def test_skipped(recorded_llm_api):
            ask("hi")
            pytest.skip()
            """,
            "--advisors-record",
        )
    result.assert_outcomes(passed=1, failed=1, skipped=1)
    assert [each.name for each in pytester.path.rglob("*.yaml")] == ["test_model.yaml"]


def test_examples_share_a_recording(run, real):
    source = """
        from hypothesis import given, settings, strategies as st

        @settings(max_examples=5, derandomize=True)
        @given(st.sampled_from("ab"), st.integers())
        def test_it(recorded_llm_api, text, _):
            assert ask(text) == text.upper()
    """
    run(source, "--advisors-record").assert_outcomes(passed=1)
    run(source).assert_outcomes(passed=1)
    assert len(real.requests) == 2


def test_under_xdist_each_test_gets_a_file_of_its_own(run, real, pytester, monkeypatch):
    source = """
        class TestIt:
            @pytest.mark.parametrize("text", ["a", "A", "a/b", "a?b", "../x" * 100])
            def test_it(self, recorded_llm_api, text):
                assert ask(text) == text.upper()
    """
    with monkeypatch.context() as quick:
        quick.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        result = run(source, "--advisors-record", "-pxdist", "-padvisors", "-n2", apart=True)
    result.stdout.fnmatch_lines(["written: __recordings__/test_it/TestIt.test_it[[]a[]].yaml"])
    assert len({each.name.lower() for each in pytester.path.glob("__recordings__/*/*")}) == 5
    run(source).assert_outcomes(passed=5)
    assert len(real.requests) == 5
