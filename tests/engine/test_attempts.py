"""Attempts are independent, and advisors get what they need through the chain's public methods."""

import asyncio
import contextvars
import gc

import pytest

import pytest_advisors as pa
from pytest_advisors.engine._run import transforming
from tests.support import Pass, Shout, advisor, python


class Echo(pa.ChatModel):
    def call(self, prompt):
        raise NotImplementedError

    async def astream(self, prompt):
        for letter in prompt.user_text:
            await asyncio.sleep(0)
            yield pa.Chunk(text=letter)


def heard(*advisors):
    async def read():
        return "".join([each.text async for each in pa.ChatClient(Echo(), advisors).astream("q")])

    return asyncio.run(read())


def look() -> str:
    return "x"


def test_tapped_attempts_at_once_each_get_their_own_text():
    @advisor
    async def both(request, chain):
        asked = (request.with_user_text(text) for text in ("ab", "uvwxyz"))
        responses = await asyncio.gather(
            *(chain.next(each, hold=True, on_chunk=chain.emit) for each in asked)
        )
        return request.reply("+".join(each.text for each in responses))

    assert heard(both, Pass()) == "ab+uvwxyz"


def test_a_live_attempt_streams_while_a_held_one_runs_beside_it():
    @advisor
    async def with_a_spare(request, chain):
        spare = chain.next(request.with_user_text("spare draft"), hold=True, on_chunk=chain.emit)
        return (await asyncio.gather(chain.next(request.with_user_text("live")), spare))[0]

    assert heard(with_a_spare) == "live"


def test_what_an_advisor_emits_beside_a_held_attempt_goes_to_the_caller():
    @advisor
    async def patient(request, chain):
        task = asyncio.create_task(chain.next(request, hold=True, on_chunk=chain.emit))
        await asyncio.sleep(0)
        await chain.emit("Wait. ")
        return request.reply(f"Wait. {(await task).text}")

    assert heard(patient) == "Wait. q"


def test_kept_state_lasts_for_one_tool_loop_and_no_longer(each_mode):
    seen = []

    @advisor
    async def counting(request, chain):
        seen.append(chain.kept)
        chain.keep((chain.kept or 0) + 1)
        return await chain.next(request)

    @advisor
    async def again(request, chain):
        with pytest.raises(pa.ToolLoopLimit):
            await chain.next(request, hold=True)
        return await chain.next(request)

    model = pa.FakeChatModel(*[pa.tool_call("look")] * 3, "Done.")
    each_mode(pa.ChatClient(model, [again, pa.ToolCallingAdvisor([look], 2), counting]), "q")
    assert seen == [None, 1, None, 1]


def test_only_the_chosen_attempt_s_actions_run_and_only_on_success():
    done = []

    @advisor
    async def noting(request, chain):
        chain.on_success(lambda response: done.append(request.user_text))
        return await chain.next(request)

    @advisor
    async def first_of_two(request, chain):
        first = await chain.next(request.with_user_text("first"))
        await chain.next(request.with_user_text("second"))
        return first

    client = pa.ChatClient(pa.FakeChatModel(default="text"), [first_of_two, noting])
    with pytest.raises(pa.OutputError):
        client.call("q", output=pa.Verdict)
    assert done == []
    client.call("q")
    assert done == ["first"]


def changing_on_success(change):
    @advisor
    async def late(request, chain):
        chain.on_success(lambda response: response.with_text(change(response.text)))
        return await chain.next(request, hold=True)

    return pa.ChatClient(pa.FakeChatModel("The key is otter."), [late])


def test_an_action_that_changes_streamed_text_is_warned_of():
    def build():
        return changing_on_success(lambda text: text.replace("otter", "***"))

    assert build().call("q").text == "The key is ***."
    with pytest.warns(pa.StreamDivergenceWarning, match="late returned .* An on_success action"):
        list(build().stream("q"))
    with pytest.raises(AssertionError, match=r"(?s)part at late.* An on_success action"):
        pa.assert_stream_parity(build, "q")


def test_parity_names_an_action_that_adds_text_to_the_response_alone():
    with pytest.raises(AssertionError, match="What late adds in on_success reaches no stream"):
        pa.assert_stream_parity(lambda: changing_on_success(lambda text: f"{text} Saved."), "q")


def test_an_action_may_add_to_the_text_and_emit_that(each_mode):
    @advisor
    async def footer(request, chain):
        async def add(response):
            await chain.emit(" Saved.")
            return response.with_text(f"{response.text} Saved.")

        chain.on_success(add)
        return await chain.next(request)

    response = each_mode(pa.ChatClient(pa.FakeChatModel("Hello."), [Pass(), footer]), "q")
    assert each_mode.delivered == response.text == "Hello. Saved."


def test_reasoning_streams_first_and_is_held_with_its_draft(each_mode):
    drafts = [pa.reply("Bad.", reasoning="Rash."), pa.reply("Good.", reasoning="With care.")]
    judge = pa.LlmJudgeAdvisor(pa.FakeChatModel({"score": 0}, {"score": 1}))
    response = each_mode(pa.ChatClient(pa.FakeChatModel(*drafts), [judge]), "q")
    assert (each_mode.delivered, response.message.reasoning) == ("Good.", "With care.")
    pieces = [each.reasoning or each.text for each in each_mode.chunks[:-1]]
    assert pieces == (["With care.", "Good."] if each_mode.chunks else [])


def test_a_tap_that_rewrites_reasoning_rewrites_the_response_too(each_mode):
    @advisor
    async def loud(request, chain):
        async def relay(chunk):
            await chain.emit(pa.Chunk(text=chunk.text, reasoning=chunk.reasoning.upper()))

        return await chain.next(request, on_chunk=relay)

    client = pa.ChatClient(pa.FakeChatModel(pa.reply("Yes.", reasoning="let me see")), [loud])
    assert each_mode(client, "q").message.parts == (pa.Reasoning("LET ME SEE"), "Yes.")


def test_a_blocking_advisor_s_context_variable_reaches_inner_layers(each_mode):
    tenant = contextvars.ContextVar("tenant", default="public")

    class Tenant(pa.CallAdvisor, pa.StreamAdvisor):
        def advise_call(self, request, chain):
            token = tenant.set("acme")
            try:
                return chain.next_call(request)
            finally:
                tenant.reset(token)

        def advise_stream(self, request, chain):
            tenant.set("acme")
            yield from chain.next_stream(request)

    client = pa.ChatClient(pa.FakeChatModel(lambda prompt: tenant.get()), [Tenant()])
    assert (each_mode(client, "q").text, tenant.get()) == ("acme", "public")


def test_a_blocking_advisor_in_flight_lets_the_process_exit():
    program = """
import asyncio, pytest_advisors as pa

class Blocking(pa.CallAdvisor):
    def advise_call(self, request, chain):
        return chain.next_call(request)

loop = asyncio.new_event_loop()
model = pa.FakeChatModel(lambda prompt: loop.stop() or asyncio.Event().wait())
task = loop.create_task(pa.ChatClient(model, [Blocking()]).acall("q"))
loop.run_forever()
loop.close()
"""
    assert python(program).returncode == 0


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_that_the_collector_frees_ends_like_a_closed_one(is_async):
    endings = []

    @advisor
    async def watching(request, chain):
        try:
            return await chain.next(request)
        except BaseException as error:
            endings.append(type(error))
            raise

    async def drop():
        client = pa.ChatClient(pa.FakeChatModel("a b c"), [watching])
        cycle = [client.astream("q") if is_async else client.stream("q")]
        gc.collect(0)
        await anext(cycle[0]) if is_async else next(cycle[0])
        cycle.append(cycle)
        del cycle
        gc.collect()
        for _ in range(10):
            await asyncio.sleep(0)
        assert endings == [asyncio.CancelledError]

    asyncio.run(drop())


def test_listeners_see_every_span_start_and_end_and_cannot_fail_the_run(each_mode, caplog):
    events = []
    client = pa.ChatClient(pa.FakeChatModel(pa.tool_call("look"), "Done."), tools=[look])
    with (
        pa.Span.listen(
            lambda s: events.append(f"+{s.kind}"), lambda s: events.append(f"-{s.kind}")
        ),
        pa.Span.listen(on_end=lambda span: 1 / 0),
    ):
        each_mode(client, "q")
    assert " ".join(events) == "+run +advisor +model -model +tool -tool +model -model -advisor -run"
    assert "ZeroDivisionError" in caplog.text
    pa.ChatClient(pa.FakeChatModel("Later.")).call("q")
    assert len(events) == 10


def test_layers_can_be_transformed_for_clients_that_exist_already():
    client = pa.ChatClient(pa.FakeChatModel(default="quiet"), [Shout()])
    with transforming(lambda layers: ()):
        assert client.call("q").text == "quiet"
    assert client.call("q").text == "QUIET"
