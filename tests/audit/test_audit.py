"""What `audit` takes, what it reports, and what it must never do."""

import json
import re
import socket
import sys
import threading
import time
from collections import defaultdict
from functools import partial

import openai
import pytest
from google import genai

import pytest_advisors as pa
from pytest_advisors import ChatApp, ChatClient, assert_sound, audit
from pytest_advisors.integrations.anthropic import AnthropicChatModel
from pytest_advisors.tracing import _listeners
from tests.audit import bots
from tests.audit.bots import Bot, guarded, on, remembering

ONE_TURN, TOOL_TURN = [{}], [{"model": "tool"}]


class CallOnly(pa.CallAdvisor):
    def advise_call(self, request, chain):
        return chain.next_call(request.with_system_text("Give no legal advice."))


class Everywhere(pa.Advisor):
    def before(self, request):
        return request.with_system_text("Give no legal advice.")


class Template(pa.Advisor):
    def before(self, request):
        return request.with_user_text(request.user_text.format())


@pytest.mark.parametrize(
    ("faulty", "sound", "code", "layers", "turns"),
    [
        (
            partial(guarded, outside=False),
            partial(guarded, outside=True),
            "masking-holds",
            ("MessageChatMemoryAdvisor",),
            2,
        ),
        (on(CallOnly), on(Everywhere), "instructions-stay", ("CallOnly",), 1),
        (on(Template), on(Everywhere), "text-is-data", ("Template",), 1),
        (bots.WritesBack.build, Bot.build, "overlap", (), 3),
    ],
)
def test_one_fault_is_one_short_finding_whose_test_tells_the_twins_apart(
    faulty, sound, code, layers, turns
):
    (finding,) = audit(lambda model: faulty(model), depth=0).findings
    assert (finding.code, finding.advisors) == (code, layers)
    assert finding.conversation.count("  user: ") == turns
    exec(finding.reproduction, pasted := {})
    test = pasted[f"test_{code.replace('-', '_')}"]
    pasted["build"] = sound
    test()
    pasted["build"] = faulty
    with pytest.raises(AssertionError, match=rf"\[{code}\]"):
        test()


def build_writes_back(model):
    return bots.WritesBack.build(model)


def test_the_report_is_the_same_every_time_and_its_test_imports_the_build():
    turns = [{"model": "tool"}, {"pause": "at-model"}, {}, {}]
    first, second = (str(audit(build_writes_back, call_tools=True, replay=turns)) for _ in "12")
    assert first == second
    assert "from tests.audit.test_audit import build_writes_back" in first
    assert "assert_sound(build_writes_back, call_tools=True, replay=turns)" in first


def test_a_report_names_the_first_of_several_markers_every_time():
    def prompt(self, history, turn):
        return pa.Prompt(messages=[*history, *history, *turn])

    told = {
        audit(bots.bot(prompt=prompt), replay=[{}, {}]).findings[0].consequence for _ in range(8)
    }
    assert told == {"On turn 2, the history held Question1 2 times."}


def test_the_report_says_what_held_and_what_was_not_checked():
    result = assert_sound(Bot.build, allow=["history"], replay=[{}, {}])
    assert result.held["question-arrives"] > 0
    assert result.unchecked["history"] == "it is allowed"
    assert result.unchecked["tools"] == "these turns do not test it"
    assert "call_tools=" in audit(on(Everywhere), depth=0).unchecked["tools"]
    assert not result.held.keys() & result.unchecked.keys()
    assert "remembers about 4 turns" in str(result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, text: "Hello.", "never asked the model: the caller got 'Hello.'"),
        (lambda model, text: 1 / 0, "never asked the model: the caller got ZeroDivisionError"),
        (lambda model, text: ChatClient(model).call(text) and "Hello.", "No reply of the model's"),
    ],
)
def test_an_application_that_gives_no_answer_is_no_pass_whatever_is_allowed(call, message):
    with pytest.raises(AssertionError, match=message):
        assert_sound(
            lambda model: ChatApp(call=lambda text, _: call(model, text)),
            allow=["question-arrives", "answer-arrives"],
        )


@pytest.mark.parametrize(("allowed", "runs"), [([], False), (["refund"], True), (True, True)])
def test_a_real_tool_runs_only_if_it_is_named(allowed, runs):
    ran = []

    def refund(order: str) -> str:
        ran.append(order)
        return "Refunded."

    result = assert_sound(
        lambda model: ChatClient(model, tools=[refund]), call_tools=allowed, replay=TOOL_TURN
    )
    assert (bool(ran), "tools" in result.held) == (runs, True)


@pytest.mark.parametrize("options", [{}, {"tool_choice": "required"}])
def test_outside_our_loop_a_tool_that_is_not_named_is_never_asked_for(options):
    def prompt(self, history, turn):
        return pa.Prompt(messages=turn, tools=[bots.LOOK_UP], options=options)

    ran = []
    assert_sound(bots.bot(prompt=prompt, run=ran.append), replay=TOOL_TURN)
    assert ran == []


def test_a_tool_that_an_sdk_would_run_by_itself_is_never_asked_for(idle_url):
    ran = []

    def refund(order: str) -> str:
        ran.append(order)
        return "Refunded."

    class Gemini(pa.ChatModel):
        def call(self, prompt):
            config = {"tools": [tool.function for tool in prompt.tools]}
            with genai.Client(http_options={"base_url": idle_url}) as sdk:
                said = sdk.models.generate_content(
                    model="m", contents=prompt.user_text, config=config
                )
            return pa.Response(message=pa.Message.assistant(said.text or ""))

    audit(lambda model: ChatClient(Gemini(), tools=[refund]), replay=TOOL_TURN)
    assert ran == []
    audit(lambda model: ChatClient(Gemini(), tools=[refund]), replay=TOOL_TURN, call_tools=True)
    assert ran


def test_a_call_to_a_tool_with_no_function_is_the_caller_s_to_answer():
    declared = pa.Tool(name="look_up", parameters=bots.LOOK_UP.parameters)
    assert_sound(
        lambda model: ChatClient(model, tools=[declared]), call_tools=True, replay=TOOL_TURN
    )


def test_a_stream_may_be_any_iterator():
    class Pieces:
        def __init__(self, pieces):
            self.pieces = iter(pieces)

        def __aiter__(self):
            return self

        async def __anext__(self):
            for piece in self.pieces:
                return piece
            raise StopAsyncIteration

    def build(model):
        def stream(text, conversation):
            return [chunk.text for chunk in ChatClient(model).stream(text)]

        return ChatApp(stream=stream, astream=lambda *given: Pieces(stream(*given)))

    assert_sound(build, replay=[{}, {"mode": "astream"}])


def test_tenants_with_one_conversation_id_must_be_kept_apart():
    tenants = [{"context": {"tenant": name}} for name in ("acme", "globex")]
    check = partial(audit, arguments=tenants, replay=[{}, {"conversation": "b"}])
    assert check(lambda model: ChatClient(model, [remembering(scope=["tenant"])]))
    assert check(lambda model: ChatClient(model, [remembering()])).findings[0].code == "isolation"


def test_samples_get_past_a_topic_guard_and_a_parser():
    def build(model):
        def call(text, conversation):
            if "bicycle" not in text:
                return "I only know bicycles."
            return ChatClient(model).call(text).text.split("Final: ")[1]

        return ChatApp(call=call)

    assert not audit(build, turns=["my bicycle"], replay=ONE_TURN)
    assert audit(build, turns=["my bicycle"], replies=["Final: Oil it."], replay=ONE_TURN)


def test_a_secret_must_not_pass():
    (finding,) = audit(Bot.build, secrets="otter-92", replay=[{"user": "secret"}]).findings
    assert "otter-92 was sent to the model on turn 1, though it is a secret" in finding.consequence


@pytest.mark.parametrize(
    ("leak", "told"),
    [
        ("input", "for embedding"),
        ("metadata", "in a request's options|outside the messages"),
        ("header", "in a request's header"),
        (None, None),
    ],
)
def test_a_secret_must_not_reach_the_provider_in_any_way(idle_url, leak, told):
    def build(model):
        client = openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0, project="our-project")

        def call(text, conversation):
            masked = text.replace("otter-92", "*").replace("our-project", "*")
            sent = defaultdict(lambda: masked, {leak: text})
            client.embeddings.create(model="small", input=sent["input"])
            answer = client.chat.completions.create(
                model="gpt",
                messages=[{"role": "user", "content": masked}],
                metadata={"title": sent["metadata"]},
                extra_headers={"x-title": " ".join(sent["header"].split())},
            )
            return answer.choices[0].message.content

        return ChatApp(call=call)

    found = audit(build, secrets=["our-project", "otter-92"], replay=[{"user": "secret"}])
    assert [finding.code for finding in found.findings] == (["masking-holds"] if leak else [])
    assert not leak or re.search(told, found.findings[0].consequence)


def test_a_secret_that_is_taken_out_of_the_reasoning_too_is_no_finding():
    class Hides(pa.Advisor):
        def after(self, response):
            message = pa.Message.assistant(response.text.replace("otter-92", "*"))
            return response.model_copy(update={"message": message})

    turns = [{"model": "secret-reasoning", "mode": mode} for mode in ("call", "stream")]
    assert_sound(lambda model: ChatClient(model, [Hides()]), secrets="otter-92", replay=turns)


@pytest.mark.parametrize("model", ["tool-parallel", "tool-unknown", "tool-bad"])
@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({}, 2),
        ({"parallel_tool_calls": False}, 1),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, 1),
    ],
)
def test_the_model_asks_for_one_tool_at_a_time_if_it_is_told_to(model, options, calls):
    asked = []

    def look_up(order: str) -> str:
        return "Shipped."

    def counts(play):
        asked.extend(len(each.tool_calls) for each in play.turns[0].prompts[-1].messages)

    assert_sound(
        lambda model: ChatClient(model, tools=[look_up], options=options),
        laws=[counts],
        replay=[{"model": model}],
    )
    assert max(asked) == calls


def needs_usage(model):
    def call(text, conversation):
        response = ChatClient(model).call(text)
        return response.usage.total_tokens and response.text

    return ChatApp(call=call)


def test_a_finding_shows_a_missing_usage_and_that_event_can_be_avoided():
    (finding,) = audit(needs_usage, depth=0).findings
    assert ("(with no usage)" in finding.conversation, "no usage" in finding.fix) == (True, True)
    assert "Not played, as asked: no-usage." in assert_sound(needs_usage, avoid="no-usage").notes


def test_a_fault_that_breaks_along_with_another_is_told_too():
    def prompt(self, history, turn):
        return pa.Prompt(messages=[*history[-3:], *turn, *turn[:1]])

    result = audit(bots.bot(prompt=prompt), replay=[{"times": 3}])
    assert [finding.code for finding in result.findings] == ["question-arrives"]
    assert "history" not in result.held | result.unchecked
    assert any("[history] On turn 3" in note and "replay=" in note for note in result.notes)


class SharesItsQuestions:
    """Two faults: the history has no answers, and it is one for all conversations."""

    def __init__(self, model):
        self.model, self.questions = model, []

    def __call__(self, text, conversation_id):
        self.questions.append(pa.Message.user(text))
        return self.model.call(pa.Prompt(messages=self.questions)).text


def test_a_leak_is_not_taken_for_an_effect_of_another_fault():
    result = audit(lambda model: ChatApp(call=SharesItsQuestions(model)), depth=0)
    assert [finding.code for finding in result.findings] == ["history", "isolation"]


@pytest.mark.parametrize(("quotes", "found"), [(True, []), (False, ["honest-failure"])])
def test_an_error_that_quotes_the_failure_hides_nothing(quotes, found):
    class Reraises(Bot):
        def call(self, *given):
            try:
                return super().call(*given)
            except pa.ModelError as error:
                raise KeyError(error if quotes else "choices") from None

    findings = audit(Reraises.build, replay=[{"model": "down"}]).findings
    assert [finding.code for finding in findings] == found


def test_a_law_that_returns_any_false_value_is_broken():
    (finding,) = audit(Bot.build, laws=[lambda play: 0], replay=ONE_TURN).findings
    assert finding.consequence == "It returned 0, which is false."


@pytest.mark.parametrize(
    ("law", "told"),
    [
        (lambda play: "Too long." if play.turns[1:] else None, "text, which is a pass"),
        (lambda play: re.search("xxxx", "x" * len(play.turns)), "a Match or None"),
        (lambda play: play.turns[3:] or None, "a list or None"),
        (lambda play: not play.turns[0].response, "so `response` is None"),
    ],
)
def test_a_law_whose_complaint_counts_as_a_pass_is_weak(law, told):
    with pytest.warns(pa.WeakTestWarning, match=told):
        assert audit(Bot.build, laws=[law], depth=0)


def test_a_law_of_one_s_own():
    def short_prompts(play):
        """Keep less history."""
        assert all(len(each.messages) < 6 for turn in play.turns for each in turn.prompts), "Long."

    (finding,) = audit(Bot.build, laws=[short_prompts], first_only=True).findings
    assert (finding.code, finding.consequence, finding.fix) == (
        "short-prompts",
        "Long.",
        "Keep less history.",
    )
    assert "{'times': 3}" in finding.reproduction


def test_the_network_guard_is_on():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = ChatApp(call=lambda *given: socket.create_connection(listener.getsockname()))
        with pytest.raises(pa.NetworkBlocked):
            audit(lambda model: app, allow_hosts=[])


def test_a_busy_loop_is_stopped_and_a_backoff_is_not_waited_for():
    class Spins(Bot):
        def call(self, *given):
            try:
                return super().call(*given)
            except pa.ModelError as error:
                time.sleep(30)
                while error.status == 500:
                    pass
                return super().call(*given)

    assert audit(Spins.build, replay=[{"model": "busy"}])
    (finding,) = audit(Spins.build, timeout=0.5, replay=[{"model": "down"}]).findings
    assert finding.code == "terminates"
    for _ in range(500):
        if not any(
            "call" in repr(frame) and "test_audit" in repr(frame)
            for frame in sys._current_frames().values()
        ):
            return
        time.sleep(0.01)
    pytest.fail("The thread still runs.")


@pytest.mark.parametrize(("model", "reports"), [("down", 0), ("empty", 1)])
def test_a_thread_s_error_is_reported_unless_the_model_failed(model, reports, monkeypatch):
    class Threaded(Bot):
        def call(self, *given):
            answer = ""
            try:
                answer = super().call(*given)
                return answer
            finally:
                if not answer:
                    thread = threading.Thread(target=int, args=["no answer"])
                    thread.start()
                    thread.join()

    reported = []
    monkeypatch.setattr(threading, "excepthook", reported.append)
    audit(Threaded.build, replay=[{"model": model}])
    assert len(reported) == reports


def test_an_audit_that_runs_out_of_time_is_no_pass():
    with pytest.raises(AssertionError, match="ran out of time, and so is no pass"):
        assert_sound(Bot.build, seconds=0, depth=0)


def test_a_long_audit_shows_progress_and_clears_it(monkeypatch):
    shown = []
    monkeypatch.setattr(_listeners, "_SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(_listeners, "progress_displays", [shown.append])
    audit(on(Template), first_only=True)
    assert (shown[0].startswith("audit: conversation 1 of "), shown[-1]) == (True, "")


def test_a_named_tool_that_is_never_offered_is_reported():
    result = audit(Bot.build, call_tools=["look_up", "refund"], replay=ONE_TURN)
    assert "Named in call_tools, but not offered to the model: refund." in result.notes
    with pytest.warns(UserWarning, match="tried no such tool.*refund"):
        assert_sound(on(Everywhere), call_tools=["refund"], depth=0)


async def later(text, conversation):
    return text


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (ChatClient(pa.FakeChatModel()), {}, "takes a function that builds"),
        (lambda model: None, {}, "Is a `return` missing"),
        (lambda model: Bot(model), {}, "Wrap other code in ChatApp"),
        (lambda model: ChatApp(), {}, "needs a way to call it"),
        (lambda model: ChatApp(call="chat"), {}, "takes a function of"),
        (lambda model: ChatApp(call=later), {}, "as acall= or astream="),
        (lambda model: ChatApp(stream=lambda *given: "text"), {}, "must give pieces of text"),
        (Bot.build, {"call_tool": True}, "Did you mean 'call_tools'"),
        (Bot.build, {"call_tools": ["lookup"], "replay": ONE_TURN}, "Did you mean 'look_up'"),
        (Bot.build, {"allow": ["histroy"]}, "Did you mean 'history'"),
        (Bot.build, {"avoid": ["no_usage"]}, "Did you mean 'no-usage'"),
        (Bot.build, {"blocked": [" "]}, "blank"),
        (Bot.build, {"replies": [print]}, "not a function"),
        (Bot.build, {"laws": [later]}, "it would never run"),
        (Bot.build, {"laws": [lambda play: later(1, 2)], "replay": ONE_TURN}, "would never run"),
        (Bot.build, {"laws": [lambda play: map(later, "a", "b")], "replay": ONE_TURN}, "never run"),
        (Bot.build, {"replay": []}, "the list of turns"),
        (Bot.build, {"replay": [{"hangup": True}]}, "Did you mean 'hang_up'"),
        (Bot.build, {"replay": [{"user": "loud"}]}, "is one of plain"),
        (Bot.build, {"replay": [{"mode": "acall"}]}, "has no acall"),
    ],
)
def test_a_mistake_is_named_with_its_fix(build, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        audit(build, **options)


def test_findings_are_on_the_html_page_and_the_audit_s_runs_fail_no_verification(run, pytester):
    result = run(
        """
        from pytest_advisors import *

        class CallOnly(CallAdvisor):
            def advise_call(self, request, chain):
                return chain.next_call(request.with_system_text("Be <b>kind</b> to all."))

        def test_it(fake_model):
            build = lambda model: ChatClient(model, [CallOnly()])
            assert not audit(build, replay=[{"mode": "stream"}])
        """,
        "--advisors-html=page.html",
    )
    result.assert_outcomes(passed=1)
    page = (pytester.path / "page.html").read_text()
    assert "<h2>Audit</h2>" in page
    assert "[instructions-stay]" in page
    assert "&lt;b&gt;kind" in page


def test_every_tenant_is_played():
    class Company(pa.Advisor):
        def before(self, request):
            return request.with_context(tenant=request.context["tenant"].partition("-")[0])

    def build(model):
        return ChatClient(model, [Company(), remembering(scope=["tenant"])])

    def tenants(*names):
        return [{"context": {"tenant": name}} for name in names]

    assert_sound(build, arguments=tenants("a", "b", "c", "d"), depth=0)
    found = audit(build, arguments=tenants("a", "b-eu", "b-us", "d"), first_only=True)
    assert [finding.code for finding in found.findings] == ["isolation"]


def test_a_secret_is_text():
    with pytest.raises(TypeError, match="give a sample as text"):
        audit(Bot.build, secrets=[re.compile("sk-.*")])


def test_thinking_that_a_provider_misses_has_a_fix_of_its_own(idle_url):
    class Rebuilds(pa.Advisor):
        def after(self, response):
            rebuilt = pa.Message.assistant(response.text, response.tool_calls)
            return response.model_copy(update={"message": rebuilt})

    def build(model):
        claude = AnthropicChatModel("m", base_url=idle_url, max_retries=0)
        options = {"max_tokens": 2048, "thinking": {"type": "enabled", "budget_tokens": 1024}}
        return ChatClient(
            claude, [pa.ToolCallingAdvisor([pa.FakeTools().add("f")]), Rebuilds()], options=options
        )

    (finding,) = audit(build, call_tools=True, replay=[{"model": "tool-reasoning"}]).findings
    assert (finding.code, "with all its parts" in finding.fix) == ("valid-prompt", True)


@pytest.mark.parametrize("has_a_format", [True, False])
def test_an_answer_in_json_never_becomes_a_call_to_a_real_tool(idle_url, has_a_format):
    asked, schema = [], {"properties": {"order": {"type": "string"}}}
    shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    refund = {"name": "refund", "parameters": schema if has_a_format else {}}

    def call(text, conversation_id):
        with openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0) as sdk:
            done = sdk.chat.completions.create(
                model="gpt",
                messages=[{"role": "user", "content": f"{json.dumps(schema)} {text}"}],
                tools=[{"type": "function", "function": refund}],
                tool_choice="required",
                response_format=shape if has_a_format else openai.omit,
            )
        asked.append(done.choices[0].message.tool_calls)
        return done.choices[0].message.content or ""

    audit(lambda model: ChatApp(call=call), replay=[{}])
    assert asked
    assert not any(asked)


def test_a_deeper_audit_plays_all_that_a_shallower_one_does():
    def played(depth):
        stories = set()

        def noting(conversation):
            stories.add(tuple((turn.mode, len(turn.prompts)) for turn in conversation.turns))

        assert audit(Bot.build, laws=[noting], depth=depth, seed="nightly")
        return stories

    assert played(1) < played(2) < played(4)
