import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    FakeClock,
    InvalidPrompt,
    Message,
    ModelError,
    Prompt,
    Response,
    ScriptExhausted,
    ToolCall,
    Usage,
    Verdict,
    failure,
    reply,
    tool_call,
)
from tests.support import Pass, RetryOnce

HI = Prompt(messages=[Message.user("Hi")])
ASKED = Message.assistant(tool_calls=[ToolCall("1", "f")])


def test_rules_come_before_the_queue_and_the_default_last(each_mode):
    model = FakeChatModel("queued", default="default")
    model.when("refund").reply("first", "repeats").when(re.compile(r"\d")).reply("pattern")
    model.when(lambda prompt: prompt.system_text).reply("predicate")
    client = ChatClient(model)
    texts = [
        each_mode(client, text).text for text in ("refund 1", "refund", "refund", "7", "a", "b")
    ]
    assert texts == ["first", "repeats", "repeats", "pattern", "queued", "default"]
    assert each_mode(client, "c", system="s").text == "predicate"


def test_every_kind_of_reply(each_mode):
    async def computed(prompt):
        return {"echo": prompt.user_text}

    said = Message.assistant("said")
    model = FakeChatModel([1], Verdict(1), computed, said, Response(message=said), KeyError("k"))
    texts = [each_mode(ChatClient(model), "你好").text for _ in range(5)]
    assert texts == ["[1]", '{"score": 1.0, "feedback": ""}', '{"echo": "你好"}', "said", "said"]
    with pytest.raises(KeyError):
        each_mode(ChatClient(model), "Hi")


def test_streams_come_in_the_same_pieces_sync_and_async():
    async def collect(chunks):
        return [chunk async for chunk in chunks]

    scripted = reply("Hello", tool_calls=tool_call("f", name="a b"), usage=(3, 4))
    chunks = list(FakeChatModel(scripted).stream(HI))
    assert chunks == asyncio.run(collect(FakeChatModel(scripted).astream(HI)))
    assert [chunk.text for chunk in chunks if chunk.text] == ["He", "llo"]
    pieces = [(each.id, each.arguments) for chunk in chunks for each in chunk.tool_calls]
    assert pieces == [("call_1", ""), (None, '{"name": '), (None, '"a '), (None, 'b"}')]
    assert [chunk.usage for chunk in chunks] == [None] * 6 + [Usage(3, 4)]


def test_failures(each_mode):
    model = FakeChatModel(failure(429), reply("cut off in the middle", fail_after=2))
    for status in (429, None):
        with pytest.raises(ModelError) as caught:
            each_mode(ChatClient(model), "Hi")
        assert caught.value.status == status
    assert each_mode.delivered == ("cut off " if "stream" in each_mode.mode else "")
    assert len(model.prompts) == 2


def test_tokens_are_counted_the_same_way_every_time():
    assert FakeChatModel("12345").call(HI).usage == Usage(1, 2)


def test_a_delay_moves_the_clock(fake_model, fake_clock):
    trace = ChatClient(fake_model.script(reply("a", delay=3600))).call("Hi").trace
    assert (fake_clock.now, trace.root.seconds) == (datetime(2026, 1, 1, 1, tzinfo=UTC), 3600)
    with pytest.raises(ValueError, match="only advances"):
        fake_clock.advance(timedelta(-1))
    with pytest.raises(ValueError, match="Give the time a zone"):
        FakeClock(datetime(2026, 1, 1))


def test_running_out_says_which_call_who_made_it_and_what_did_not_match():
    model = FakeChatModel("one").when("Refund").reply("x").when(re.compile("^a")).reply("y")
    client = ChatClient(model, [Pass(), RetryOnce()])
    client.call("Hi")
    with pytest.raises(ScriptExhausted) as caught:
        client.call("my refund")
    assert str(caught.value) == (
        "FakeChatModel has no reply for call 2, made by RetryOnce (Pass > RetryOnce).\n"
        "Scripted replies: 1 given, 0 left.\n"
        "Rules that did not match:\n"
        "  when('Refund'): only the letter case differs\n"
        "  when(re.compile('^a'))\n"
        "Prompt:\n  [user]\n    my refund\n"
        "Add a reply with .script(...), a rule with .when(...).reply(...), or a default."
    )


@pytest.mark.parametrize(
    ("messages", "fault"),
    [
        ([Message.tool("1", "r")], "no such call"),
        ([ASKED, Message.user("q"), Message.tool("1", "r")], "has no result"),
        ([ASKED, *[Message.tool("1", "r")] * 2], "message 3 is the result"),
        ([Message.assistant(tool_calls=ASKED.tool_calls * 2)], "the same id"),
        ([Message.user("x" * 41)], "11 tokens, and the context window is 10"),
    ],
)
def test_it_is_as_strict_as_a_provider(messages, fault):
    model = FakeChatModel("ok", context_window=10)
    with pytest.raises(InvalidPrompt, match=fault):
        model.call(Prompt(messages=messages))
    assert model.call(Prompt(messages=[Message.user("x" * 40)])).text == "ok"
    with pytest.raises(AssertionError, match="InvalidPrompt was raised, and something caught it"):
        model.verify()


def test_verify_lists_unused_replies():
    model = FakeChatModel("used", failure(429), lambda prompt: "", *"abcdefghij")
    model.call(HI)
    with pytest.raises(AssertionError) as caught:
        model.verify()
    assert re.match(
        r"(?s)FakeChatModel got 1 call, and left 12 of 13 scripted replies unused.\nUnused:\n"
        r"  failure\(429\)\n  <lambda> on line \d+\n  'a'.*… and 2 more\nLast prompt:.*Hi",
        str(caught.value),
    )
    assert repr(model) == "<FakeChatModel: 1 call, 12 scripted left>"


def test_threads_never_get_the_same_reply():
    model = FakeChatModel(*map(str, range(400)))
    with ThreadPoolExecutor(8) as pool:
        assert len({each.text for each in pool.map(model.call, [HI] * 400)}) == 400


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: FakeChatModel(42), "42 is not a reply"),
        (lambda: FakeChatModel([tool_call("a")]), "A list is one JSON reply"),
        (lambda: FakeChatModel().when(3), "when takes text"),
        (lambda: FakeChatModel().call("Hi"), "takes a Prompt"),
        (lambda: reply("ab", chunks=["a"]), "chunks join to 'a'"),
        (lambda: reply("a", usage=5), "usage is"),
        (lambda: reply("a", delay=-1), "delay is in seconds"),
        (lambda: failure(200), "from 400 to 599"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse()


def test_an_exception_class_is_raised_without_the_prompt_as_its_text():
    with pytest.raises(TimeoutError, match=r"^Scripted failure\.$"):
        ChatClient(FakeChatModel(TimeoutError)).call("Hi")


def test_an_unused_exception_class_is_listed_by_its_name():
    with pytest.raises(AssertionError, match="Unused:\n  TimeoutError"):
        FakeChatModel(TimeoutError).verify()
