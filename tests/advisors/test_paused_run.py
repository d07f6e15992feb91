import pytest

from pytest_advisors import (
    ChatClient,
    ChatModel,
    FakeChatModel,
    FakeVectorStore,
    Media,
    Message,
    MessageWindowChatMemory,
    Opaque,
    PausedRun,
    Response,
    StoreError,
    Tool,
    ToolCall,
    reference_chain,
    reply,
    tool,
    tool_call,
)
from tests.support import Blocking, Redact, lines


@pytest.fixture
def refunded():
    return []


@pytest.fixture
def tools(refunded):
    def price() -> int:
        return 500

    @tool(needs_approval=lambda arguments: arguments["amount"] > 100)
    def refund(amount: int) -> str:
        refunded.append(amount)
        return "Refunded."

    return [price, refund]


def paused_at(model, tools, *calls, **arguments):
    model.script(reply(tool_calls=calls))
    return ChatClient(model, tools=tools).call("Hi", **arguments).paused


def test_a_resumed_run_is_the_run_that_never_paused(each_mode, tools, refunded):
    def bot(tools, *replies):
        memory = MessageWindowChatMemory()
        memory.add("c", [Message.user("Hello"), Message.assistant("Hello!")])
        chain = reference_chain(memory=memory, store=FakeVectorStore(["Refunds are free."]))
        model = FakeChatModel(*replies)
        return ChatClient(
            model, [Blocking(), Redact(), *chain], system="Be {tone}.", tools=tools
        ), memory

    signed = [Opaque("acme", {"signature": "abc"}), ToolCall("r", "refund", {"amount": "500"})]
    rounds = [tool_call("price"), Message(role="assistant", reasoning="Hm.", parts=signed)]
    question = Message.user("Refund {it}", media=[Media(mime_type="image/png", data=b"\x89\xff")])
    arguments = {"conversation_id": "c", "params": {"tone": "brief"}}

    first, memory = bot(tools, *rounds)
    paused = each_mode(first, question, **arguments).paused
    assert ([call.id for call in paused.calls], refunded, len(memory.get("c"))) == (["r"], [], 2)

    second, memory = bot(tools, "Done.")
    approved = PausedRun.from_json(paused.to_json()).approve("r")
    response = each_mode(second, PausedRun.from_json(approved.to_json()), **arguments)
    assert (each_mode.delivered, response.paused, refunded) == ("Done.", None, [500])

    unpaused, its_memory = bot([tools[0], tool(tools[1].function)], *rounds, "Done.")
    expected = each_mode(unpaused, question, **arguments)
    assert second.model.prompts == unpaused.model.prompts[-1:]
    assert (memory.get("c"), response.context) == (its_memory.get("c"), expected.context)


def test_nothing_in_the_round_runs_until_every_call_is_decided(fake_model, tools, refunded):
    calls = [tool_call("refund", amount=amount) for amount in (1, 200, 300, "many")]
    paused = paused_at(fake_model, tools, *calls, tool_call("nope"))
    assert ([call.id for call in paused.calls], refunded) == (["call_2", "call_3"], [])
    client = ChatClient(fake_model.script("Done."), tools=tools)
    with pytest.raises(ValueError, match=r"decision on 'call_3' for refund\(amount=300\)"):
        client.call(paused.approve("call_2"))
    client.call(paused.approve("call_2").deny("call_3", "Too much."))
    results = fake_model.prompts[-1].messages[-5:]
    assert [each.is_error for each in results] == [False, False, True, True, True]
    assert (refunded, results[2].text) == ([1, 200], "Too much.")


def test_an_approval_does_not_cover_a_later_call_with_the_same_id(fake_model, tools, refunded):
    paused = paused_at(fake_model, tools, ToolCall("x", "refund", {"amount": 200}))
    fake_model.script(reply(tool_calls=[ToolCall("x", "refund", {"amount": 900})]))
    again = ChatClient(fake_model, tools=tools).call(paused.approve("x")).paused
    assert ([call.arguments for call in again.calls], refunded) == ([{"amount": 900}], [200])


def test_a_cut_call_is_not_offered_for_approval_and_does_not_run_later(fake_model, tools, refunded):
    calls = [tool_call("refund", amount=200), tool_call("refund", amount=300)]
    fake_model.script(reply(tool_calls=calls, finish_reason="length"), "Done.")
    client = ChatClient(fake_model, tools=tools)
    client.call(PausedRun.from_json(client.call("Hi").paused.to_json()).approve("call_1"))
    assert refunded == [200]


def test_the_caller_answers_a_tool_that_has_no_function(fake_model):
    tools = [Tool(name="locate")]
    paused = paused_at(fake_model, tools, tool_call("locate"))
    client = ChatClient(fake_model.script("Oslo."), tools=tools)
    with pytest.raises(ValueError, match=r"no function for locate\(\).*answer\('call_1'"):
        client.call(paused.approve("call_1"))
    client.call(paused.answer("call_1", {"city": "Oslo"}))
    assert lines(fake_model.prompts[-1].messages)[-1] == 'tool: {"city":"Oslo"}'


def test_a_run_resumes_only_in_its_conversation_and_with_its_tools(fake_model, tools):
    paused = paused_at(fake_model, tools, tool_call("refund", amount=200), conversation_id=7)
    assert repr(paused) == "<PausedRun: refund>"
    with pytest.raises(ValueError, match="No waiting call has the id 'x'. Waiting: 'call_1'"):
        paused.approve("x")
    with pytest.raises(ValueError, match="paused with conversation_id='7'.*with '8'"):
        ChatClient(fake_model, tools=tools).call(paused.approve("call_1"), conversation_id=8)
    with pytest.raises(ValueError, match="has no tools"):
        ChatClient(fake_model).call(paused.approve("call_1"), conversation_id=7)


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 2}', None])
def test_other_text_is_not_read_as_a_paused_run(text):
    with pytest.raises(StoreError, match="not what PausedRun.to_json|version"):
        PausedRun.from_json(text)


def test_calls_that_share_an_id_are_decided_one_by_one(tools, refunded):
    class Sloppy(ChatModel):
        def call(self, prompt):
            calls = [ToolCall("0", "refund", {"amount": amount}) for amount in (200, 300)]
            calls = [*calls, ToolCall("0", "nope")] if len(prompt.messages) == 1 else []
            return Response(message=Message.assistant("Well.", calls))

    client = ChatClient(Sloppy(), tools=tools)
    client.call(PausedRun.from_json(client.call("Hi").paused.deny("0").to_json()).approve("0"))
    assert refunded == [300]
