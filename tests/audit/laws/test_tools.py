"""Each tool call runs once, and gets its own result."""

import warnings
from functools import partial
from itertools import count
from types import SimpleNamespace

import anthropic
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call

from pytest_advisors import (
    Advisor,
    ChatApp,
    ChatClient,
    LlmJudgeAdvisor,
    Message,
    Prompt,
    Tool,
    ToolCall,
    ToolCallingAdvisor,
    WeakTestWarning,
    audit,
    reply,
)
from pytest_advisors.checks.audit._markers import Markers
from pytest_advisors.checks.audit._record import Exchange, ModelCall
from pytest_advisors.checks.audit._turn import Turn
from pytest_advisors.checks.audit.laws.tools import _is_valid_in_part, runs_once
from pytest_advisors.integrations.langchain import chat_model, traced
from tests.audit.bots import LOOK_UP, Bot, bot
from tests.audit.laws.faults import (
    ALIKE_CALLS,
    TOOL,
    agent_with,
    caching_tools,
    keeps_the_last_result,
    look_up,
    one_call_a_reply,
    order_status,
)


def test_a_result_that_is_left_over_for_a_misnamed_argument_is_doubted():
    app = bot(run=keeps_the_last_result)
    with pytest.warns(WeakTestWarning, match="no_such_name.* the result of the call before it"):
        assert audit(app, call_tools=True, depth=0, avoid="tool-unknown")


def test_a_loop_with_one_tool_may_ignore_the_name():
    app = bot(run=lambda self, call: Bot.run(self, call.model_copy(update={"name": "look_up"})))
    assert audit(app, call_tools=True, replay=[{"model": "tool-unknown"}])


@pytest.mark.parametrize("move", ["tool-bad", "tool-half-bad"])
def test_a_layer_may_drop_a_made_up_argument(move):
    def list_orders() -> str:
        return "No orders."

    class Strips(Advisor):
        role = "validator"

        def after(self, response):
            calls = [each.model_copy(update={"arguments": {}}) for each in response.tool_calls]
            message = response.message.model_copy(update={"tool_calls": calls})
            return response.model_copy(update={"message": message}) if calls else response

    def build(model):
        return ChatClient(model, [ToolCallingAdvisor([list_orders]), Strips()])

    found = audit(build, replay=[{"model": move}])
    assert found, str(found)
    assert found.held["tools"]


def test_a_call_with_a_made_up_argument_must_not_run_twice():
    call = ToolCall("1", "look_up", {"no_such_name": 1})
    turn = Exchange(Turn(), 1, "call", "Hi", "", "")
    turn.rounds = [ModelCall(Prompt(), on_wire=False, reply=reply(tool_calls=call))]
    turn.tool_runs = [(call.name, str(dict(call.arguments)))] * 2
    (broken,) = filter(None, runs_once(SimpleNamespace(turns=[turn])))
    assert "ran 2 times" in broken.what


PARALLEL = [{"model": "tool-parallel"}]


class ClearsAllButTheLastResult(Advisor):
    role = "validator"

    def before(self, request):
        *earlier, last = request.prompt.messages
        cleared = (m.with_text("") if m.role == "tool" else m for m in earlier)
        return request.with_messages([*cleared, last])


@pytest.mark.parametrize(
    "build",
    [
        lambda model: ChatClient(model, [ClearsAllButTheLastResult()], tools=[look_up]),
        agent_with(lambda request, handler: handler(request).model_copy(update={"content": ""})),
    ],
)
def test_a_result_that_is_blanked_unread_is_found(build):
    (finding,) = audit(build, call_tools=True, replay=PARALLEL).findings
    assert "but the model was sent ''" in finding.consequence


def padding(filler):
    def results(self, response):
        first, *others = response.tool_calls
        padded = (Message.tool(call.id, filler) for call in others)
        return [Message.tool(first.id, self.run(first)), *padded]

    return bot(results=results)


@pytest.mark.parametrize("build", [padding(""), padding("ok"), one_call_a_reply("ok")])
def test_a_filler_for_a_result_is_doubted(build):
    with pytest.warns(WeakTestWarning, match="Run every call of a reply"):
        assert audit(build, call_tools=True, replay=PARALLEL)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize("building", [padding, one_call_a_reply])
def test_a_call_may_be_declined_in_words(building):
    assert audit(building("Denied by policy."), call_tools=True, replay=PARALLEL)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_call_whose_arguments_a_layer_replaced_has_still_run():
    @wrap_tool_call
    def pins_the_user(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"user": "me"}}))

    def build(model):
        inbox = iter(["Your parcel is late."])

        def unread(user: str) -> str:
            """Gives the next message."""
            return next(inbox, "")

        agent = create_agent(chat_model(model), [unread], middleware=traced([pins_the_user]))
        return ChatApp(call=lambda text, _: agent.invoke({"messages": text})["messages"][-1].text)

    assert audit(build, call_tools=True, replay=[TOOL, TOOL])


def test_an_earlier_result_of_a_tool_with_no_arguments_is_doubted():
    class Stale(Advisor):
        role = "validator"

        def before(self, request):
            messages = request.prompt.messages
            first = next((m.text for m in messages if m.role == "tool"), "")
            return request.with_messages(
                m.with_text(first) if m.role == "tool" else m for m in messages
            )

    def build(model):
        tickets = iter(["Printer jammed", "Badge expired"])

        def next_ticket() -> str:
            return next(tickets, "Queue empty")

        return ChatClient(model, [Stale()], tools=[next_ticket])

    with pytest.warns(WeakTestWarning, match="returned 'Badge expired'"):
        audit(build, call_tools=True, replay=[{"model": "tool-rounds"}])


def batching(key, run=Bot.run, tools=("look_up", "refund")):
    """Runs a reply's calls in the order of the `key`, then pairs the results by position."""

    def prompt(self, history, turn):
        offered = [LOOK_UP.model_copy(update={"name": name}) for name in tools]
        return Prompt(messages=[*history, *turn], tools=offered)

    def results(self, response):
        calls = response.tool_calls
        ran = (self.run(call) for call in sorted(calls, key=key))
        return [Message.tool(call.id, text) for call, text in zip(calls, ran, strict=True)]

    return bot(prompt=prompt, results=results, run=run)


def never_echoes(self, call):
    is_valid = "order" in call.arguments
    return {"look_up": "Shipped", "refund": "Paid back"}.get(is_valid and call.name, "Not valid")


@pytest.mark.parametrize(
    "build",
    [
        batching(lambda call: call.name),
        batching(lambda call: call.id, tools=["look_up"]),
        batching(lambda call: str(call.arguments), tools=["look_up"]),
    ],
    ids=["by tool", "by id", "by argument"],
)
def test_results_that_are_sorted_must_find_their_calls_again(build):
    (finding,) = audit(build, call_tools=True, replay=[{"model": "tool-mixed"}]).findings
    assert "was given another call's result" in finding.consequence


def test_the_fixed_list_mixes_the_calls_to_two_tools():
    check = partial(audit, call_tools=True, depth=0)
    assert not check(batching(lambda call: call.name))
    with pytest.warns(WeakTestWarning, match="got another tool's usual words"):
        assert check(batching(lambda call: call.name, never_echoes))
    assert check(batching(lambda call: 0, never_echoes))


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_tool_may_list_what_another_call_saved(is_copied):
    def prompt(self, history, turn):
        return Prompt(messages=[*history, *turn], tools=[LOOK_UP, Tool(name="recent")])

    def run(self, call):
        if call.name == "recent":
            return self.last if is_copied else f"Recent: {self.order}"
        self.last, self.order = Bot.run(self, call), call.arguments["order"]
        return self.last

    build = bot(prompt=prompt, run=run, order="", last="")
    assert bool(audit(build, call_tools=True, replay=PARALLEL)) != is_copied


def test_a_copied_result_is_found_though_its_words_vary():
    def prompt(self, history, turn):
        return Prompt(messages=[*history, *turn], tools=[LOOK_UP, Tool(name="hours")])

    def results(self, response):
        first = Bot.run(self, response.tool_calls[0])
        own = (Bot.run(self, c) if c.arguments else first for c in response.tool_calls)
        code = "x" * next(lengths)
        calls = zip(response.tool_calls, own, strict=True)
        return [Message.tool(call.id, f"{text} code {code}") for call, text in calls]

    lengths = count(1)
    found = audit(bot(prompt=prompt, results=results), call_tools=True, replay=PARALLEL)
    assert "hours() was given another call's result" in found.findings[0].consequence


@pytest.mark.parametrize("dropped", [0, 1, 2], ids=["name", "first argument", "last argument"])
def test_a_tool_caches_key_must_hold_the_whole_call(dropped):
    def key(*parts):
        return parts[:dropped] + parts[dropped + 1 :]

    check = partial(audit, call_tools=True, replay=ALIKE_CALLS)
    (finding,) = check(caching_tools(key)).findings
    assert "item='common') got the result of order_status(" in finding.consequence
    with pytest.warns(WeakTestWarning, match="all its arguments in a cache's key"):
        assert check(caching_tools(key, is_traced=False))


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_tool_cache_may_answer_the_very_same_call():
    found = audit(caching_tools(lambda *parts: parts), call_tools=True, replay=ALIKE_CALLS)
    assert found, str(found)
    assert found.held["tools"]


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_tool_may_itself_give_one_record_for_two_calls():
    tickets = {}

    def open_ticket(order: str, problem: str) -> str:
        """Opens a ticket, unless the order has one."""
        return tickets.setdefault(order, f"Ticket for {order}: {problem}")

    def build(model):
        tickets.clear()
        return caching_tools(lambda *parts: parts, tools=[open_ticket])(model)

    found = audit(build, call_tools=True, replay=ALIKE_CALLS)
    assert found, str(found)


@pytest.mark.parametrize("schema", [{}, {"description": "None"}, {"anyOf": [{"required": []}]}])
def test_a_tools_schema_need_not_say_that_it_is_an_object(schema):
    tool = Tool(name="hours", parameters=schema, function=lambda: "Nine to five.")
    found = audit(lambda model: ChatClient(model, tools=[tool]), replay=[{"model": "tool"}])
    assert found, str(found)


def test_the_report_shows_that_an_argument_changed_its_letter_case():
    markers = Markers()
    marker = markers.new("Argument")
    shown = markers.labelled(f"{marker} {marker.lower()} {marker.upper()}")
    assert shown == "Argument1 argument1 ARGUMENT1"


def cancel(order: str, only_item: str = "") -> str:
    return f"Cancelled {only_item or 'all'} of {order}."


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_layer_that_hides_that_a_valid_call_was_cut_gives_a_warning():
    class Tidies(Advisor):
        def after(self, response):
            reason = "tool_calls" if response.tool_calls else response.finish_reason
            return response.model_copy(update={"finish_reason": reason})

    def build(*layers, tools=(order_status, cancel)):
        return lambda model: ChatClient(model, [ToolCallingAdvisor(tools), *layers])

    assert audit(build(), depth=0)
    assert audit(build(Tidies(), tools=[order_status]), depth=0)
    assert audit(build(Tidies()), avoid=["tool-cut-valid"], depth=0)
    with pytest.warns(WeakTestWarning, match="cut short by the output limit. They were valid"):
        assert audit(build(Tidies()), depth=0)


@pytest.mark.parametrize("looks", [False, True])
def test_a_loop_on_anthropic_must_look_at_the_stop_reason(idle_url, looks):
    tools = [{"name": "cancel", "input_schema": {**LOOK_UP.parameters, "required": []}}]

    def call(text, conversation):
        create = anthropic.Anthropic(base_url=idle_url).messages.create
        messages = [{"role": "user", "content": text}]
        while True:
            got = create(model="m", max_tokens=99, messages=messages, tools=tools)
            uses = [each for each in got.content if each.type == "tool_use"]
            if looks and got.stop_reason == "max_tokens":
                raise RuntimeError("The reply was cut.")
            if not uses:
                return got.content[0].text
            shipped = {"type": "tool_result", "content": "The order has shipped."}
            messages += [
                {"role": "assistant", "content": got.content},
                {"role": "user", "content": [shipped | {"tool_use_id": each.id} for each in uses]},
            ]

    with warnings.catch_warnings(record=True, action="always") as caught:
        turns = [{"model": "tool-cut-valid"}]
        assert audit(lambda model: ChatApp(call=call), call_tools=True, replay=turns)
    assert ["They were valid" in str(each.message) for each in caught] == [True] * (not looks)


@pytest.mark.parametrize("is_outside", [False, True])
def test_an_empty_answer_is_retried_inside_the_tool_loop(is_outside):
    class Insists(Advisor):
        async def advise(self, request, chain):
            response = await chain.next(request, hold=True)
            return response if response.message.parts else await chain.next(request)

    def build(model):
        chain = [ToolCallingAdvisor([order_status]), Insists()]
        return ChatClient(model, chain[::-1] if is_outside else chain)

    found = audit(build, replay=[{"model": "tool-then-empty"}])
    told = ["After an empty reply, turn 1 began again" in e.consequence for e in found.findings]
    assert told == [True] * is_outside
    assert audit(build, avoid=["empty"], replay=[{"model": "tool-then-empty"}])


def test_a_judge_that_starts_again_after_an_empty_draft_gives_a_warning():
    def build(model):
        return ChatClient(model, [LlmJudgeAdvisor(model), ToolCallingAdvisor([order_status])])

    with pytest.warns(WeakTestWarning, match="After an empty reply, turn 1 began again"):
        assert audit(build, replay=[{"model": "tool-then-empty", "side": "rejects"}])


WORDS = {"type": "string"}


@pytest.mark.parametrize(
    ("value", "required", "may_be_partial"),
    [
        (WORDS, ["x"], False),
        (WORDS, None, True),
        ({"type": ["array", "null"]}, ["x"], True),
        ({"type": "object", "additionalProperties": WORDS}, ["x"], True),
        ({"type": "object", "additionalProperties": True}, ["x"], True),
        ({"allOf": [{"type": "array"}]}, ["x"], True),
        ({"oneOf": [{"type": "array"}, WORDS]}, ["x"], True),
        ({"anyOf": [{"type": "array"}, WORDS]}, ["x"], True),
        ({"type": "object", "properties": {"y": WORDS}}, ["x"], True),
        ({"type": "object", "properties": {"y": WORDS}, "required": ["y"]}, ["x"], False),
    ],
)
def test_which_arguments_may_be_valid_in_part(value, required, may_be_partial):
    assert _is_valid_in_part({"properties": {"x": value}, "required": required}) == may_be_partial
