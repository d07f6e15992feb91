SOURCE = """
import pytest
from pytest_advisors import ChatClient

@pytest.mark.parametrize("number", range(3))
def test_prompts(fake_model, prompt_snapshot, number):
    fake_model.default = "ok"
    client = ChatClient(fake_model, options={"stop": {"a", "b", "c"}})
    client.call("退款 \\r\\nfirst")
    client.call("second")
    assert fake_model.prompts[0] == prompt_snapshot
    assert fake_model.prompts == prompt_snapshot
"""


def test_snapshots_are_readable_and_the_same_across_runs_and_workers(run, pytester):
    run(SOURCE, "--snapshot-update", "-n", "2", apart=True).assert_outcomes(passed=3)
    stored = pytester.path / "__snapshots__/test_it/test_prompts[0].prompt"
    assert stored.read_text("utf-8").startswith("[user]\n  退款⟦SP⟧⟦CR⟧\n  first\n[option stop]")
    assert len(list(stored.parent.iterdir())) == 6
    run(SOURCE).assert_outcomes(passed=3)
    changed = run(SOURCE.replace(" \\r", "\\r"), "-vv")
    changed.assert_outcomes(failed=3)
    changed.stdout.fnmatch_lines(["*- *退款⟦SP⟧⟦CR⟧*"])


def test_a_snapshot_of_something_else_is_refused(run):
    result = run(
        "def test_it(prompt_snapshot):\n    assert 'text' == prompt_snapshot", "--snapshot-update"
    )
    result.stdout.fnmatch_lines(["*takes a Prompt or a list of them*"])


def test_only_prompt_snapshot_needs_syrupy(run):
    result = run(SOURCE + "def test_other(fake_model): ...", "-p", "no:syrupy")
    result.assert_outcomes(passed=1, errors=3)
    result.stdout.fnmatch_lines(["prompt_snapshot needs syrupy's plugin*"])


def test_ids_that_no_file_name_can_tell_apart_get_a_file_each(run):
    source = SOURCE.replace("range(3)", '["a/b", "a?b"]').replace('"second"', "number")
    run(source, "--snapshot-update").stdout.fnmatch_lines(["4 snapshots generated."])
    again = run(source)
    assert (again.ret, "4 snapshots passed." in again.stdout.lines) == (0, True)
    assert run(source, "-k", "a/b").ret == 0
