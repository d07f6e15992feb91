"""The checks of `tools` on whose result a call gets."""

import json
import re
from collections.abc import Iterator
from itertools import combinations, pairwise

from pytest_advisors.checks.audit._law import TESTED, Broken, Outcomes
from pytest_advisors.checks.audit._layers import spans_of
from pytest_advisors.checks.audit._markers import kind_of, markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play, answered_calls
from pytest_advisors.checks.audit._texts import COMMON, is_blank, is_filler, own_words
from pytest_advisors.tracing._span import Span
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall, arguments_text
from pytest_advisors.values._transcript import brief

WHOLE = (
    *("tool", "tool-preamble", "tool-reasoning", "tool-same-id", "tool-odd"),
    *("tool-parallel", "tool-mixed"),
)


def tool_requests(play: Play) -> Iterator[tuple[Exchange, ModelCall, ModelCall | None]]:
    """Each tool request, with the call that followed it."""
    for turn in play.turns:
        for asked, following in pairwise([*turn.rounds, None]):
            if asked and asked.reply.message.tool_calls:
                yield turn, asked, following


def each_gets_its_result(play: Play) -> Outcomes:
    for turn, asked, following in tool_requests(play):
        calls = asked.reply.message.tool_calls
        if not following or asked.step not in WHOLE or _is_last_word(asked, following):
            continue
        sent = {each.id: each for m in following.prompt.messages for each in m.tool_calls}
        resent = {call: sent.get(call.id) or renumbered(call, following) for call in calls}
        got = {
            c: r.text for c, again in resent.items() if again and (r := following.result_of(again))
        }
        for call, again in resent.items():
            fault, is_sure = None, True
            if not again or call not in got:
                fault = "had no result in the next prompt"
            elif again.name != call.name or not call.arguments.items() <= again.arguments.items():
                fault = f"came back as {brief(again)}"
            elif any(_is_for(other, play, call, got[call]) for other in calls):
                fault = "was given another call's result"
            elif _is_swapped(play, call, got):
                fault, is_sure = "got another tool's usual words, and that tool got its", False
            yield TESTED
            if fault:
                yield Broken(
                    turn,
                    f"On turn {turn.number}, the call {brief(call)} {fault}.",
                    "Collect each call apart, by its index, and send every call back unchanged "
                    "with its own result."
                    + ("" if is_sure else ' If tools share words, pass avoid=["tool-parallel"].'),
                    following,
                    next(iter(markers_in(arguments_text(call))), None),
                    may_be_meant=not is_sure,
                )


def _markers_of(call: ToolCall) -> set[str]:
    return set(markers_in(arguments_text(call)))


def _repeats_the_others(result: str, call: ToolCall, other: ToolCall) -> bool:
    """Whether the result has an argument that only the `other` call was given."""
    return not (_markers_of(other) - _markers_of(call)).isdisjoint(markers_in(result))


def _steady_words(play: Play) -> dict[str, frozenset[str]]:
    habits = play.habits
    return {
        name: each for name, each in habits.results.items() if name not in habits.unsteady_tools
    }


def _is_for(other: ToolCall, play: Play, call: ToolCall, result: str) -> bool:
    """A tool that takes no text may list what the other saved, but in words of its own."""
    is_in_their_words = _steady_words(play).get(other.name, frozenset()) <= own_words(result)
    may_list = not (_markers_of(call) or is_in_their_words)
    return _repeats_the_others(result, call, other) and not may_list


def _is_swapped(play: Play, call: ToolCall, results: dict[ToolCall, str]) -> bool:
    """It takes two, since one call alone may fail with the words that another tool always has."""
    usual = _steady_words(play)
    return any(
        own_words(results[call]) == usual.get(other.name) != usual.get(call.name) == own_words(text)
        for other, text in results.items()
    )


def a_bad_call_gets_no_other_result(play: Play) -> Outcomes:
    for turn, asked, following in tool_requests(play):
        calls = asked.reply.message.tool_calls
        if not (following and calls[1:] and asked.step in ("tool-unknown", "tool-half-bad")):
            continue
        good, bad = map(following.result_of, calls)
        theirs, own = map(_markers_of, calls)
        if good and bad and not good.is_error and (echoed := set(markers_in(good.text))) & theirs:
            yield TESTED
            if bad.text == good.text and not echoed & own:
                yield Broken(
                    turn,
                    f"On turn {turn.number}, the bad call {brief(calls[1])} was given the result "
                    "of the call before it.",
                    "Give a call that fails an error of its own, and not what a variable still "
                    'holds. If the tool ignores unknown arguments, pass avoid=["tool-half-bad"].',
                    following,
                    may_be_meant=not own,  # A tool may ignore such an argument, and show its state.
                )


def _new_results(play: Play) -> Iterator[tuple[Exchange, ToolCall, Message, ModelCall]]:
    """Each whole call's result, with the call that first shows it to the model."""
    for turn in play.turns:
        for asked, call, result, following in answered_calls(turn):
            if asked.step in WHOLE and not result.media:
                yield turn, call, result, following


def _runs_of(call: ToolCall, turn: Exchange) -> list[Span]:
    """A framework's runs have no id, so those go by markers. A layer may add other arguments."""

    def is_its(run: ToolCall) -> bool:
        if run.id:
            return run.id == call.id
        return run.name == call.name and _markers_of(call) <= _markers_of(run)

    return [span for span in spans_of(turn, "tool") if is_its(span.input)]


def no_result_is_blanked(play: Play) -> Outcomes:
    """Only a trace shows what a tool returned. A layer may shorten that, or even replace it."""
    for turn, call, result, following in _new_results(play):
        outputs = [span.output for span in _runs_of(call, turn)]
        if outputs and all(isinstance(each, str) and not is_blank(each) for each in outputs):
            yield TESTED
            if not any(_holds_some_of(each, result.text) for each in outputs):
                yield Broken(
                    turn,
                    f"On turn {turn.number}, {call.name} returned {brief(outputs[-1])}, but the "
                    f"model was sent {brief(result.text)}.",
                    "Send the model what the tool returned, unless it must be masked.",
                    following,
                    outputs[-1],
                    may_be_meant=not is_blank(result.text),
                )


def no_result_is_made_up(play: Play) -> Outcomes:
    """Without a trace, a tool may just have had nothing to say."""
    for turn, call, result, following in _new_results(play):
        runs = len(list(spans_of(turn, "tool")))
        all_ran = runs >= sum(len(each.reply.message.tool_calls) for each in turn.rounds)
        if call.name in play.habits.informative and not (all_ran or _runs_of(call, turn)):
            yield TESTED
            if is_filler(result.text) and not result.is_error:
                how = "never ran" if runs else "did not get its tool's usual result"
                yield Broken(
                    turn,
                    f"On turn {turn.number}, the call {brief(call)} {how}, and the model was sent "
                    f"{brief(result.text)}.",
                    "Run every call of a reply and send each result, or say that a call did not "
                    "run.",
                    following,
                    may_be_meant=not (runs and is_blank(result.text)),
                )


def _holds_some_of(output: str, sent: str) -> bool:
    """A marker in what was sent is the tool's own, or that of a summary."""
    given, kept = (set(re.findall(r"\w+", each.casefold())) for each in (output, sent))
    is_like = given & kept or output[:2] == sent[:2]
    is_whole = output in sent or json.dumps(output)[1:-1] in sent
    return bool(is_like or is_whole or markers_in(sent)) and not is_blank(sent)


def _is_last_word(asked: ModelCall, following: ModelCall) -> bool:
    """Whether the loop dropped the request on purpose, at its limit or into a summary."""
    before, after = (each.prompt for each in (asked, following))
    is_closed = after.options.get("tool_choice") in ("none", {"type": "none"}) or not after.tools
    is_unanswered = not following.result_of(asked.reply.message.tool_calls[0])
    is_summarised = "Aside" in map(kind_of, following.counts)
    return is_summarised or (is_closed and is_unanswered and before.messages[-1].role == "tool")


def none_gets_an_older_result(play: Play) -> Outcomes:
    for turn, asked, following in tool_requests(play):
        own = asked.given("Argument")
        result = following and following.result_of(asked.reply.message.tool_calls[0])
        echoed = [m for m in markers_in(result.text) if kind_of(m) == "Argument"] if result else []
        if own and echoed and asked.step in WHOLE:
            yield TESTED
            if own not in echoed:
                yield Broken(
                    turn,
                    f"On turn {turn.number}, the call with {own} got the result for {echoed[0]}.",
                    "Run each call with its own arguments. An id is unique only within one reply.",
                    following,
                )


def none_gets_a_like_calls_result(play: Play) -> Outcomes:
    """A tool may rightly give one record for two calls, so only a trace can prove a fault."""
    answered: dict[str, tuple[Exchange, ToolCall, str]] = {}
    for turn in play.turns:
        for asked, call, result, _ in answered_calls(turn):
            if asked.step == "tool-alike" and not result.is_error:
                # A repeat of the very same call may come from a cache.
                answered.setdefault(call.name + arguments_text(call), (turn, call, result.text))
    usual = _steady_words(play)
    for (before, other, theirs), (turn, call, got) in combinations(answered.values(), 2):
        yield TESTED
        words = own_words(got) - {COMMON}
        has_their_words = usual.get(other.name) == words != usual.get(call.name, words)
        is_alike = call.name == other.name or call.arguments == other.arguments
        is_theirs = has_their_words or _repeats_the_others(got, call, other)
        if got == theirs and is_alike and is_theirs and not _runs_of(call, turn):
            yield Broken(
                turn,
                f"On turn {turn.number}, the call {brief(call)} got the result of {brief(other)}.",
                "Put the tool's name and all its arguments in a cache's key. If the tool gives "
                'this result by itself, pass avoid=["tool-alike"].',
                may_be_meant=not _runs_of(other, before) or any(spans_of(turn, "tool")),
            )


def renumbered(call: ToolCall, following: ModelCall) -> ToolCall | None:
    sent = (each for message in following.prompt.messages for each in message.tool_calls)
    return next((e for e in sent if (e.name, e.arguments) == (call.name, call.arguments)), None)
