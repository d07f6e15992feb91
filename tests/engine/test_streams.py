import asyncio
import contextvars
import gc

import pytest

from pytest_advisors import ChatClient, FakeChatModel, MessageChatMemoryAdvisor, ModelError
from tests.support import Blocking, Chunked, Pass, RetryOnce, Shout, advisor, lines


def cleaning(log):
    @advisor
    async def cleanup(request, chain):
        try:
            response = await chain.next(request)
            log.append("went on")
            return response
        except asyncio.CancelledError:
            log.append("cancelled")
            raise
        finally:
            await chain.run(log.append, "finally")

    return cleanup


@pytest.mark.parametrize("between", [Pass, Shout, Blocking])
def test_closing_a_stream_stops_all_work(chat_memory, between):
    log, model = [], Chunked("a", "b", "c")
    advisors = [MessageChatMemoryAdvisor(chat_memory), cleaning(log), between(), cleaning(log)]
    with ChatClient(model, advisors).stream("hi", conversation_id="c") as stream:
        next(stream)
    assert (model.sent, model.closed, log) == (1, True, ["cancelled", "finally"] * 2)
    assert (list(stream), chat_memory.get("c")) == ([], [])
    with pytest.raises(RuntimeError, match="not been read to its end"):
        _ = stream.response
    ChatClient(model, advisors).call("next", conversation_id="c")
    assert lines(chat_memory.get("c"))[0] == "user: next"


@pytest.mark.asyncio
@pytest.mark.parametrize("between", [Pass, Shout, Blocking])
async def test_an_async_stream_advances_only_when_asked_and_closes(between):
    log, model = [], Chunked("a", "b", "c")
    async with ChatClient(model, [cleaning(log), between(), cleaning(log)]).astream("hi") as stream:
        await anext(stream)
        await asyncio.sleep(0.01)
        assert model.sent == 1
    assert (model.sent, model.closed, log) == (1, True, ["cancelled", "finally"] * 2)
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_a_drained_stream_cancels_nothing(fake_model, each_mode):
    log = []
    each_mode(ChatClient(fake_model.script("a b"), [cleaning(log)]), "hi")
    assert log == ["went on", "finally"]


def test_an_unread_stream_runs_nothing(fake_model):
    ChatClient(fake_model).stream("hi").close()
    assert fake_model.prompts == []


@pytest.mark.asyncio
async def test_a_dropped_stream_is_closed():
    sync_model, async_model = Chunked("a", "b"), Chunked("a", "b")
    next(ChatClient(sync_model).stream("hi"))
    await anext(ChatClient(async_model).astream("hi"))
    assert sync_model.closed
    gc.collect()
    await asyncio.sleep(0.01)
    assert async_model.closed


@pytest.mark.asyncio
async def test_a_timeout_in_an_advisor_never_cancels_the_caller():
    @advisor
    async def deadline(request, chain):
        try:
            async with asyncio.timeout(0.01):
                return await chain.next(request)
        except TimeoutError:
            return request.reply("a... too slow")

    received = []
    async for chunk in ChatClient(Chunked("a", "b"), [deadline]).astream("hi"):
        received.append(chunk.text)
        await asyncio.sleep(0.03)
    assert received == ["a", "... too slow", ""]


@pytest.mark.asyncio
@pytest.mark.parametrize("between", [Pass, Blocking])
@pytest.mark.parametrize("mode", ["acall", "astream"])
async def test_cancelling_the_caller_cancels_the_run(between, mode):
    log, waiting = [], asyncio.Event()

    async def never(prompt):
        waiting.set()
        await asyncio.Event().wait()

    client = ChatClient(FakeChatModel(never), [cleaning(log), between(), cleaning(log)])
    call = client.acall("hi") if mode == "acall" else anext(client.astream("hi"))
    task = asyncio.ensure_future(call)
    await waiting.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert log == ["cancelled", "finally"] * 2
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.asyncio
async def test_closing_survives_an_emit_and_reports_an_error_in_finally():
    @advisor
    async def goodbye(request, chain):
        try:
            return await chain.next(request)
        finally:
            await chain.emit("bye")

    @advisor
    async def broken(request, chain):
        try:
            return await chain.next(request)
        finally:
            raise OSError("cleanup failed")

    client = ChatClient(Chunked("a", "b"), [broken, goodbye])
    with pytest.raises(OSError, match="cleanup failed"), client.stream("hi") as stream:
        next(stream)
    with pytest.raises(OSError, match="cleanup failed"):
        async with client.astream("hi") as stream:
            await anext(stream)


def test_context_variables_reach_advisors_and_do_not_leak_between_chunks():
    variable = contextvars.ContextVar("variable")

    @advisor
    async def sets(request, chain):
        variable.set(variable.get() + " inner")
        return await chain.next(request.with_context(seen=variable.get()))

    variable.set("outer")
    stream = ChatClient(Chunked("a", "b"), [sets]).stream("hi")
    assert {variable.get() for _ in stream} == {"outer"}
    assert stream.response.context == {"seen": "outer inner"}


def test_a_failed_fallback_keeps_the_first_error_as_its_context(each_mode):
    fallback = RetryOnce()
    fallback.hold = False
    errors = iter([ModelError("first"), ModelError("second")])

    def failing(prompt):
        raise next(errors)

    with pytest.raises(ModelError, match="second") as caught:
        each_mode(ChatClient(FakeChatModel(failing, failing), [fallback]), "hi")
    assert "first" in str(caught.value.__context__)
