import pytest

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    MessageChatMemoryAdvisor,
    ModelError,
    RetryAdvisor,
    ToolCallingAdvisor,
    failure,
    reply,
    tool_call,
)
from tests.support import Blocking, Redact, RetryOnce, Shout, lines


@pytest.fixture
def waited(fake_clock):
    start = fake_clock.now
    return lambda: (fake_clock.now - start).total_seconds()


def test_waits_double_and_respect_retry_after_and_the_limit(fake_model, each_mode, waited):
    fake_model.script(failure(503), failure(429, retry_after=4), failure(500), failure(408), "Hi")
    retry = RetryAdvisor(4, delay=1, max_delay=5, jitter=0)
    each_mode(ChatClient(fake_model, [retry]), "Hi")
    assert (each_mode.delivered, waited()) == ("Hi", 1 + 4 + 4 + 5)


def test_jitter_only_lengthens_a_wait(fake_model, waited):
    fake_model.script(failure(429, retry_after=8), "Hi")
    ChatClient(fake_model, [RetryAdvisor()]).call("Hi")
    assert 8 <= waited() <= 10


def test_it_waits_without_a_fake_clock_too(fake_model, each_mode):
    fake_model.script(ModelError("Connection reset."), "Hi")
    assert each_mode(ChatClient(fake_model, [RetryAdvisor(delay=0)]), "Hi").text == "Hi"


@pytest.mark.parametrize(
    "error",
    [
        ModelError("Bad request.", 400),
        ModelError("Bad key.", 401),
        ModelError("No credit.", 429, code="insufficient_quota"),
        ModelError("Too long.", code="context_length_exceeded"),
        KeyError("A bug."),
    ],
    ids=str,
)
def test_a_lasting_error_gets_no_retry_and_no_fallback(fake_model, error, waited):
    retry = RetryAdvisor(fallbacks=FakeChatModel())
    with pytest.raises(type(error)):
        ChatClient(fake_model.script(error), [retry]).call("Hi")
    assert (len(fake_model.prompts), waited()) == (1, 0)


@pytest.mark.parametrize("inner", [Shout(), Redact(), Blocking()], ids=str)
def test_fallbacks_answer_in_order_through_the_inner_advisors(fake_model, each_mode, inner, waited):
    fake_model.script(failure(503), failure(503))
    busy, spare = FakeChatModel(failure(429, retry_after=3600)), FakeChatModel("OK")
    spare.name = "spare"
    retry = RetryAdvisor(1, fallbacks=[busy, spare], jitter=0)
    spans = each_mode(ChatClient(fake_model, [retry, inner]), "Hi").trace.spans
    assert (each_mode.delivered, waited(), spans[-1].name) == ("OK", 0.5, "spare")
    assert [span.name for span in spans].count(inner.name) == 4


def test_the_last_error_is_raised(fake_model, each_mode, waited):
    retry = RetryAdvisor(0, fallbacks=FakeChatModel(failure(529, "Overloaded.")))
    with pytest.raises(ModelError, match="Overloaded"):
        each_mode(ChatClient(fake_model.script(failure(503)), [retry]), "Hi")


@pytest.mark.parametrize("inner", [[], [Shout()], [Blocking()]], ids=str)
def test_no_retry_follows_streamed_text(fake_model, each_stream, inner, waited):
    fake_model.script(reply("ONE TWO", fail_after=1))
    with pytest.raises(ModelError):
        each_stream(ChatClient(fake_model, [RetryAdvisor(), *inner]), "Hi")
    assert each_stream.delivered.strip() == "ONE"


@pytest.mark.parametrize("step", [1, -1], ids=["held inside", "held outside"])
def test_text_that_was_held_does_not_prevent_a_retry(fake_model, each_stream, step, waited):
    fake_model.script(reply("One two", fail_after=1), "Whole")
    each_stream(ChatClient(fake_model, [RetryAdvisor(), Redact()][::step]), "Hi")
    assert each_stream.delivered == "Whole"


@pytest.mark.parametrize("retry", [RetryAdvisor(), type("Own", (RetryOnce,), {"role": "retry"})()])
def test_the_automatic_loop_goes_outside_a_retry(fake_model, fake_tools, each_mode, retry, waited):
    fake_tools.add("charge")
    fake_model.script(tool_call("charge"), failure(503), "Charged.")
    assert each_mode(ChatClient(fake_model, [retry], tools=fake_tools), "Hi").text == "Charged."
    assert len(fake_tools.calls) == 1


def test_outside_a_tool_loop_it_repeats_no_tool(fake_model, fake_tools, each_mode, waited):
    fake_tools.add("charge")
    fake_model.script(failure(503), tool_call("charge"), failure(503))
    with pytest.raises(ModelError):
        each_mode(ChatClient(fake_model, [RetryAdvisor(), ToolCallingAdvisor(fake_tools)]), "Hi")
    assert len(fake_tools.calls) == 1


def test_listed_first_it_does_not_pull_memory_into_the_loop(fake_model, fake_tools, chat_memory):
    fake_tools.add("f")
    chain = [RetryAdvisor(), MessageChatMemoryAdvisor(chat_memory)]
    fake_model.script(tool_call("f"), "Done.")
    ChatClient(fake_model, chain, tools=fake_tools).call("Hi", conversation_id="c")
    assert lines(chat_memory.get("c")) == ["user: Hi", "assistant: Done."]


@pytest.mark.parametrize(
    "settings", [{"max_retries": -1}, {"delay": 60}, {"jitter": 2}, {"fallbacks": "gpt-5"}], ids=str
)
def test_bad_settings_are_refused(settings):
    with pytest.raises((TypeError, ValueError), match=f"got {next(iter(settings.values()))!r}"):
        RetryAdvisor(**settings)
