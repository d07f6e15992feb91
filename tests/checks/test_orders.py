import re
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, permutations
from random import Random

import pytest
from hypothesis import find, given

from pytest_advisors import (
    ChatClient,
    FakeChatModel,
    MessageWindowChatMemory,
    MissingConversationId,
    ScriptExhausted,
    WeakTestWarning,
    explore_orders,
    reference_chain,
)
from pytest_advisors.strategies import advisor_orders
from pytest_advisors.tracing import _listeners
from tests.support import Pass


def chain_of(names):
    return lambda: [Pass(name=name) for name in names]


def names_of(advisors):
    return [advisor.name for advisor in advisors]


def runs(advisors):
    ChatClient(FakeChatModel("ok"), advisors).call("Hi")


def needing(*pairs):
    def scenario(advisors):
        names = names_of(advisors)
        for outer, inner in pairs:
            assert names.index(outer) < names.index(inner), f"{inner} came first"

    return scenario


def test_every_order_is_tried_and_the_result_is_advice():
    found = explore_orders(chain_of("ABCD"), needing("AB", "BC", "AC"))
    assert sorted(found.tried) == list(permutations("ABCD"))
    assert (len(found.passing), len(found.failing), found.exhaustive) == (4, 20, True)
    assert str(found).startswith(
        "4 of 24 orders passed (every allowed order).\nKeep A outside B.\nKeep B outside C.\n"
        "The failing order nearest the listed one:\n  A > C > B > D\n"
        "It raised:\n  AssertionError: C came first"
    )


def test_before_is_kept_and_not_reported_again():
    found = explore_orders(chain_of("ABCD"), needing("AC", "CD"), before=[("A", "B"), ("B", "C")])
    assert (len(found.tried), found.constraints, found.explained) == (4, {("C", "D")}, True)


def test_when_all_pass_there_is_nothing_to_keep():
    found = explore_orders(chain_of("AB"), runs)
    assert (str(found), found.explained) == ("2 of 2 orders passed (every allowed order).", True)


def test_failures_that_no_pairs_explain_are_called_so():
    found = explore_orders(chain_of("ABC"), lambda advisors: names_of(advisors) != list("BAC"))
    assert (found.constraints, found.explained) == (set(), False)
    assert "No set of pairs explains" in str(found)


def test_no_passing_order_is_an_error():
    with pytest.raises(AssertionError, match="(?s)No order passes, of the 2 tried.*Failed: mine"):
        explore_orders(chain_of("AB"), lambda advisors: pytest.fail("mine"))


def test_a_sample_with_no_passing_order_does_not_blame_the_scenario():
    with pytest.raises(AssertionError, match="No order passes.*That is a sample"):
        explore_orders(chain_of("ABCDEFGH"), lambda advisors: False)


def test_a_generator_is_no_scenario():
    with pytest.raises(TypeError, match="would run nothing"):
        explore_orders(chain_of("AB"), lambda advisors: (yield))


def test_an_interrupt_is_no_failing_order():
    with pytest.raises(pytest.skip.Exception):
        explore_orders(chain_of("AB"), lambda advisors: pytest.skip())


def test_orders_run_as_drawn_whatever_their_numbers_and_keep_their_names():
    async def scenario(advisors):
        response = await ChatClient(FakeChatModel("ok"), advisors).acall("Hi")
        ran.append(tuple(response.trace.order))

    ran = []
    found = explore_orders(lambda: [Pass(order=5), Pass(order=-5), Pass()], scenario)
    assert ran == found.passing == list(permutations(["Pass", "Pass#2", "Pass#3"]))


@pytest.mark.parametrize(("size", "seed"), [(8, 1), (12, 2), (20, 3), (20, 4)])
def test_planted_constraints_are_recovered_from_a_sample(size, seed):
    names = [f"A{number}" for number in range(size)]
    a, b, c, d, e, f = Random(seed).sample(names, 6)
    planted = {(a, b), (b, c), (a, d), (e, f)}
    found = explore_orders(chain_of(names), needing(*planted))
    assert (found.constraints, found.explained, found.exhaustive) == (planted, True, False)
    assert len(found.tried) < 400
    assert "a sample, not every order" in str(found)
    assert f"Keep {a} outside {b}." in str(found)


def test_a_sample_covers_every_ordering_of_every_three():
    tried = explore_orders(chain_of("ABCDEFGHIJ"), runs).tried
    for a, b, c in permutations("ABCDEFGHIJ", 3):
        assert any(order.index(a) < order.index(b) < order.index(c) for order in tried)
    assert len(tried) < 30


def test_a_long_exploration_shows_progress(monkeypatch):
    shown = []
    monkeypatch.setattr(_listeners, "_SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(_listeners, "progress_displays", [shown.append])
    explore_orders(chain_of("AB"), needing("BA"))
    assert (shown[0], shown[-1]) == ("explore_orders: 1 tried, 1 failed", "")


@pytest.mark.parametrize(
    ("build", "before", "message"),
    [
        ([Pass()], [], "build must be a function"),
        (chain_of(["AA", "BB"]), ("AA", "BB"), "before takes pairs"),
        (chain_of("AB"), [("A", "A")], "has a cycle"),
        (chain_of(["Guard", "B"]), [("Gaurd", "B")], "Did you mean 'Guard'"),
        (chain_of("ABC"), [("A", "B"), ("B", "C"), ("C", "A")], "has a cycle"),
        (chain_of(map(str, range(31))), [], "up to 30 advisors"),
        (chain_of(iter("AB")), [], "the same advisors each time"),
    ],
)
def test_misuse_is_named(build, before, message):
    with pytest.raises((TypeError, ValueError), match=message):
        explore_orders(build, print, before)


@given(advisor_orders(chain_of("ABCDE"), before=[("D", "B"), ("B", "A")]))
def test_drawn_orders_keep_their_pairs(advisors):
    needing("DB", "BA")(advisors)
    assert sorted(names_of(advisors)) == list("ABCDE")


def test_drawn_orders_shrink_towards_the_listed_one_and_print_as_names():
    orders = advisor_orders(chain_of("ABCD"))
    assert repr(find(orders, lambda order: True)) == "[A, B, C, D]"
    assert repr(find(orders, lambda order: order[-1].name != "D")) == "[A, B, D, C]"


def test_a_long_chain_that_is_one_move_from_passing_is_solved():
    found = explore_orders(chain_of("ABCEDFGHIJ"), needing(*pairwise("ABCDEFGHI")))
    assert (found.constraints, found.explained) == (set(pairwise("ABCDEFGHI")), True)


def test_an_unexplained_sample_gives_no_advice():
    found = replace(explore_orders(chain_of("ABCDEFGH"), needing("AB")), explained=False)
    assert ("Keep" in str(found), "perhaps by chance" in str(found)) == (False, True)


def test_an_order_that_is_a_property_is_set_aside_too():
    class Ported(Pass):
        order = property(lambda self: 1)

    def scenario(advisors):
        return names_of(ChatClient(FakeChatModel(), advisors).advisors) == ["Pass", "Ported"]

    assert explore_orders(lambda: [Pass(), Ported()], scenario).constraints == {("Pass", "Ported")}


def test_an_exploration_is_true_only_if_every_order_passed():
    assert explore_orders(chain_of("AB"), runs)
    assert not explore_orders(chain_of("AB"), needing("AB"))


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda advisors: ChatClient(FakeChatModel(), advisors).stream("Hi"), "No advisor ran"),
        (lambda advisors: runs([]), "No advisor ran"),
        (lambda advisors: runs(chain_of("AB")()), "The same chain ran for every order"),
    ],
)
def test_a_scenario_that_does_not_run_its_advisors_checks_nothing(scenario, message):
    with pytest.raises(AssertionError, match=message):
        explore_orders(chain_of("AB"), scenario)


def test_a_violation_that_the_scenario_swallows_fails_that_order():
    def scenario(advisors):
        with suppress(Exception):
            ChatClient(FakeChatModel().when("A").reply("ok"), advisors).call(advisors[0].name)

    found = explore_orders(chain_of("AB"), scenario)
    assert (found.failing, type(found.nearest_error)) == ([("B", "A")], ScriptExhausted)


@pytest.mark.parametrize("no", [0, "", []])
def test_any_false_result_fails_an_order(no):
    found = explore_orders(chain_of("AB"), lambda advisors: names_of(advisors) == ["A", "B"] or no)
    assert (found.failing, str(found.nearest_error)) == (
        [("B", "A")],
        f"The scenario returned {no!r}.",
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda ok: [True, ok],
        lambda ok: [[True], [ok]],
        lambda ok: (ok, "A comes first"),
        lambda ok: {"first": ok},
        lambda ok: (each for each in [ok]),
    ],
)
def test_false_in_a_collection_fails_an_order(wrap):
    found = explore_orders(chain_of("AB"), lambda advisors: wrap(names_of(advisors) == ["A", "B"]))
    assert found.failing == [("B", "A")]


def test_a_coroutine_that_an_async_scenario_returns_is_run():
    async def holds(advisors):
        assert names_of(advisors) == ["A", "B"]

    async def scenario(advisors):
        return holds(advisors)

    assert explore_orders(chain_of("AB"), scenario).failing == [("B", "A")]


def test_a_scenario_that_means_no_by_none_is_an_error():
    def finds(advisors):
        return re.search("AB", "".join(names_of(advisors)))

    with pytest.raises(AssertionError, match="in some orders and None in others.*Use `assert`"):
        explore_orders(chain_of("AB"), finds)


def test_a_crash_that_keeps_every_request_from_the_model_is_no_pass():
    def build():
        return reference_chain(blocked="password", memory=MessageWindowChatMemory())

    def swallows(advisors):
        with suppress(Exception):
            ChatClient(FakeChatModel(), advisors).call("Hi")

    def expects(advisors):
        with pytest.raises(MissingConversationId):
            ChatClient(FakeChatModel(), advisors).call("Hi")

    def is_refused(advisors):
        ChatClient(FakeChatModel(), advisors).call("My password", conversation_id="c")

    with pytest.raises(AssertionError, match="No request reached a model.*MissingConversationId"):
        explore_orders(build, swallows)
    assert explore_orders(build, expects)
    assert explore_orders(build, is_refused)


def test_a_dicts_values_are_verdicts():
    def scenario(advisors):
        runs(advisors)
        return {"first": advisors[0].name == "A", "any": True}.values()

    assert explore_orders(chain_of("AB"), scenario).failing == [("B", "A")]


def test_a_state_with_a_false_flag_is_no_verdict():
    assert explore_orders(chain_of("AB"), lambda advisors: {"ran": runs(advisors), "held": False})


def test_each_order_finds_only_its_own_entries_in_the_fixtures(
    fake_model, fake_tools, fake_vector_store, advisor_traces
):
    fake_model.default = "ok"
    ping = fake_tools.add("ping")
    logs = fake_model.prompts, fake_tools.calls, fake_vector_store.searches, advisor_traces

    def scenario(advisors):
        first = advisors[0].name
        ChatClient(fake_model, advisors).call(first)
        ping()
        fake_vector_store.search(first)
        assert [len(each) for each in logs] == [1] * 4
        assert fake_model.prompts[0].user_text == "A"

    assert explore_orders(chain_of("AB"), scenario).failing == [("B", "A")]
    assert [len(each) for each in logs] == [2] * 4
    assert [prompt.user_text for prompt in fake_model.prompts] == ["A", "B"]


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_rule_that_misses_what_it_forbids_makes_a_weak_exploration():
    def build():
        return reference_chain(blocked=["password"], memory=MessageWindowChatMemory())

    def scenario(advisors):
        model = FakeChatModel(default="ok").when("password").reply(AssertionError)
        for text in ("My password is x", "Hi"):
            ChatClient(model, advisors).call(text, conversation_id="c")

    with pytest.warns(WeakTestWarning, match="forbids a call, and call 1 held that text"):
        assert explore_orders(build, scenario)
    assert explore_orders(build, scenario, [("SafeGuardAdvisor", "MessageChatMemoryAdvisor")])
