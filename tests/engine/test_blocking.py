import asyncio
import threading

import pytest

from pytest_advisors import (
    AdvisorSkippedWarning,
    CallAdvisor,
    ChatClient,
    Chunk,
    FakeChatModel,
    InvalidAdvisor,
    ModelError,
    StreamAdvisor,
    ToolCallingAdvisor,
    Usage,
    failure,
    reply,
    tool_call,
)
from tests.support import Blocking, BlockingShout, CallOnly, Pass, Redact, StreamOnly, Writes


def streaming(function):
    return type(function.__name__, (StreamAdvisor,), {"advise_stream": staticmethod(function)})()


def test_blocking_advisors_run_in_all_modes(fake_model, each_mode):
    fake_model.script(reply("a secret", usage=(3, 1)))
    client = ChatClient(fake_model, [BlockingShout(), Redact(), Blocking(), Writes(k=1)])
    response = each_mode(client, "hi")
    assert (response.text, each_mode.delivered) == ("A ***", "A ***")
    assert (response.context, response.usage) == ({"k": 1}, Usage(3, 1))
    assert response.trace.order == ["BlockingShout", "Redact", "Blocking", "Writes"]


def test_the_missing_half_is_skipped_with_a_warning_and_a_mark(fake_model, each_mode):
    skipped, ran = ["CallOnly", "StreamOnly"][:: 1 if "stream" in each_mode.mode else -1]
    with pytest.warns(AdvisorSkippedWarning, match=f"{skipped} was skipped in {each_mode.mode}"):
        response = each_mode(ChatClient(fake_model.script("ok"), [CallOnly(), StreamOnly()]), "hi")
    assert (response.trace.skipped, response.trace.order) == ([skipped], [ran])
    assert each_mode.delivered == "ok"


@pytest.mark.parametrize("kind", [Blocking, BlockingShout])
@pytest.mark.parametrize("inside", [False, True])
def test_a_preamble_stays_out_of_the_response(fake_model, fake_tools, each_stream, kind, inside):
    fake_tools.add("f")
    fake_model.script(reply("one moment. ", tool_calls=tool_call("f")), "done now")
    advisors = [kind(), ToolCallingAdvisor(fake_tools)][:: -1 if inside else 1]
    response = each_stream(ChatClient(fake_model, [Pass(), *advisors]), "hi")
    assert response.text.lower() == "done now"
    assert each_stream.delivered.lower() == "one moment. done now"


def test_a_stream_advisor_may_buffer_a_tool_loop(fake_model, fake_tools, each_stream):
    @streaming
    def buffers(request, chain):
        yield from list(chain.next_stream(request))

    fake_tools.add("f")
    fake_model.script(reply("wait. ", tool_calls=tool_call("f")), "done")
    response = each_stream(ChatClient(fake_model, [Pass(), buffers], tools=fake_tools), "hi")
    assert (response.text, each_stream.delivered) == ("done", "wait. done")


def test_the_response_is_that_of_the_last_next_stream(fake_model, each_stream):
    @streaming
    def second_try(request, chain):
        list(chain.next_stream(request))
        yield from chain.next_stream(request.with_context(attempt=2))

    fake_model.script(reply(tool_calls=tool_call("f"), usage=(1, 1)), reply("b", usage=(2, 2)))
    response = each_stream(ChatClient(fake_model, [second_try]), "hi")
    assert (response.text, response.context, response.usage) == ("b", {"attempt": 2}, Usage(3, 3))


def test_without_next_stream_the_response_is_the_chunks_joined(fake_model, each_stream):
    @streaming
    def own(request, chain):
        return [Chunk(text=chain.mode), Chunk(text="!", finish_reason="length")]

    response = each_stream(ChatClient(fake_model, [own]), "hi", context={"k": 1})
    assert response.text == each_stream.delivered == f"{each_stream.mode}!"
    assert (response.finish_reason, response.context) == ("length", {"k": 1})


def test_an_inner_stream_left_unread_is_closed(fake_model, each_stream):
    @streaming
    def first_only(request, chain):
        yield next(chain.next_stream(request))

    response = each_stream(ChatClient(fake_model.script("one two"), [first_only]), "hi")
    assert response.text == "one "
    assert "closed early" in str(response.trace)


def test_errors_cross_the_thread(fake_model, each_mode):
    with pytest.raises(ModelError):
        each_mode(ChatClient(fake_model.script(failure(500)), [Blocking(), Blocking()]), "hi")
    assert not any(t.name.startswith("pytest-advisors") for t in threading.enumerate())


@pytest.mark.asyncio
async def test_blocking_code_leaves_the_loop_free_and_stops_after_a_cancellation():
    entered, release = threading.Event(), threading.Event()

    class Slow(CallAdvisor):
        def advise_call(self, request, chain):
            entered.set()
            release.wait(5)
            return chain.next_call(request)

    model = FakeChatModel(default="ok")
    task = asyncio.create_task(ChatClient(model, [Slow()]).acall("hi"))
    await asyncio.to_thread(entered.wait, 5)
    task.cancel()
    await asyncio.sleep(0)
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert model.prompts == []


def test_misuse_names_the_advisor(fake_model):
    @streaming
    def yields_text(request, chain):
        yield "text"

    @streaming
    def returns_response(request, chain):
        return request.reply("x")

    class Confused(CallAdvisor):
        def advise_call(self, request, chain):
            return chain.next_stream(request)

    with pytest.raises(InvalidAdvisor, match="yields_text.advise_stream yielded str"):
        list(ChatClient(fake_model, [yields_text]).stream("hi"))
    with pytest.raises(InvalidAdvisor, match="returns_response.advise_stream returned Response"):
        list(ChatClient(fake_model, [returns_response]).stream("hi"))
    with pytest.raises(InvalidAdvisor, match="Confused used next_stream in call"):
        ChatClient(fake_model, [Confused()]).call("hi")


def test_a_stream_advisors_own_tool_loop_may_pass_preambles_on(fake_model, each_stream):
    class Loop(StreamAdvisor):
        def advise_stream(self, request, chain):
            for _ in range(3):
                yield from chain.next_stream(request)

    preambles = [reply(text, tool_calls=tool_call("f")) for text in ("One. ", "Two. ")]
    response = each_stream(ChatClient(fake_model.script(*preambles, "Done."), [Loop()]), "Hi")
    assert (response.text, each_stream.delivered) == ("Done.", "One. Two. Done.")
