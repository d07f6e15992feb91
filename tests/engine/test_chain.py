import asyncio
import contextlib
import threading

import anyio
import pytest

from pytest_advisors import (
    Advisor,
    AdvisorSkippedWarning,
    ChatClient,
    Chunk,
    EventLoopRequired,
    InvalidAdvisor,
    ModelError,
    StreamDivergenceWarning,
    ToolCall,
    ToolCallFragment,
    Usage,
    failure,
    reply,
    tool_call,
)
from tests.support import (
    CallOnly,
    Chunked,
    LeakyRedact,
    Pass,
    Redact,
    RetryOnce,
    Shout,
    Writes,
    advisor,
)


def texts(caller):
    return [chunk.text for chunk in caller.chunks if chunk.text]


def test_hooks_may_be_plain_or_async_and_run_once_like_an_onion(fake_model, each_mode):
    log = []

    class Plain(Advisor):
        def before(self, request):
            log.append("plain in")
            return request.with_context(a=1)

        def after(self, response):
            log.append(f"plain out {response.text}")
            return response

    class Async(Advisor):
        async def before(self, request):
            await asyncio.sleep(0)
            log.append("async in")
            return request

        async def after(self, response):
            log.append("async out")
            return response.with_context(b=2)

    response = each_mode(ChatClient(fake_model.script("a b c"), [Plain(), Async()]), "hi")
    assert log == ["plain in", "async in", "async out", "plain out a b c"]
    assert response.context == {"a": 1, "b": 2}


def test_before_and_after_wrap_an_inherited_advise(fake_model, each_mode):
    class Both(Redact, RetryOnce):
        pass

    each_mode(ChatClient(fake_model.script(failure(500), "a secret"), [Both()]), "hi")
    assert each_mode.delivered == "a ***"


def test_chunks_arrive_live_and_the_last_has_the_finish_and_usage(fake_model, each_stream):
    fake_model.script(reply(chunks=["a", "b"], usage=(3, 2)))
    each_stream(ChatClient(fake_model, [Pass(), Writes()]), "hi")
    closing = Chunk(finish_reason="stop", usage=Usage(3, 2))
    assert each_stream.chunks == [Chunk(text="a"), Chunk(text="b"), closing]


@pytest.mark.parametrize(
    "last", [[Chunk(text="c", finish_reason="stop")], ["c", Chunk(finish_reason="stop")], ["c"]]
)
def test_any_finish_marker_gives_one_whole_response(each_stream, last):
    response = each_stream(ChatClient(Chunked("a", "b", *last)), "hi")
    assert response.text == "abc"
    assert [chunk.finish_reason for chunk in each_stream.chunks] == [None, None, None, "stop"]


def test_fragments_are_joined_by_index(each_stream):
    pieces = [(1, "b", "g", ""), (0, "a", "f", '{"x"'), (1, "", "", "{oops"), (0, "", None, ": 1}")]
    model = Chunked(*(Chunk(tool_calls=[ToolCallFragment(*piece)]) for piece in pieces))
    response = each_stream(ChatClient(model), "hi")
    assert response.tool_calls == (ToolCall("a", "f", {"x": 1}), ToolCall("b", "g", {}, "{oops"))
    assert [each.id for each in each_stream.chunks[-1].tool_calls] == ["a", "b"]
    assert response.finish_reason == "tool_calls"


def test_after_holds_chunks_so_a_split_secret_cannot_leak(fake_model, each_mode):
    fake_model.script(reply(chunks=["a sec", "ret b"]))
    response = each_mode(ChatClient(fake_model, [Pass(), Redact(), Pass()]), "hi")
    assert each_mode.delivered == response.text == "a *** b"


def test_an_unbuffered_after_lets_chunks_through(fake_model, each_stream):
    class Observer(Redact):
        buffered = False

    each_stream(ChatClient(fake_model.script("one two"), [Observer()]), "hi")
    assert texts(each_stream) == ["one ", "two"]


def test_a_held_attempt_never_reaches_the_caller(fake_model, each_mode):
    fake_model.script(reply("bad start here", fail_after=2), "good one")
    each_mode(ChatClient(fake_model, [RetryOnce()]), "hi").trace.assert_attempts("RetryOnce", 2)
    assert each_mode.delivered == "good one"


def test_an_advisors_own_answer_is_streamed(fake_model, each_mode):
    @advisor
    async def cache(request, chain):
        return request.reply("cached")

    response = each_mode(ChatClient(fake_model, [Pass(), cache]), "hi")
    assert (each_mode.delivered, response.usage, response.finish_reason) == (
        "cached",
        Usage(),
        "stop",
    )


def test_text_added_around_a_live_reply_is_no_divergence(fake_model, each_mode):
    @advisor
    async def framed(request, chain):
        await chain.emit(Chunk(text="["))
        response = await chain.next(request)
        return response.with_text(f"[{response.text}]")

    each_mode(ChatClient(fake_model.script("a b"), [Pass(), framed, Pass()]), "hi")
    assert each_mode.delivered == "[a b]"


def test_changing_streamed_text_warns_once_and_still_delivers(fake_model, each_stream):
    client = ChatClient(fake_model.script("a secret"), [Pass(), LeakyRedact(), Pass()])
    with pytest.warns(StreamDivergenceWarning, match="LeakyRedact returned 'a \\*") as caught:
        response = each_stream(client, "hi")
    assert len(caught) == 1
    assert (response.text, each_stream.delivered) == ("a ***", "a secreta ***")


def test_retrying_streamed_text_warns(fake_model, each_stream):
    retry = RetryOnce()
    retry.hold = False
    fake_model.script(reply("bad start", fail_after=1), "good", failure(503), "unseen failure")
    with pytest.warns(StreamDivergenceWarning, match="RetryOnce") as caught:
        each_stream(ChatClient(fake_model, [Pass(), retry]), "hi")
    assert (len(caught), each_stream.delivered) == (1, "bad good")
    assert each_stream(ChatClient(fake_model, [retry]), "hi").text == each_stream.delivered


def test_next_returns_what_on_chunk_emitted(fake_model, each_mode):
    seen = []

    @advisor
    async def no_b(request, chain):
        async def keep(chunk):
            seen.append((chunk.text, chunk.finish_reason))
            await chain.emit(chunk.with_text(chunk.text.replace("b", "")))

        return await chain.next(request, on_chunk=keep)

    response = each_mode(ChatClient(fake_model.script("ab"), [Shout(), no_b]), "hi")
    assert response.text == each_mode.delivered == "A"
    streamed = [("a", None), ("b", None), ("", "stop")]
    assert seen == (streamed if "stream" in each_mode.mode else [("ab", "stop")])


def test_hold_keeps_back_what_on_chunk_emits(fake_model, each_mode):
    @advisor
    async def peek(request, chain):
        response = await chain.next(request, hold=True, on_chunk=chain.emit)
        return response.with_text(response.text[::-1])

    each_mode(ChatClient(fake_model.script("ab"), [peek]), "hi")
    assert each_mode.delivered == "ba"


def test_a_preamble_precedes_the_answer_but_is_not_part_of_it(fake_model, fake_tools, each_mode):
    @advisor
    async def by_line(request, chain):
        kept = []

        async def flush_at_the_end(chunk):
            kept.append(chunk.text)
            if chunk.finish_reason:
                await chain.emit("".join(kept).upper())
                kept.clear()

        return await chain.next(request, on_chunk=flush_at_the_end)

    fake_tools.add("f", returns="x")
    fake_model.script(reply("let me look. ", tool_calls=tool_call("f")), "found it")
    response = each_mode(ChatClient(fake_model, [Pass(), by_line], tools=fake_tools), "hi")
    assert response.text == "FOUND IT"
    preamble = "LET ME LOOK. " if "stream" in each_mode.mode else ""
    assert each_mode.delivered == preamble + "FOUND IT"
    assert not any(chunk.tool_calls for chunk in each_mode.chunks)


def test_usage_is_summed_over_next_and_ask(fake_model, fake_judge, each_mode):
    @advisor
    async def twice(request, chain):
        await chain.next(request, hold=True)
        await chain.ask(fake_judge, "{x}", params={"x": "side"}, system="s")
        await chain.ask(ChatClient(fake_judge, [Pass(name="Side")]), "again")
        return (await chain.next(request)).with_usage(Usage(1, 1))

    fake_model.script(reply("a", usage=(10, 2)), reply("b", usage=(20, 5)))
    fake_judge.script(reply("c", usage=(100, 0)), reply("d", usage=(1000, 0)))
    response = each_mode(ChatClient(fake_model, [Pass(), twice]), "hi")
    assert response.usage == Usage(1130, 7)
    assert [c.usage for c in each_mode.chunks if c.usage] in ([], [response.usage])
    assert response.trace.order == ["Pass", "twice"]
    assert fake_judge.prompts[0].user_text == "side"


def test_usage_spent_inside_a_failed_attempt_counts(fake_model, fake_tools, each_mode):
    fake_tools.add("f")
    asks = reply(tool_calls=tool_call("f"), usage=(10, 0))
    fake_model.script(asks, failure(500), reply("ok", usage=(5, 1)))
    assert each_mode(ChatClient(fake_model, [RetryOnce()], tools=fake_tools), "hi").usage == Usage(
        15, 1
    )


def test_usage_set_after_a_single_call_is_kept_and_a_fresh_reply_gets_it(fake_model):
    @advisor
    async def surcharge(request, chain):
        return (await chain.next(request)).with_usage(Usage(9, 9))

    @advisor
    async def replace(request, chain):
        await chain.next(request)
        return request.reply("other")

    assert ChatClient(fake_model.script("a"), [replace, surcharge]).call("hi").usage == Usage(9, 9)


def test_run_frees_the_loop_only_in_the_async_modes(fake_model, each_mode):
    async def double(n):
        return 2 * n

    @advisor
    async def probe(request, chain):
        off_thread = await chain.run(threading.get_ident) != threading.get_ident()
        values = {"off": off_thread, "four": await chain.run(double, 2), "mode": chain.mode}
        return await chain.next(request.with_context(**values))

    context = each_mode(ChatClient(fake_model.script("ok"), [probe]), "hi").context
    assert context == {"off": each_mode.mode[0] == "a", "four": 4, "mode": each_mode.mode}


def test_stop_iteration_from_a_function_does_not_hang(fake_model, each_mode):
    @advisor
    async def spent(request, chain):
        return await chain.run(next, iter(()))

    with pytest.raises(RuntimeError, match="raised StopIteration"):
        each_mode(ChatClient(fake_model, [spent]), "hi")


@pytest.mark.asyncio
async def test_sync_modes_work_inside_a_running_loop(fake_model):
    client = ChatClient(fake_model.script("one", "two"), [Pass()])
    assert client.call("hi").text == "one"
    assert "".join(chunk.text for chunk in client.stream("hi")) == "two"
    await asyncio.sleep(0.001)


@pytest.mark.asyncio
@pytest.mark.parametrize("mode", ["call", "stream"])
@pytest.mark.parametrize("wait", ["sleep", "future", "anyio"])
async def test_needing_a_loop_names_the_advisor(fake_model, mode, wait):
    future = asyncio.get_running_loop().create_future()
    waits = {
        "sleep": lambda: asyncio.sleep(1),
        "future": lambda: future,
        "anyio": lambda: anyio.sleep(1),
    }

    @advisor
    async def waiter(request, chain):
        await waits[wait]()

    with pytest.raises(EventLoopRequired, match=r"^waiter needs a running event loop.*acall"):
        list(getattr(ChatClient(fake_model, [Pass(), waiter]), mode)("hi"))


def test_errors_pass_out_unwrapped(fake_model, each_mode):
    with pytest.raises(ModelError) as caught:
        each_mode(ChatClient(fake_model.script(failure(429)), [Redact(), Shout()]), "hi")
    assert caught.value.status == 429


class NoReturn(Advisor):
    def before(self, request):
        request.with_context(a=1)


class AfterText(Advisor):
    def after(self, response):
        return response.text


@advisor
async def no_await(request, chain):
    return chain.next(request)


@advisor
async def passes_text(request, chain):
    return await chain.next(request.user_text)


@advisor
async def emits_none(request, chain):
    await chain.emit(None)


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (NoReturn(), "NoReturn.before returned NoneType, not a Request. Is a `return` missing"),
        (AfterText(), "AfterText.after returned str, not a Response"),
        (no_await, "no_await returned coroutine, not a Response. Is an `await` missing"),
        (passes_text, "passes_text passed on str, not a Request"),
        (emits_none, "emits_none emitted NoneType"),
    ],
)
def test_a_wrong_type_names_the_advisor(fake_model, each_mode, faulty, message):
    fake_model.default = "ok"
    with pytest.raises(InvalidAdvisor, match=message):
        each_mode(ChatClient(fake_model, [Pass(), faulty]), "hi")


@pytest.mark.parametrize("first", ["a draft", reply("cut off here", fail_after=1)], ids=repr)
def test_a_retry_warns_though_a_tool_round_follows(fake_model, fake_tools, each_stream, first):
    async def Again(request, chain):
        with contextlib.suppress(ModelError):
            await chain.next(request)
        return await chain.next(request)

    fake_tools.add("f")
    fake_model.script(first, reply("Hm. ", tool_calls=tool_call("f")), "ok")
    with pytest.warns(StreamDivergenceWarning, match="Again returned 'ok'"):
        each_stream(ChatClient(fake_model, [advisor(Again)], tools=fake_tools), "Hi")


def test_an_advisor_cannot_swallow_a_warning_that_is_an_error(fake_model, each_stream):
    async def Fallback(request, chain):
        try:
            return await chain.next(request)
        except Exception:
            return request.reply("Sorry.")

    with pytest.raises(AdvisorSkippedWarning):
        each_stream(ChatClient(fake_model, [advisor(Fallback), CallOnly()]), "Hi")


def test_gathering_needs_a_loop_whatever_ran_before(fake_model):
    async def Gathers(request, chain):
        return await asyncio.gather()

    asyncio.run(asyncio.sleep(0))
    with pytest.raises(EventLoopRequired, match="Gathers"):
        ChatClient(fake_model, [advisor(Gathers)]).call("Hi")


@pytest.mark.parametrize("first", ["a draft", reply("Hm.", tool_calls=tool_call("f"))], ids=repr)
def test_after_a_held_tap_the_next_attempt_streams_live(fake_model, each_stream, first):
    async def Peeks(request, chain):
        await chain.emit("So: ")
        await chain.next(request, hold=True, on_chunk=chain.emit)
        response = await chain.next(request)
        return response.with_text(f"So: {response.text}")

    fake_model.script(first, "one two")
    trace = each_stream(ChatClient(fake_model, [advisor(Peeks)]), "Hi").trace
    assert [chunk.text for chunk in each_stream.chunks] == ["So: ", "one ", "two", ""]
    assert trace.spans[0].held


def test_an_answer_already_streamed_after_a_preamble_adds_no_chunk(
    fake_model, fake_tools, each_stream
):
    fake_tools.add("f")
    fake_model.script(reply(chunks=["Hm."], tool_calls=tool_call("f")), reply(chunks=["ok"]))
    each_stream(ChatClient(fake_model, tools=fake_tools), "Hi")
    assert [chunk.text for chunk in each_stream.chunks] == ["Hm.", "ok", ""]
