"""A mutant that failed by itself would count as caught, so each must do just what it says."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_advisors import (
    Advisor,
    CallAdvisor,
    ChatClient,
    ChatModel,
    Chunk,
    FakeChatModel,
    LlmJudgeAdvisor,
    Message,
    Prompt,
    StreamAdvisor,
    ToolCallingAdvisor,
    explore_orders,
    reply,
    tool_call,
)
from pytest_advisors.checks.mutation._change import change
from pytest_advisors.checks.mutation._facts import note_direct_call, observation
from pytest_advisors.checks.mutation._mutant import Mutant
from pytest_advisors.engine._run import transforming
from pytest_advisors.fakes._model import watching
from pytest_advisors.tracing._listeners import observing


class Hooks(Advisor):
    def before(self, request):
        return request.with_user_text("changed").with_context(inward=1)

    def after(self, response):
        return response.with_text(response.text.upper()).with_context(outward=1)


class Tapping(Advisor):
    async def advise(self, request, chain):
        response = await chain.next(
            Hooks().before(request), on_chunk=lambda chunk: chain.emit(chunk.text.upper())
        )
        return response.with_context(outward=1)


class Blocking(CallAdvisor, StreamAdvisor):
    def advise_call(self, request, chain):
        response = chain.next_call(Hooks().before(request))
        return response.with_text(response.text.upper())

    def advise_stream(self, request, chain):
        for chunk in chain.next_stream(Hooks().before(request)):
            yield Chunk(text=chunk.text.upper())


class Relay(Advisor):
    async def advise(self, request, chain):
        return await chain.next(request, on_chunk=chain.emit)


def lookup() -> str:
    """Looks it up."""
    return "found"


@pytest.mark.parametrize("kind", [Hooks, Tapping, Blocking])
@pytest.mark.parametrize("part", ["request", "response", "context"])
def test_one_kind_of_change_is_undone_and_the_others_stay(fake_model, each_mode, kind, part):
    client = ChatClient(fake_model.script("so be it"), [kind(name="It")])
    with transforming(Mutant("It", f"ignore-{part}").transform):
        response = each_mode(client, "asked")
    assert fake_model.prompts[-1].user_text == ("asked" if part == "request" else "changed")
    assert each_mode.delivered == ("so be it" if part == "response" else "SO BE IT")
    assert response.text == each_mode.delivered
    assert bool(response.context) == (part != "context")
    assert response.trace.order == ["It"]


@pytest.mark.parametrize("outer", [[], [Relay()], [Tapping()]], ids=["none", "relay", "tap"])
@pytest.mark.parametrize("part", ["request", "response", "context"])
def test_undoing_a_change_that_is_not_made_changes_no_chunk(fake_model, each_mode, outer, part):
    def chunks():
        fake_model.script(reply("Let me see. ", tool_calls=[tool_call("lookup")]), "It is here.")
        client = ChatClient(fake_model, [*outer, Relay(name="It"), ToolCallingAdvisor([lookup])])
        return each_mode(client, "Where?").text, [chunk.text for chunk in each_mode.chunks]

    unchanged = chunks()
    with transforming(Mutant("It", f"ignore-{part}").transform):
        assert chunks() == unchanged


def observed(scenario, mutant=None):
    traces = []
    with observing(traces.append), transforming(mutant.transform if mutant else tuple):
        scenario()
    return [observation(trace) for trace in traces]


def change_by(mutation, scenario):
    mutated = observed(scenario, Mutant("It", mutation))
    return change(observed(scenario), mutated, observed(scenario))


class Edit(Advisor):
    def __init__(self, edit):
        super().__init__(name="It")
        self.before = edit


LONG = "word " * 30


@pytest.mark.parametrize(
    ("edit", "assertion"),
    [
        (lambda r: r.with_options(seed=1), "assert fake_model.prompts[-1].options == {'seed': 1}"),
        (lambda r: r.with_context(a=1), "assert 'a' in response.context"),
        (lambda r: r.with_context(given=2), "assert response.context['given'] == 2"),
        (lambda r: r.without_context("given"), "assert sorted(response.context) == []"),
        (
            lambda r: r.with_system_text("Be brief."),
            "assert [each.role for each in fake_model.prompts[-1].messages] == ['system', 'user']",
        ),
        (
            lambda r: r.with_user_text(LONG + "***"),
            "assert 'word word ***' in fake_model.prompts[-1].messages[-1].text",
        ),
        (
            lambda r: r.with_user_text(LONG),
            "assert 'word word secret' not in fake_model.prompts[-1].messages[-1].text",
        ),
        (lambda r: 1 / 0, "with pytest.raises(ZeroDivisionError): ..."),
    ],
)
def test_the_assertion_names_what_changed(edit, assertion):
    def scenario():
        client = ChatClient(FakeChatModel("ok"), [Edit(edit)], context={"given": 1})
        with ThreadPoolExecutor() as pool:
            pool.submit(client.call, LONG + "secret").exception()

    assert change_by("drop", scenario).assertion == assertion


def test_what_a_side_call_is_sent_counts():
    def scenario():
        judge = LlmJudgeAdvisor(FakeChatModel({"score": 1}))
        edit = Edit(lambda request: request.with_user_text("changed"))
        ChatClient(FakeChatModel("ok"), [edit, judge]).call("asked")

    mutated = observed(scenario, Mutant("It", "swap", ["LlmJudgeAdvisor"]))
    [difference] = change(observed(scenario), mutated, observed(scenario)).differences
    assert difference.what == "the user message of a side call"


@pytest.mark.parametrize("field", ["reasoning", "tool_started", "tool_result"])
def test_what_only_a_streams_chunks_hold_counts(field):
    class It(Advisor):
        async def advise(self, request, chain):
            def hide(chunk):
                return chain.emit(chunk.model_copy(update={field: getattr(Chunk(), field)}))

            return await chain.next(request, on_chunk=hide)

    def scenario():
        model = FakeChatModel(tool_call("lookup"), reply("ok", reasoning="Hm."))
        client = ChatClient(model, [It(), ToolCallingAdvisor(events=True)], tools=[lookup])
        list(client.stream("Where?"))

    assert field in change_by("skip-on-streams", scenario).assertion


def test_a_wrapper_around_the_clients_model_is_no_other_model():
    class Timed(ChatModel):
        name = "FakeChatModel"

        def __init__(self, inner):
            self.inner = inner

        def call(self, prompt):
            return self.inner.call(prompt)

    model = FakeChatModel(default="ok")

    class It(Advisor):
        async def advise(self, request, chain):
            return await chain.next(request, model=Timed(model))

    assert change_by("drop", lambda: ChatClient(model, [It()]).call("Hi")) is None


def test_the_order_in_which_parallel_tools_end_is_no_change():
    def ending(waits):
        async def wait(name: str) -> str:
            await asyncio.sleep(waits[name])
            return name

        async def streamed():
            calls = [tool_call("wait", name=each) for each in "ab"]
            model = FakeChatModel(reply(tool_calls=calls), "ok")
            loop = ToolCallingAdvisor(parallel=True, events=True)
            chunks = ChatClient(model, [loop], tools=[wait]).astream("Go")
            ends.append([each.tool_result.text async for each in chunks if each.tool_result])

        return observed(lambda: asyncio.run(streamed()))

    ends = []
    usual, other = ending({"a": 0, "b": 0.05}), ending({"a": 0.05, "b": 0})
    assert ends == [["a", "b"], ["b", "a"]]
    assert change(usual, other, usual) is None


def test_two_layers_that_each_ask_their_own_model_may_change_places():
    class Asks(Advisor):
        def before(self, request):
            FakeChatModel("Fine.").call(Prompt(messages=[Message.user(self.name)]))
            return request

    def scenario():
        with watching(note_direct_call):
            ChatClient(FakeChatModel("ok"), [Asks(name="It"), Asks(name="Other")]).call("Hi")

    swapped = observed(scenario, Mutant("It", "swap", ["Other"]))
    assert change(observed(scenario), swapped, observed(scenario)) is None
    assert change_by("drop", scenario).assertion == "assert len(fake_judge.prompts) == 2"


def test_a_change_in_an_error_may_be_chance_and_a_detail_may_be_unreadable():
    class Busy(Exception):
        retry_after = property(lambda self: {}["retry-after"])

    def refusing(seconds):
        def refuse(request):
            raise Busy(f"Try again in {seconds} s.")

        def scenario():
            with pytest.raises(Busy):
                ChatClient(FakeChatModel(), [Edit(refuse)]).call("Hi")

        return observed(scenario)

    assert change(refusing(1), refusing(2), refusing(1)).may_be_chance


def test_a_results_error_flag_counts():
    def flagged(request):
        messages = request.prompt.messages
        marked = [each.model_copy(update={"is_error": each.role == "tool"}) for each in messages]
        return request.with_messages(marked)

    def scenario():
        model = FakeChatModel(tool_call("lookup"), "ok")
        ChatClient(model, [ToolCallingAdvisor(), Edit(flagged)], tools=[lookup]).call("Where?")

    assertion = "assert fake_model.prompts[-1].messages[-1].is_error == True"
    assert change_by("drop", scenario).assertion == assertion


def test_requests_that_only_start_in_another_order_are_no_change():
    def asking(*questions):
        client = ChatClient(FakeChatModel(default="ok"))
        return observed(lambda: [asyncio.run(client.acall(each)) for each in questions])

    assert change(asking("a", "b"), asking("b", "a"), asking("a", "b")) is None
    found = change(asking("a"), asking("a", "a"), asking("a"))
    assert found.assertion == "assert len(advisor_traces) == 1"


@pytest.mark.parametrize(
    ("before", "mutated", "after", "is_change"),
    [
        ("订单a1发给某某", "订单b2发给张三", "订单c3发给某某", True),
        ("订单a1发给某某", "订单b2发给某某", "订单c3发给某某", False),
        ("One, call [phone]", "A b c, call 555", "Two more, call [phone]", True),
        ("Call me. One", "Call 555 me. A b c", "Call me. Two more", True),
        ("One, call [phone]", "A b c, call [phone]", "Two more, call [phone]", False),
        ("Anna, key ***. Anna", "José, key 555. José", "Müller, key ***. Müller", True),
        ("x x end", "x end", "x x x end", False),
    ],
)
def test_a_change_shows_beside_text_that_varies(before, mutated, after, is_change):
    def asking(question):
        return observed(lambda: ChatClient(FakeChatModel(reply("ok", usage=None))).call(question))

    assert bool(change(asking(before), asking(mutated), asking(after))) == is_change


@pytest.mark.parametrize("others", [[], [Relay]])
def test_too_few_layers_to_order_do_not_catch_a_drop(others):
    def explored(wanted):
        def scenario(advisors):
            return wanted in ChatClient(FakeChatModel("ok"), advisors).call("Hi").text

        return bool(explore_orders(lambda: [kind() for kind in (Hooks, *others)], scenario))

    assert explored("OK")
    with transforming(Mutant("Hooks", "drop").transform):
        assert explored("")
        with pytest.raises(AssertionError, match="No order passes"):
            explored("OK")
