"""Checks that interleaved conversations never see each other's text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from pytest_advisors.checks._app_caller import (
    answering_sdks,
    takes_a_model,
)
from pytest_advisors.checks._bridges import bridge_of, described, is_agent
from pytest_advisors.checks._chat_app import ChatApp
from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.checks.isolation._interleaving import (
    Conversations,
    Interleaving,
    Target,
    listed_twice,
)
from pytest_advisors.checks.isolation._stand_in import StandIn
from pytest_advisors.checks.isolation._wrapper import check_the_wrapper, wraps
from pytest_advisors.client import ChatClient
from pytest_advisors.fakes._model import FakeChatModel, watching
from pytest_advisors.tracing._evidence import collecting_evidence, raise_if_swallowed
from pytest_advisors.tracing._listeners import note_own_model, observing
from pytest_advisors.values._errors import ScriptExhausted
from pytest_advisors.values._foreign import foreign_advice
from pytest_advisors.values._transcript import brief
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True

_DEFAULT: Conversations = ({"conversation_id": "isolation-a"}, {"conversation_id": "isolation-b"})


def assert_conversations_isolated(
    client: Target | Callable[[], Target] | Callable[[FakeChatModel], Any],
    conversations: Conversations = _DEFAULT,
    *,
    answer: Callable[[str], object] = str,
    question: str = "",
    turns: int = 15,
    modes: Sequence[str] | None = None,
) -> None:
    """Interleaves marked turns, in every mode and all at once, on a stand-in model.

    It fails if one conversation's text reaches another's prompts, side calls or caller.

    Args:
        client: A ChatClient, a ChatApp, or a function that builds one. The function may take the
            stand-in model, which also answers the SDKs, and build a framework's agent on it.
        conversations: The call arguments of each conversation, such as its id and its tenant.
        answer: Turns marked text into the model's reply, for a chain that wants JSON.
        question: Starts each of the user's messages, so that a search or a route is reached.
        turns: Each conversation has at least this many. Give more than its memory holds.
        modes: The modes to play, such as ["call", "stream"]. The default is all.
    """
    if not all(isinstance(each, Mapping) for each in conversations):
        raise TypeError(
            "Each conversation is a dict of call arguments, as in "
            f"[{{'conversation_id': 'a'}}, {{'conversation_id': 'b'}}]; got {brief(conversations)}."
        )
    if len(conversations) < 2:
        raise ValueError("Isolation takes two conversations or more.")
    first, *others = conversations
    if first.get("conversation_id") is not None and all(each == first for each in others):
        raise ValueError(listed_twice(first))
    note_own_model("assert_conversations_isolated")
    stand_in = StandIn(conversations, answer, question)
    with ExitStack() as stack:
        target = _target(client, stand_in.model, stack)
        chain = target if isinstance(target, ChatClient) else None
        stand_in.take_over_plain_default()
        loop, modes = stack.enter_context(OwnLoop()), [modes] if isinstance(modes, str) else modes
        check = Interleaving(target, conversations, stand_in, loop, modes)
        with _on_the_stand_in(chain, stand_in, check) as evidence:
            check.play()
            raise_if_swallowed(evidence)  # It may be why no model was reached.
            check.require_model_calls()
            check.play_further(turns)
        if chain and wraps(chain.model, stand_in.model):
            check_the_wrapper(chain, conversations, stand_in, loop, modes)
        # Last, since these turns may use up a quota.
        with _on_the_stand_in(chain, stand_in, check) as evidence, _scripts_may_run_out(evidence):
            check.play_on_in_other_modes()
    if check.doubt:
        warn_the_checks_caller(check.doubt)
    if not (stand_in.marked_a_reply and check.a_caller_got_a_mark):
        warn_the_checks_caller(
            "No caller got a marked reply, so a leak of answers would not show. Let the model that "
            "the check gives to build(model) answer. If a reply needs a shape, pass an answer= "
            "that keeps its text. If a guard asks that model, add a when(...) rule that passes."
        )
    elif check.may_be_built_anew:
        warn_the_checks_caller(
            "No prompt held an earlier turn, so a leak of history would not show. If the "
            "application should remember, build it once, and not inside the ChatApp's functions. "
            "If it keeps nothing by design, give the test a filter that ignores WeakTestWarning."
        )


@contextmanager
def _on_the_stand_in(
    chain: ChatClient | None, stand_in: StandIn, check: Interleaving
) -> Iterator[list[BaseException]]:
    """Shows `check` all that is sent, and gives the errors that the application may swallow."""
    from pytest_advisors.wire._overhearing import overhearing  # It loads httpx.

    with (
        chain.override(model=stand_in.model) if chain else nullcontext(),
        collecting_evidence() as evidence,
        observing(check.saw_run),
        watching(check.saw_call),
        overhearing(check.overheard),
    ):
        yield evidence
    raise_if_swallowed(evidence)


@contextmanager
def _scripts_may_run_out(evidence: list[BaseException]) -> Iterator[None]:
    """A fake of the test's own, such as a summariser, need not last beyond `turns`."""
    fakes = set[FakeChatModel]()
    with watching(lambda fake, _: fakes.add(fake)), suppress(ScriptExhausted):
        yield
    for error in [each for each in evidence if isinstance(each, ScriptExhausted)]:
        evidence.remove(error)
        for fake in fakes:
            fake._excuse(error)


def _target(given: Any, model: FakeChatModel, stack: ExitStack) -> Target:
    on_our_model = callable(given) and takes_a_model(given) and not foreign_advice(given)
    if on_our_model:
        stack.enter_context(answering_sdks(model))
        given = given(model)
    elif callable(given) and not foreign_advice(given):
        given = given()
    if isinstance(given, ChatClient):
        return given
    if is_agent(given) and (bridge := bridge_of(given)):
        given = bridge.chat_app(given)
    if not isinstance(given, ChatApp):
        raise TypeError(
            "assert_conversations_isolated takes a ChatClient, a ChatApp or a function that "
            f"builds one, not {described(given)}.{foreign_advice(given)}"
        )
    if not on_our_model:
        stack.enter_context(answering_sdks(model))
    return given
