"""No value equals a string, so a test that says it does not could never fail."""

import json
import pickle
import re
import unittest
from uuid import UUID

import pytest
from syrupy.extensions.amber import AmberDataSerializer

from pytest_advisors import (
    Advisor,
    ChatClient,
    Chunk,
    Document,
    FakeChatModel,
    Finding,
    Media,
    Message,
    ModeCaller,
    Opaque,
    Prompt,
    Tool,
    ToolCall,
    ToolCallFragment,
    WeakTestWarning,
    audit,
    lint_chain,
    tool_call,
)
from pytest_advisors.providers._http import raw_request
from pytest_advisors.retrieval._vector_store import Search
from pytest_advisors.values._vain_comparisons import CheckedList

pytestmark = pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")

PROMPT = Prompt(messages=[Message.user("My secret is x")])
HOLDERS = [
    (PROMPT, "any\\('secret' in each for"),
    (PROMPT.messages[0], "any\\('secret' in each for"),
    (Message.user("secret"), "Use its .text"),
    (Chunk(reasoning="a secret"), "Search inside"),
    (Document("A secret plan"), "Search inside"),
    (Document("A plan", id="secret"), "Use its .id"),
    (Tool(name="secret"), "Use its .name"),
    (ToolCall("1", "secret"), "Use its .name"),
    (ToolCall("1", "mail", {"body": "the secret"}), "Search inside"),
    (Search("the secret"), "Search inside"),
    (raw_request("POST", "/", "/", {}, b'{"input": "a secret"}'), "Search inside"),
    (Finding("secret", (), "", ""), "Use its .code"),
    (Finding("Secret", (), "", ""), "Use its .code"),
]


@pytest.mark.parametrize(("value", "fix"), HOLDERS)
def test_a_list_cannot_be_said_to_lack_what_an_item_holds(value, fix):
    told = f"This {type(value).__name__} holds 'secret'.*{fix}"
    assert "other" not in CheckedList([value])
    with pytest.raises(TypeError, match=told):
        assert "secret" not in CheckedList([value])
    with pytest.warns(WeakTestWarning, match=told):
        assert "secret" not in [value]
    with pytest.warns(WeakTestWarning, match=told):
        assert value != "secret"


def test_each_of_our_lists_is_checked(fake_llm_api, fake_model, fake_tools, fake_vector_store):
    caller, model = ModeCaller("stream", None), FakeChatModel()
    caller(ChatClient(model.script("ok")), "Hi")
    lists = [
        *(fake_llm_api.requests, fake_model.prompts, fake_tools.calls, caller.chunks),
        *(fake_vector_store.searches, lint_chain([Advisor()])),
        audit(ChatClient, replay=[{}]).findings,
    ]
    assert set(map(type, lists)) == {CheckedList}


def test_a_checked_list_is_stored_as_a_plain_one(fake_tools):
    assert AmberDataSerializer.serialize(fake_tools.calls) == AmberDataSerializer.serialize([])
    assert pickle.loads(pickle.dumps(CheckedList([PROMPT]))) == [PROMPT]


def test_a_test_s_own_list_may_mix_values_and_text():
    with pytest.warns(WeakTestWarning):
        assert "secret" in [PROMPT, "secret"]


NOTE = json.dumps({"note": 'Müller 🙂 said "hi":\n4711'})
ESCAPED = ["Müller", "🙂", '"hi"', ":\n4711", re.compile("M.ller"), re.compile(r"\b4711\b")]


@pytest.mark.parametrize("wanted", ESCAPED)
def test_text_that_json_escaped_is_not_found_in_silence(wanted):
    prompt = Prompt(messages=[Message.user(f"Found: {NOTE}")])
    assert "Möller" not in prompt
    with pytest.warns(WeakTestWarning, match="as JSON escapes it"):
        assert wanted not in prompt


@pytest.mark.parametrize("text", [r"Open C:\new\t\users", r"Solve \frac{1}{2}", r'"\\\underline'])
def test_a_path_or_a_formula_is_not_taken_for_json(text):
    assert re.compile(r"[\n\t\f]") not in Message.user(text)


def test_a_stray_quote_does_not_hide_an_escaped_letter():
    with pytest.warns(WeakTestWarning, match="as JSON escapes it"):
        assert "Müller" not in Message.user(f'A 5" nail: {NOTE}')


@pytest.mark.parametrize("wanted", ESCAPED)
def test_a_request_is_searched_as_the_provider_reads_it(wanted):
    def posted(body):
        return raw_request("POST", "http://127.0.0.1/v1", "/v1", {}, body.encode())

    assert wanted in posted(NOTE)
    assert re.compile(r"\b471\b") not in posted(NOTE)
    with pytest.warns(WeakTestWarning, match="as JSON escapes it"):
        assert wanted not in posted(json.dumps({"content": NOTE}))


def test_a_request_is_searched_for_bytes_too():
    assert b"secret" in raw_request("POST", "/", "/", {}, b'{"input": "a secret"}')


@pytest.mark.parametrize("text", ["Sorry", ""])
def test_a_response_cannot_be_said_to_differ_from_its_text(text):
    assert ChatClient(FakeChatModel("Fine")).call("Hi") != text
    with pytest.warns(WeakTestWarning, match=r"Use its \.text"):
        assert ChatClient(FakeChatModel(text)).call("Hi") != text


def test_so_with_unittest():
    with pytest.warns(WeakTestWarning, match="holds 'secret'"):
        unittest.TestCase().assertNotIn("secret", [PROMPT])  # noqa: PT009


def test_an_application_may_compare_what_it_likes():
    is_the_end = eval("lambda item: item == '[DONE]'", {"__file__": "app.py"})
    assert is_the_end(Chunk(text="[DONE]")) is False


def test_findings_still_compare_and_hash():
    one, same, other = (Finding(code, (), "", "") for code in "aab")
    assert len({one, same, other}) == 2


def test_a_request_holds_text_that_json_escaped():
    assert 'é "x"' in raw_request("POST", "/", "/", {}, rb'["\u00e9 \"x\""]')


def test_a_scripted_call_cannot_be_said_to_differ_from_the_one_that_ran(fake_model, fake_tools):
    fake_tools.add("refund")
    call = tool_call("refund", order="A-17")
    ChatClient(fake_model.script(call, "ok"), tools=fake_tools).call("Refund it")
    with pytest.raises(TypeError, match="has no id"):
        assert call not in fake_tools.calls
    with pytest.raises(TypeError, match="has no id"):
        assert tool_call("refund") not in fake_tools.calls
    assert "refund" in fake_tools.calls[0]
    assert tool_call("refund", order="B-2") not in fake_tools.calls
    assert ToolCall("call_2", "refund", {"order": "A-17"}) not in fake_tools.calls


def test_a_document_cannot_be_said_to_differ_from_its_hit(fake_vector_store):
    fake_vector_store.add([secret := Document("Prices")])
    hits = fake_vector_store.search("Prices")
    assert Document("Hours") not in hits
    with pytest.warns(WeakTestWarning, match="Compare their ids"):
        assert secret not in hits


def test_in_takes_a_pattern_or_a_message():
    assert re.compile("sec.et") in PROMPT
    assert re.compile(r"\d") not in PROMPT
    assert Message.user("My secret is x") in PROMPT


def test_nothing_differs_from_a_snapshot_that_is_missing(run):
    source = """
from pytest_advisors import Prompt
def test_it(prompt_snapshot):
    assert Prompt() != prompt_snapshot
"""
    run(source).stdout.fnmatch_lines(["E *There is no snapshot yet*"])


def test_a_tool_cannot_change_the_record_of_its_call(fake_model, fake_tools):
    fake_tools.add("mail", returns=lambda to: to.pop())
    ChatClient(fake_model.script(tool_call("mail", to=["eve"]), "ok"), tools=fake_tools).call("Hi")
    assert "eve" in fake_tools.calls[0]
    assert "eve" in fake_model.prompts[-1].messages[1]


@pytest.mark.parametrize("wanted", [41, UUID(int=1), ["secret"], b"secret", Document("secret")])
def test_in_refuses_what_is_not_text(wanted):
    with pytest.raises(TypeError, match=f"never find this {type(wanted).__name__}"):
        assert wanted not in PROMPT


def test_in_refuses_a_pattern_of_bytes():
    with pytest.raises(TypeError, match="Compile the pattern from a str"):
        assert re.compile(b"secret") not in PROMPT


@pytest.mark.parametrize("wanted", [41, UUID(int=1), re.compile("4.")])
def test_our_lists_refuse_an_id_or_a_pattern_that_a_value_holds(wanted):
    prompts = CheckedList([Prompt(messages=[Message.user(f"41 {UUID(int=1)}")])])
    with pytest.raises(TypeError, match="Search inside each"):
        assert wanted not in prompts


@pytest.mark.parametrize(
    "part", [Media(url="https://example.com/?key=otter"), Opaque("openai", {"name": "otter"})]
)
def test_text_beside_what_was_said_is_not_missed_in_silence(part):
    message = Message(role="user", parts=["Hi", part])
    for value in (message, Prompt(messages=[message])):
        assert "beaver" not in value
        with pytest.warns(WeakTestWarning, match="but it is there in an attachment's name"):
            assert "otter" not in value


@pytest.mark.parametrize(
    "held",
    [
        {"tool_calls": [ToolCallFragment(0, arguments='{"animal": "otter')]},
        {"tool_started": ToolCall("1", "find", {"animal": "otter"})},
        {"tool_result": Message.tool("1", "An otter.")},
    ],
    ids=lambda held: next(iter(held)),
)
def test_a_tool_s_text_in_a_chunk_is_not_missed_in_silence(held):
    with pytest.warns(WeakTestWarning, match="but it is there in a tool's call or result"):
        assert "otter" not in Chunk(**held)


def test_a_fake_model_is_not_searched(fake_model):
    with pytest.raises(TypeError, match=r"for each in fake_model\.prompts"):
        assert "secret" not in fake_model


def test_a_value_may_be_told_from_a_number_or_a_pattern_of_bytes():
    assert Message.user("0 left") not in (None, 0, re.compile(b"left"))


def test_system_text_does_not_hide_a_second_message_in_silence():
    one, two = Message.system("Be brief."), Message.system("We guarantee it.")
    assert Prompt(messages=[one]).system_text == "Be brief."
    with pytest.warns(WeakTestWarning, match="only the first of 2 system messages"):
        assert "guarantee" not in Prompt(messages=[one, two]).system_text


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_user_text_does_not_hide_the_rest_of_a_question_in_silence():
    ticket, question = Message.user("From ada@example.com"), Message.user("Reply to it.")
    later_turn = Prompt(messages=[ticket, Message.assistant("Noted."), question])
    assert "@" not in later_turn.user_text
    prompt = Prompt(messages=[ticket, question])
    is_plain = "/raw" not in prompt.user_text  # As in a rule or an advisor.
    assert (is_plain, prompt.user_text) == (True, "Reply to it.")
    with pytest.warns(WeakTestWarning, match="only the last user message"):
        assert "@" not in prompt.user_text


def test_a_function_is_never_among_a_prompt_s_tools(fake_model):
    def refund(): ...

    ChatClient(fake_model.script("ok"), tools=[refund]).call("Hi")
    with pytest.warns(WeakTestWarning, match="No Tool equals its plain function"):
        assert refund not in fake_model.prompts[0].tools


def test_a_request_holds_what_its_address_encodes():
    request = raw_request("POST", "http://127.0.0.1/v1?to=Ada+L%40example.com", "/v1", {})
    assert "Ada L@example.com" in request
    assert "bob@example.com" not in request
