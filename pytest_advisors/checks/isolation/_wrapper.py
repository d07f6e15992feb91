"""Checks a ChatModel that `build(model)` put around the check's model, such as a cache."""

from collections.abc import Mapping, Sequence

from pytest_advisors.checks._own_loop import OwnLoop
from pytest_advisors.checks.isolation._interleaving import Conversations, Interleaving
from pytest_advisors.checks.isolation._stand_in import StandIn
from pytest_advisors.client import ChatClient
from pytest_advisors.engine._model import ChatModel
from pytest_advisors.fakes._model import watching
from pytest_advisors.tracing._evidence import collecting_evidence, raise_if_swallowed
from pytest_advisors.tracing._listeners import observing
from pytest_advisors.values._transcript import brief
from pytest_advisors.values._weak_tests import warn_the_checks_caller

__tracebackhide__ = True


def wraps(outer: object, model: ChatModel, seen: frozenset[int] = frozenset()) -> bool:
    held = getattr(outer, "__dict__", {}) if isinstance(outer, ChatModel) else outer
    held = list(held.values()) if isinstance(held, Mapping) else held
    if outer is model or id(outer) in seen or not isinstance(held, list | tuple):
        return False
    return any(each is model or wraps(each, model, seen | {id(outer)}) for each in held)


def check_the_wrapper(
    client: ChatClient,
    conversations: Conversations,
    stand_in: StandIn,
    loop: OwnLoop,
    modes: Sequence[str] | None,
) -> None:
    """Turn by turn if it can be, since a sound wrapper may hold a lock or limit the rate."""
    name = type(client.model).__name__
    in_turn = [mode for mode in ("call", "stream") if modes is None or mode in modes]
    check = Interleaving(client, conversations, stand_in, loop, in_turn or modes)
    with collecting_evidence() as evidence, observing(check.saw_run), watching(check.saw_call):
        try:
            gap = "" if check.play() else f"the last request did not get through {name}"
        except AssertionError as leak:
            leak.add_note(f"This did not happen without {name}, so look at what that model keeps.")
            raise
        except Exception as error:
            gap = f"{name} raised {brief(error)}"
    raise_if_swallowed(evidence)
    if gap:
        warn_the_checks_caller(
            f"The advisors passed, but {gap}, so it was not fully checked. If it or an advisor has "
            "a limit, raise that for this test."
        )
