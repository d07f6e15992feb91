import pytest

from pytest_advisors import (
    Advisor,
    ChatClient,
    Document,
    FakeChatModel,
    FakeVectorStore,
    Message,
    ModelError,
    SafeGuardAdvisor,
    ToolCallingAdvisor,
    When,
    failure,
    reference_chain,
    reply,
    tool_call,
)
from tests.support import Pass, Redact, Writes, advisor, turn


def trace_of(*advisors, text="hi", **arguments):
    return ChatClient(FakeChatModel(default="ok"), advisors).call(text, **arguments).trace


def test_events_show_the_onion(fake_model, each_mode):
    client = ChatClient(fake_model.script("ok"), [Pass(name="A"), Pass(name="B")])
    assert each_mode(client, "hi").trace.events == [
        ("enter", "A"),
        ("enter", "B"),
        ("model", "FakeChatModel"),
        ("exit", "B"),
        ("exit", "A"),
    ]


def test_assert_order_allows_others_between():
    trace = trace_of(Pass(name="A"), Pass(name="B"), Pass(name="C"))
    trace.assert_order("A", "C")
    assert repr(trace) == "<Trace of call: A > B > C>"
    with pytest.raises(AssertionError, match="Expected C outside B, but the order was A > B > C"):
        trace.assert_order("A", "C", "B")
    with pytest.raises(AssertionError, match="Expected A outside A"):
        trace.assert_order("A", "A")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Redact", "Redact was skipped: its condition did not hold"),
        ("Pass", "Pass never ran: SafeGuardAdvisor ended the request"),
        ("Pas", "no advisor named 'Pas'. Did you mean 'Pass'"),
    ],
)
def test_an_advisor_that_did_not_run_is_explained(name, message):
    trace = trace_of(When(lambda request: False, Redact()), SafeGuardAdvisor("hi"), Pass())
    with pytest.raises(AssertionError, match=message):
        trace.assert_order(name)
    with pytest.raises(AssertionError, match=message):
        trace.assert_attempts(name, 0)
    with pytest.raises(AssertionError, match=message):
        trace.assert_context("k", reaches=name)


@advisor
async def twice(request, chain):
    await chain.next(request)
    return await chain.next(request)


def test_attempts_are_counted_in_all():
    trace = trace_of(twice, Pass())
    trace.assert_attempts("Pass", 2)
    with pytest.raises(AssertionError, match="twice ran the inner chain 2 times, not 3"):
        trace.assert_attempts("twice", 3)
    with pytest.raises(AssertionError, match="2 times, not 1"):
        trace.assert_attempts("twice", 1)


class Drops(Advisor):
    def before(self, request):
        return request.without_context("k")


class Rebuilds(Advisor):
    def after(self, response):
        return response.request.without_context("k").reply(response.text)


class WritesLate(Advisor):
    def after(self, response):
        return response.with_context(k=1)


@advisor
async def restores(request, chain):
    return (await chain.next(request)).with_context(**request.context)


@pytest.mark.parametrize(
    ("advisors", "arguments"),
    [
        ([Writes(k=1), Pass()], {"written_by": "Writes", "reaches": "Pass"}),
        ([Writes(k=1), Pass()], {"reaches": "model"}),
        ([Pass(), Writes(k=1)], {}),
        ([Pass(), Writes(k=1)], {"reaches": "Pass", "on_response": True}),
        ([Pass(), WritesLate()], {"written_by": "WritesLate", "reaches": "Pass"}),
        ([Writes(k=1), Pass(), Drops()], {"reaches": "Pass"}),
        ([Writes(k=1), restores, Drops()], {}),
        ([twice, Writes(k=1), Pass()], {"written_by": "Writes", "reaches": "Pass"}),
        ([Writes(k=1), Writes("Other", k=2)], {"written_by": "Other"}),
    ],
)
def test_a_key_that_arrives_passes(advisors, arguments):
    assert trace_of(*advisors).assert_context("k", **arguments) is None


@pytest.mark.parametrize(
    ("advisors", "arguments", "message"),
    [
        ([Pass()], {}, "Nobody wrote context key 'k'"),
        ([Writes(k=1), SafeGuardAdvisor(["hi"])], {"reaches": "model"}, "Advisor did not call it"),
        ([Writes(k=1), Pass()], {"written_by": "Pass"}, "written by Writes, not by Pass"),
        ([Writes(k=1), Drops(), Pass()], {"reaches": "Pass"}, "Drops dropped it from the request"),
        ([Writes(k=1), Rebuilds()], {}, "reach caller: Rebuilds dropped it from the response"),
        ([Writes(k=1), Writes("Other", k=2)], {"reaches": "model"}, "Other overwrote 1 with 2"),
        ([Writes(k=1), Writes("Other", k=True)], {}, "Other overwrote 1 with True"),
        ([Writes(k=1), Drops(), Writes("Other", k=2)], {}, "Drops dropped it"),
        ([Pass(), Writes(k=1)], {"reaches": "Pass"}, "Move Writes outside Pass"),
        ([WritesLate()], {"reaches": "model"}, "wrote it on the response"),
    ],
)
def test_a_lost_key_names_the_advisor(advisors, arguments, message):
    with pytest.raises(AssertionError, match=message):
        trace_of(*advisors).assert_context("k", **arguments)


def test_context_values_that_cannot_be_compared_do_no_harm():
    class Array:
        def __eq__(self, other):
            raise ValueError("ambiguous")

    assert "~ context k" in str(trace_of(Writes(k=Array()), context={"k": Array()}))


@pytest.fixture
def busy_trace(fake_model, fake_judge, fake_tools, fake_clock, chat_memory):
    fake_tools.add("order", returns={"late": True})
    chat_memory.add("c", turn(1))
    fake_model.script(tool_call("order", id=7), "Late.", reply("A secret delay.", delay=1.5))
    fake_judge.script({"score": 0.2, "feedback": "Why?"}, {"score": 1})
    store = FakeVectorStore([Document("Orders ship in a day.", "ship")])
    chain = reference_chain(memory=chat_memory, store=store, tools=fake_tools, judge=fake_judge)
    client = ChatClient(fake_model, [Redact(), *chain])
    return client.call("My order; <b>#7</b>?", conversation_id="c").trace


def test_the_drawing_shows_what_each_advisor_changed(busy_trace, snapshot):
    assert str(busy_trace) == snapshot


def test_mermaid_keeps_users_text_as_text(busy_trace):
    lines = [line.strip() for line in busy_trace.to_mermaid().splitlines()]
    assert lines[:3] == ["sequenceDiagram", "participant p0 as caller", "participant p1 as Redact"]
    assert "p0->>p1: 'My order#59; #60;b#62;#35;7#60;#47;b#62;?'" in lines
    assert "p5-->>p4: 1 hit" in lines
    assert lines[-1] == "p1-->>p0: 'A #42;#42;#42; delay.'"


def test_an_error_is_drawn_where_it_began(fake_model, fake_clock, advisor_traces):
    with pytest.raises(ModelError):
        ChatClient(fake_model.script(failure(503, "Busy")), [Pass()]).call("hi")
    assert str(advisor_traces[0]).splitlines()[2:] == [
        "│ │ model FakeChatModel, 1 message",
        "│ │ │ ✗ ModelError: Busy",
    ]
    assert "p2--xp1: ModelError#58; Busy" in advisor_traces[0].to_mermaid()


def test_long_traces_are_clipped():
    @advisor
    async def much(request, chain):
        FakeVectorStore(map(str, range(9))).search("x", top_k=9)
        FakeVectorStore().search("x", threshold=0.5, filter="a == 1")
        request = request.with_messages([Message.user(str(n) * 9999) for n in range(50)])
        for _ in range(300):
            response = await chain.next(request)
        return response

    drawing = str(trace_of(much))
    for part in ("… 4 more hits", "threshold=0.5, filter='a == 1'", "no hits", "47 more messages"):
        assert part in drawing
    assert len(drawing.splitlines()) == 401
    assert max(map(len, drawing.splitlines())) < 160


def test_reordering_and_dropped_tools_are_drawn(fake_tools):
    @advisor
    async def shuffles(request, chain):
        return await chain.next(request.with_messages(request.prompt.messages[::-1]).with_tools([]))

    drawing = str(trace_of(shuffles, system="s", tools=[fake_tools.add("f")]))
    assert "messages are now ['user', 'system']" in drawing
    assert "→ - tools on offer: f" in drawing


def test_a_key_that_only_a_later_round_brings_does_not_count(fake_model, fake_tools):
    fake_tools.add("f")
    fake_model.script(tool_call("f"), "ok")
    chain = [ToolCallingAdvisor(fake_tools), Pass(), Writes(k=1)]
    with pytest.raises(AssertionError, match="Move Writes outside Pass"):
        ChatClient(fake_model, chain).call("Hi").trace.assert_context("k", reaches="Pass")


def test_a_key_that_is_put_back_or_written_on_the_way_out(fake_model):
    async def Scoped(request, chain):
        response = await chain.next(request.with_context(k="inner"))
        return response.with_context(k=request.context["k"], late=1)

    trace = (
        ChatClient(fake_model.script("ok"), [advisor(Scoped)]).call("Hi", context={"k": 1}).trace
    )
    trace.assert_context("k")
    with pytest.raises(AssertionError, match="Scoped wrote it on the response"):
        trace.assert_context("late", reaches="model")


def test_a_side_calls_advisors_are_no_events(fake_model):
    async def Asks(request, chain):
        return await chain.ask(ChatClient(fake_model, [Pass()]), "Hi")

    trace = ChatClient(fake_model.script("ok"), [advisor(Asks)]).call("Hi").trace
    assert trace.events == [("enter", "Asks"), ("model", "FakeChatModel"), ("exit", "Asks")]


def test_a_key_written_further_in_never_reaches_an_outer_request(fake_model):
    async def Twice(request, chain):
        return (await chain.next(request.with_context(k=1))).with_context(k=2)

    client = ChatClient(fake_model.script("ok"), [Pass(), advisor(Twice), Pass(name="Inner")])
    trace = client.call("Hi").trace
    trace.assert_context("k", reaches="Inner")
    with pytest.raises(AssertionError, match="Move Twice outside Pass"):
        trace.assert_context("k", reaches="Pass")


def test_an_order_of_no_names_is_refused(fake_model):
    with pytest.raises(TypeError, match="assert_order needs a name"):
        ChatClient(fake_model.script("ok")).call("Hi").trace.assert_order()
