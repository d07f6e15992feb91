import pytest

from pytest_advisors import (
    Advisor,
    ChatClient,
    FakeChatModel,
    FakeTools,
    FakeVectorStore,
    InMemoryUsageStore,
    MessageWindowChatMemory,
    SimpleLoggerAdvisor,
    TokenUsageAdvisor,
    ToolCallingAdvisor,
    WeakTestWarning,
    When,
    lint_chain,
    reference_chain,
    tool_call,
)
from tests.support import Blocking, CallOnly, Pass, RetryOnce, StreamOnly


def declared(name, **attributes):
    return type(name, (Pass,), attributes)()


def codes(*advisors, **options):
    return [finding.code for finding in lint_chain(advisors, **options)]


@pytest.mark.parametrize("outer", ["memory", "retrieval", "tools", "judge", "validator"])
@pytest.mark.parametrize("inner", ["observer", "guard"])
def test_observers_and_guards_come_first(inner, outer):
    first, second = declared("First", role=inner), declared("Second", role=outer)
    [finding] = lint_chain([second, first])
    assert (finding.code, finding.fix) == (f"{inner}-inside-{outer}", "List First before Second.")
    assert codes(first, second) == []


def test_the_consequences_that_findings_state_are_true():
    def run(outer, inner, *replies):
        store, memory, tools = FakeVectorStore(["DOC"]), MessageWindowChatMemory(), FakeTools()
        tools.add("f")
        judge = FakeChatModel({"score": 0, "feedback": "FEEDBACK"}, {"score": 1})
        parts = reference_chain(
            blocked=["bad"], memory=memory, store=store, tools=tools, judge=judge
        )
        chain = [next(each for each in parts if each.role == role) for role in (outer, inner)]
        assert codes(*chain) == [f"{inner}-inside-{outer}"]
        client = ChatClient(FakeChatModel(*replies), chain)
        client.call("bad", conversation_id="c")
        return str(
            (memory.get("c"), store.searches, judge.prompts[:1] if inner == "guard" else "")
        ), tools

    assert "bad" in run("memory", "guard")[0]
    assert "bad" in run("retrieval", "guard")[0]
    assert "bad" in run("judge", "guard")[0]
    assert "DOC" in run("retrieval", "memory", "a")[0]
    assert "DRAFT" in run("judge", "memory", "DRAFT", "a")[0]
    assert "FEEDBACK" in run("judge", "retrieval", "a", "a")[0]
    assert run("tools", "retrieval", tool_call("f"), "a")[0].count("query='bad'") == 2
    assert "role='tool'" in run("tools", "memory", tool_call("f"), "a")[0]
    assert len(run("judge", "tools", *[tool_call("f"), "a"] * 2)[1].calls) == 2


def test_what_is_there_by_intent_is_no_finding():
    tools, search = declared("Tools", role="tools"), declared("Search", role="retrieval")
    assert codes(SimpleLoggerAdvisor(), tools, When(bool, search), SimpleLoggerAdvisor()) == []


def test_a_required_key_needs_an_outer_provider():
    gives, needs = declared("Gives", provides="tenant"), declared("Needs", requires=["tenant"])
    assert codes(gives, needs) == codes(needs, context=["tenant"]) == []
    assert lint_chain([needs, gives])[0].fix == "List Gives before Needs."
    assert "lint_chain(context=['tenant'])" in str(lint_chain([needs]))


def test_missing_halves_and_misspellings():
    class Typo(Advisor):
        role = "gaurd"

        def before(self, request): ...

        def afterr(self, response): ...

    assert codes(CallOnly(), When(bool, StreamOnly()), Blocking(), Typo(), Advisor()) == [
        "missing-stream-half",
        "missing-call-half",
        "unknown-role",
        "misspelled-hook",
        "invalid-advisor",
    ]


def test_an_order_number_that_overrides_the_list():
    [finding] = lint_chain([Pass(name="A", order=9), Pass(name="B")])
    assert "A (order=9) is listed before B (order=0) but runs inside it" in finding.consequence
    assert codes(Pass(order=-1), Pass(), Pass(order=1)) == codes() == []


@pytest.mark.parametrize("outer", ["retry", "approval"])
@pytest.mark.parametrize("inner", ["memory", "retrieval", "tools"])
def test_retries_and_approvals_come_after_the_tool_loop(inner, outer):
    first, second = declared("First", role=inner), declared("Second", role=outer)
    assert (codes(second, first), codes(first, second)) == ([f"{inner}-inside-{outer}"], [])


class Approval(Advisor):
    def after(self, response):
        def is_asked():
            return bool(response.tool_calls)

        return response.request.reply("Not approved.") if is_asked() else response


@pytest.mark.parametrize("role", [None, "approval"])
def test_an_approval_layer_is_flagged_if_the_automatic_loop_bypasses_it(role, fake_tools):
    layer = Approval()
    layer.role = role
    fake_tools.add("f")
    client = ChatClient(FakeChatModel(tool_call("f"), "Done."), [layer], tools=fake_tools)
    client.call("Hi")
    expected = ["tools-inside-approval"] if role is None else []
    assert len(fake_tools.calls) == len(expected)
    assert codes(layer) == codes(*client.advisors) == expected


def test_a_retry_with_no_role_is_flagged_only_around_a_tool_loop():
    loop = ToolCallingAdvisor()
    [finding] = lint_chain([RetryOnce(), loop])
    assert finding.fix.startswith('Give RetryOnce role = "retry"')
    assert codes(RetryOnce()) == codes(loop, RetryOnce(), Approval()) == []
    assert codes(declared("ApprovedTopics"), loop) == []


def test_a_spent_iterator_is_no_clean_chain():
    layers = iter([CallOnly()])
    ChatClient(FakeChatModel(), layers)
    with pytest.warns(WeakTestWarning, match="checked nothing"):
        lint_chain(layers)


@pytest.mark.parametrize(
    ("typed", "value", "meant"),
    [("roles", ["guard"], "role"), ("require", {"user"}, "requires"), ("provide", "x", "provides")],
)
def test_a_misspelled_declaration_is_warned_of(typed, value, meant):
    with pytest.warns(WeakTestWarning, match=f"read Mine.{typed}. Did you mean {meant!r}"):
        assert codes(declared("Mine", **{typed: value})) == []


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_an_advisor_s_own_attribute_is_no_misspelling():
    class Checks(Advisor):
        required, roles = ("Dear",), ("admin",)

        def after(self, response):
            assert all(word in response for word in self.required)
            return response

    assert codes(Checks()) == []


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_usage_that_is_counted_before_the_user_is_known():
    usage, login = TokenUsageAdvisor(InMemoryUsageStore()), declared("Login", provides=["user_id"])
    with pytest.warns(WeakTestWarning, match="List Login before TokenUsageAdvisor"):
        assert codes(usage, login) == []
    assert codes(login, usage) == codes(usage) == codes(usage, login, context="user_id") == []
    assert codes(usage, login, TokenUsageAdvisor(InMemoryUsageStore())) == []
