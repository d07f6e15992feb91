import pytest
from syrupy.extensions.json import JSONSnapshotExtension
from syrupy.filters import props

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
    assert stored.read_text("utf-8").startswith(
        "# prompt snapshot, version 2\n[user]\n  退款⟦SP⟧⟦CR⟧\n  first\n[option stop]"
    )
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


CHANGING = """
import re, uuid, pytest
from pytest_advisors import *

def prompt(day="2026-01-01"):
    one, other = uuid.uuid4(), uuid.uuid4()
    filler = [Message.user("line\\n" * 30)]
    return Prompt(messages=[*filler, Message.system(f"{'x' * 500} {one} {other} {one} on {day}")])

def test_it(prompt_snapshot):
    assert prompt() == prompt_snapshot(mask=["uuid"])
"""


def test_masks_hide_what_changes_and_the_rest_shows_without_vv(run, pytester, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    run(CHANGING).stdout.fnmatch_lines(["*pytest --snapshot-update writes it."])
    run(CHANGING, "--snapshot-update").assert_outcomes(passed=1)
    stored = (pytester.path / "__snapshots__/test_it/test_it.prompt").read_text("utf-8")
    assert stored.endswith("⟦uuid 1⟧ ⟦uuid 2⟧ ⟦uuid 1⟧ on 2026-01-01\n")
    run(CHANGING).assert_outcomes(passed=1)
    run(CHANGING.replace("01-01", "01-02")).stdout.fnmatch_lines(
        [
            "E *First difference (line 35, [[]system]):",
            "E *snapshot: …* on 2026-01-01",
            "E *received: …* on 2026-01-02",
            "E *Only ids or dates differ*mask=[[]'date'])*",
        ]
    )


def test_a_mask_lasts_for_one_comparison_unless_it_is_a_default(run):
    source = """
    assert prompt() == prompt_snapshot

def test_default(prompt_snapshot):
    masking = prompt_snapshot.with_defaults(mask="uuid")
    assert prompt() == masking
    assert prompt(uuid.uuid4().int) == masking(mask=re.compile("[0-9]{30,}"))
    assert prompt("later") == masking(diff=0)
"""
    run(CHANGING + source, "--snapshot-update").assert_outcomes(passed=2)
    result = run(CHANGING + source)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED*::test_it*"])


def test_an_option_that_would_do_nothing_is_an_error(prompt_snapshot):
    for way in (prompt_snapshot, prompt_snapshot.with_defaults):
        for name in ("matcher", "exclude", "include"):
            with pytest.raises(TypeError, match=f"{name}= would do nothing.*use mask="):
                way(**{name: props("id")})
        with pytest.raises(TypeError, match="mask= would do nothing with JSON"):
            way(mask="date", extension_class=JSONSnapshotExtension)


RICH = """
from pytest_advisors import *

def test_it(prompt_snapshot):
    call, signature = ToolCall("1", "f"), Opaque("anthropic", {"signature": "s"})
    messages = [
        Message(role="user", parts=["Look:", Media(url="u", name="Cat"), "Well?"]),
        Message(role="assistant", parts=[Reasoning("Hm."), signature, call, "Wait."]),
        Message.tool("1", "No.", is_error=True),
        Message.assistant(tool_calls=[ToolCall("2", "custom", {"input": "text"})]),
        Message.tool("2", "Done."),
        Message(role="assistant", reasoning="Nothing to add."),
    ]
    assert Prompt(messages=messages) == prompt_snapshot
"""
IN_VERSION_1 = """[user]
  Look:
  Well?
[media ] u
[assistant]
  Wait.
[tool call 1] f {}
[tool result 1]
  No.
"""


def test_a_snapshot_with_no_version_line_is_compared_as_it_was_until_it_is_updated(run, pytester):
    stored = pytester.path / "__snapshots__/test_it/test_it.prompt"
    stored.parent.mkdir(parents=True)
    stored.write_text(IN_VERSION_1)
    run(RICH).assert_outcomes(passed=1)
    run(RICH.replace("Wait.", "Stay.")).assert_outcomes(failed=1)
    assert stored.read_text() == IN_VERSION_1
    run(RICH, "--snapshot-update").stdout.fnmatch_lines(["1 snapshot updated."])
    run(RICH.replace("Hm.", "Ah.")).stdout.fnmatch_lines(["E *received: Ah."])
    stored.write_text(stored.read_text().replace("version 2", "version 3"))
    run(RICH).stdout.fnmatch_lines(["E *version 3*Upgrade pytest-advisors."])


def test_a_failed_comparison_fails_the_test_even_if_nothing_heeds_it(run):
    source = """
from contextlib import suppress
from pytest_advisors import Message, Prompt
PROMPT = Prompt(messages=[Message.user("old")])

def test_no_assert(prompt_snapshot):
    PROMPT == prompt_snapshot

def test_caught(prompt_snapshot):
    with suppress(Exception):
        assert PROMPT == prompt_snapshot.with_defaults(mask="uuid")

def test_meant_to_differ(prompt_snapshot):
    PROMPT != prompt_snapshot
"""
    run(source, "--snapshot-update").assert_outcomes(passed=3)
    result = run(source.replace("old", "newer"))
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["A comparison with prompt_snapshot failed*", "*received: newer"])


def test_a_snapshot_alone_is_no_assertion(prompt_snapshot):
    with pytest.raises(TypeError, match="compared with nothing"):
        assert prompt_snapshot(mask="uuid")


def test_a_snapshot_of_no_prompt_is_not_written_but_a_stored_one_still_passes(run, pytester):
    source = (
        "def test_it(fake_model, prompt_snapshot): assert fake_model.prompts == prompt_snapshot"
    )
    run(source, "--snapshot-update").stdout.fnmatch_lines(["*snapshot would pin nothing*"])
    (folder := pytester.path / "__snapshots__/test_it").mkdir(parents=True)
    (folder / "test_it.prompt").touch()
    run(source).assert_outcomes(passed=1)


def test_a_mask_that_hides_a_csv_field_is_warned_of(run):
    source = """
        import re
        from pytest_advisors import Message, Prompt

        def test_it(prompt_snapshot):
            prompt = Prompt(messages=[Message.user("2026-01-31 09:30:00,120,Acme")])
            assert prompt == prompt_snapshot(mask="datetime")
            assert prompt == prompt_snapshot(mask=re.compile(r'[0-9-]{10}.[0-9:]{8}'))
    """
    result = run(source, "--snapshot-update", "-Wdefault")
    result.assert_outcomes(passed=1, warnings=1)
    result.stdout.fnmatch_lines(["*test_it.py:*WeakTestWarning*took ',120' for a fraction*"])
