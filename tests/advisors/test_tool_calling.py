import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_advisors import (
    Advisor,
    ChatClient,
    EventLoopRequired,
    Tool,
    ToolCall,
    ToolCallingAdvisor,
    ToolContext,
    ToolError,
    ToolLoopLimit,
    Usage,
    logged_tool,
    reply,
    tool,
    tool_call,
)
from tests.support import Blocking, Pass, Redact, advisor


def add(a: int, b: int = 1) -> int:
    return a + b


async def whose(context: ToolContext) -> dict:
    return {"tenant": context["tenant"]}


def results(model):
    return [message.text for message in model.prompts[-1].messages if message.role == "tool"]


def test_rounds_run_until_an_answer_and_their_usage_adds_up(fake_model, each_mode):
    fake_model.script(
        reply(tool_calls=[tool_call("add", a="2"), tool_call("whose")], usage=(10, 2)),
        reply("Done.", usage=(20, 5)),
    )
    client = ChatClient(fake_model, [ToolCallingAdvisor([add])], context={"tenant": "北京"})
    response = each_mode(client, "Hi", tools=[whose])
    assert (results(fake_model), response.usage) == (["3", '{"tenant":"北京"}'], Usage(30, 7))
    rounds = [span.output.usage for span in response.trace.spans if span.kind == "model"]
    assert rounds == [Usage(10, 2), Usage(20, 5)]
    assert not any(chunk.tool_calls for chunk in each_mode.chunks)


def test_mistakes_go_back_to_the_model(fake_model, fake_tools, each_mode, caplog):
    fake_tools.add("refuses", raises=ToolError("No {such} order."))
    fake_tools.add("crashes", raises=KeyError("db password"))
    fake_tools.add("quiet")
    calls = [tool_call(name) for name in ("nope", "add", "refuses", "crashes", "quiet")]
    fake_model.script(reply(tool_calls=[*calls, ToolCall("x", "add", unparsed="{oops")]), "Sorry.")
    each_mode(ChatClient(fake_model, tools=[add, *fake_tools]), "Hi")
    assert results(fake_model) == [
        "Unknown tool 'nope'. Available: add, refuses, crashes, quiet.",
        "Invalid arguments for add: a: Field required.",
        "No {such} order.",
        "The tool failed with KeyError.",
        "Done.",
        "Invalid arguments for add: they must be a JSON object.",
    ]
    assert "db password" in caplog.text


def test_an_assertion_in_a_tool_propagates(fake_model, fake_tools, each_mode):
    fake_tools.add("f", raises=AssertionError("mine"))
    with pytest.raises(AssertionError, match="mine"):
        each_mode(ChatClient(fake_model.script(tool_call("f")), tools=fake_tools), "Hi")


def test_needing_a_loop_never_becomes_a_tool_result(fake_model):
    async def wait() -> None:
        await asyncio.sleep(0.001)

    with pytest.raises(EventLoopRequired, match="Tool 'wait'.*acall"):
        ChatClient(fake_model.script(tool_call("wait")), tools=[wait]).call("Hi")


def test_the_loop_has_a_limit(fake_model, fake_tools, each_mode):
    fake_tools.add("f")
    fake_model.default = tool_call("f")
    with pytest.raises(ToolLoopLimit, match="no answer in 3 model calls"):
        each_mode(ChatClient(fake_model, [ToolCallingAdvisor(fake_tools, max_rounds=3)]), "Hi")
    assert (len(fake_model.prompts), len(fake_tools.calls)) == (3, 2)


def test_a_direct_result_ends_the_loop_unless_it_failed(fake_model, each_mode):
    direct = tool(add, return_direct=True)
    fake_model.script(tool_call("add"), reply("Adding. ", tool_calls=tool_call("add", a=1)))
    response = each_mode(ChatClient(fake_model, [ToolCallingAdvisor(direct, max_rounds=2)]), "Hi")
    assert (response.text, response.finish_reason) == ("2", "stop")
    assert each_mode.delivered == ("Adding. 2" if each_mode.chunks else "2")


def test_a_call_to_a_bare_definition_goes_to_the_caller(fake_model, each_mode):
    client = ChatClient(fake_model.script(tool_call("click")), tools=[Tool(name="click")])
    assert each_mode(client, "Hi").tool_calls == (ToolCall("call_1", "click"),)


def test_context_is_carried_between_rounds_and_withdrawn_tools_do_not_run(
    fake_model, fake_tools, each_mode
):
    class Inner(Advisor):
        def before(self, request):
            return request.with_context(rounds=[*request.context["rounds"], 1]).with_tools([add])

    fake_tools.add("withdrawn")
    fake_model.script(tool_call("add", a=1), tool_call("withdrawn"), "Done.")
    client = ChatClient(fake_model, [ToolCallingAdvisor(fake_tools), Inner()])
    assert each_mode(client, "Hi", context={"rounds": []}).context["rounds"] == [1, 1, 1]
    assert fake_tools.calls == []


def test_only_failed_results_are_marked_as_errors(fake_model, each_mode):
    fake_model.script(reply(tool_calls=[tool_call("add", a=1), tool_call("add")]), "Done.")
    each_mode(ChatClient(fake_model, tools=[add]), "Hi")
    assert [each.is_error for each in fake_model.prompts[-1].messages[-2:]] == [False, True]


@pytest.mark.parametrize("reason", ["length", "content_filter", "refusal"])
def test_a_cut_call_never_runs_even_if_it_looks_whole(fake_model, fake_tools, each_mode, reason):
    fake_tools.add("clear_log", return_direct=True)
    calls = [tool_call("clear_log", before=2020), tool_call("clear_log")]
    fake_model.script(reply(tool_calls=calls, finish_reason=reason), "Sorry.")
    assert each_mode(ChatClient(fake_model, tools=fake_tools), "Hi").text == "Sorry."
    assert [call.arguments for call in fake_tools.calls] == [{"before": 2020}]
    assert results(fake_model)[1].startswith("The call to clear_log was cut off")


def test_a_tools_own_cancelled_subtask_is_its_error(fake_model):
    async def reviews() -> str:
        task = asyncio.ensure_future(asyncio.Event().wait())
        task.cancel()
        return await task

    client = ChatClient(fake_model.script(tool_call("reviews"), "Sorry."), tools=[reviews])
    assert asyncio.run(client.acall("Hi")).text == "Sorry."
    assert results(fake_model) == ["The tool failed with CancelledError."]


def test_cancelling_the_run_during_a_tool_ends_the_run(fake_model):
    async def wait() -> None:
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(ChatClient(fake_model.script(tool_call("wait")), tools=[wait]).acall("Hi"))


def test_a_blocking_tool_leaves_the_loops_pool_to_other_requests(fake_model):
    async def ask():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))

        def slow() -> str:
            other_request = asyncio.to_thread(lambda: "The pool is free.")
            return asyncio.run_coroutine_threadsafe(other_request, loop).result(5)

        await ChatClient(fake_model.script(tool_call("slow"), "Done."), tools=[slow]).acall("Hi")

    asyncio.run(ask())
    assert results(fake_model) == ["The pool is free."]


def test_stop_iteration_in_a_tool_is_its_error(fake_model, fake_tools, each_mode):
    fake_tools.add("first", raises=StopIteration)
    each_mode(ChatClient(fake_model.script(tool_call("first"), "Sorry."), tools=fake_tools), "Hi")
    assert results(fake_model) == ["The tool failed with RuntimeError."]


class Shelf:
    def __init__(self, count):
        self.count = count

    @tool(name="stock")
    def counted(self, item: str) -> str:
        return f"{self.count} {item}"

    @logged_tool
    async def logged(self) -> int:
        return self.count

    def plain(self) -> int:
        return self.count

    unbound = tool(add)


def test_methods_are_tools_of_their_own_instance(fake_model, each_mode):
    shelf, _other = Shelf(4), Shelf(9).counted
    calls = [tool_call("stock", item="bolts"), tool_call("logged"), tool_call("plain")]
    fake_model.script(reply(tool_calls=[*calls, tool_call("add", a=1)]), "Done.")
    tools = [shelf.counted, shelf.logged, shelf.plain, shelf.unbound]
    each_mode(ChatClient(fake_model, tools=tools), "Hi", tools=[shelf.counted])
    assert results(fake_model) == ["4 bolts", "4", "4", "2"]
    assert list(fake_model.prompts[0].tools[0].parameters["properties"]) == ["item"]
    assert shelf.counted("nuts") == "4 nuts"


@pytest.mark.parametrize("method", [Shelf.counted, Shelf.plain])
def test_a_method_without_an_instance_is_refused(fake_model, method):
    with pytest.raises(TypeError, match="is a method.*from an instance"):
        ChatClient(fake_model, tools=[method])


def test_parallel_calls_run_at_once_and_keep_their_order(fake_model, each_mode):
    second_ran = threading.Event()

    def first() -> bool:
        return second_ran.wait(5)

    async def second() -> None:
        second_ran.set()

    calls = [tool_call(name) for name in ("first", "second", "nope")]
    fake_model.script(reply(tool_calls=calls), "Done.")
    loop = ToolCallingAdvisor([first, second], parallel=True)
    spans = each_mode(ChatClient(fake_model, [loop]), "Hi").trace.spans
    assert results(fake_model)[:2] == ["true", "Done."]
    assert [span.name for span in spans if span.kind == "tool"] == ["first", "second", "nope"]


def test_a_fault_in_one_parallel_call_cancels_the_others(fake_model):
    cancelled = []

    async def wait() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    async def broken() -> None:
        raise AssertionError("mine")

    async def ask():
        with pytest.raises(AssertionError, match="mine"):
            await client.acall("Hi")
        assert cancelled

    fake_model.script(reply(tool_calls=[tool_call("wait"), tool_call("broken")]))
    client = ChatClient(fake_model, [ToolCallingAdvisor([wait, broken], parallel=True)])
    asyncio.run(ask())


def shown(chunks):
    return [
        (chunk.tool_started and f"start {chunk.tool_started.id}")
        or (chunk.tool_result and f"{chunk.tool_result.tool_call_id} = {chunk.tool_result.text}")
        or chunk.text
        for chunk in chunks[:-1]
    ]


async def tapping(request, chain):
    return await chain.next(request, on_chunk=chain.emit)


@pytest.mark.parametrize("outer", [Pass(), Blocking(), advisor(tapping)], ids=str)
def test_a_stream_reports_tool_starts_and_results(fake_model, each_stream, outer):
    fake_model.script(reply("Adding", tool_calls=tool_call("add", a=1)), "2")
    client = ChatClient(fake_model, [outer, ToolCallingAdvisor(add, events=True)])
    assert each_stream(client, "Hi").text == "2"
    before, after = "|".join(shown(each_stream.chunks)).split("|start call_1|call_1 = 2|")
    assert (before.replace("|", ""), after) == ("Adding", "2")


def test_parallel_calls_all_start_before_any_result(fake_model, each_stream):
    fake_model.script(reply(tool_calls=[tool_call("add", a=1), tool_call("add", a=2)]), "5")
    loop = ToolCallingAdvisor(add, parallel=True, events=True)
    each_stream(ChatClient(fake_model, [loop]), "Hi")
    events = shown(each_stream.chunks)
    assert events[:2] == ["start call_1", "start call_2"]
    assert sorted(events[2:4]) == ["call_1 = 2", "call_2 = 3"]


@pytest.mark.parametrize(
    "advisors", [[ToolCallingAdvisor(add)], [Redact(), ToolCallingAdvisor(add, events=True)]]
)
def test_events_are_off_by_default_and_do_not_pass_an_advisor_that_holds(
    fake_model, each_stream, advisors
):
    each_stream(ChatClient(fake_model.script(tool_call("add", a=1), "2"), advisors), "Hi")
    assert shown(each_stream.chunks) == ["2"]
