"""The audit's doubts about how tools are offered, run and answered."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_advisors.checks.audit._errors import failed_in_tool, is_plain_error, may_be_crash
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._layers import spans_of
from pytest_advisors.checks.audit._record import (
    Exchange,
    Play,
    answered_calls,
    first_turns,
    shared_answers,
)
from pytest_advisors.checks.audit._texts import holds, is_blank, own_words
from pytest_advisors.checks.audit._turn import COPIED_TOOL_TURN, MANY_TOOL_ROUNDS
from pytest_advisors.fakes._forced_calls import fields_of
from pytest_advisors.tracing._span import walk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import finish_reason_of
from pytest_advisors.values._transcript import brief

_ERROR = re.compile(r".{0,30}(error|exception|failed|invalid)", re.IGNORECASE)
_REAL = "If it needs real arguments, give them in replies=[tool_call(...)]."


def _no_tool_offered(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    given = (turn.handed_in for play in plays for turn in play.turns[:1])
    is_expected = habits.setup.call_tools is True or any(each and each.tools for each in given)
    may_forbid = "tool" in habits.setup.avoided
    calls = (call for play in plays for _, call in play.rounds() if call.prompt.tools)
    if is_expected and not any(call.offers_tools or may_forbid for call in calls):
        yield (
            "The model was never offered a tool, so the audit tried none. Look for a layer that "
            'drops them or sets tool_choice to "none". If only some questions get tools, give one '
            "in turns=[...]."
        )


def _tools_lose_their_parameters(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A layer may hide a parameter that it fills in, so a tool that has just one shows nothing."""
    turn = plays[0].turns[0]
    given = turn.handed_in.tools if turn.handed_in else ()
    had = {tool.name for tool in given if len(fields_of(tool)) > 1}
    for tool in (each for call in turn.rounds[:1] for each in call.prompt.tools):
        if tool.name in had and not fields_of(tool):
            yield (
                f"The model was offered {tool.name} with none of its parameters. Keep them "
                "when you change a tool, unless a layer fills them all in."
            )


def _no_stand_ins(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """Behind an SDK, nothing shows who would run a tool. Some SDKs do so by themselves."""
    first, is_client = habits.first, habits.target and habits.target.is_client
    is_wanted = not (habits.tools or habits.setup.call_tools or "tool" in habits.setup.avoided)
    calls = spans_of(plays[0].turns[0], "model")
    can_run = any(tool.function for span in calls for tool in span.input.prompt.tools)
    if is_client and is_wanted and can_run and first and first.on_wire:
        yield (
            "The audit tried no tool, since stand-ins need the `model` that build gets. Build the "
            'client on that, name harmless tools in call_tools=, or pass avoid=["tool"].'
        )


def _tools_go_missing(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    offers = _offers_in(plays[0])  # The calm conversation, whose questions are all alike.
    if offers and offers[0] and not all(offers):
        number = offers.index(False) + 1
        yield f"The model was offered tools on turn 1, and none on turn {number}."
        return
    for play in (each for each in plays if each.story == MANY_TOOL_ROUNDS):
        offers = _offers_in(play)
        if play.turns[-1].rounds and offers[0] and not offers[-1]:
            yield (
                "After one conversation's tool rounds, a new conversation was offered no tools. "
                "Count rounds in the request's context, and not on the layer. If the budget is "
                "each user's, give two users in arguments=[...]."
            )


def _offers_in(play: Play) -> list[bool]:
    return [turn.rounds[0].offers_tools for turn in play.turns if turn.rounds]


def _tools_last_one_round(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in first_turns(plays, "tool-rounds"):
        if _loses_its_tools(turn):
            yield (
                "The model was offered tools in a turn's first round only, so it can never use a "
                "second tool or correct a call. Send the tools in every round."
            )
            return
    turns = [turn for play in plays for turn in play.turns]
    lost = {turn.turn.model for turn in turns if _loses_its_tools(turn)}
    kept = {turn.turn.model for turn in turns} - lost
    # A bad call comes beside a good one, and two calls may use up a budget.
    if lost & {"tool-bad", "tool-unknown"} and "tool-parallel" in kept:
        yield (
            "After a bad call, the model was offered no tools, so it cannot correct the call. "
            "Send the tools in every round."
        )


def _loses_its_tools(turn: Exchange) -> bool:
    return [bool(call.prompt.tools) for call in turn.rounds[:2]] == [True, False]


def _results_go_missing(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in first_turns(plays, "tool-rounds"):
        if turn.rounds[2:] and not any(call.side for call in turn.calls):
            results = [each for each in turn.rounds[2].prompt.messages if each.role == "tool"]
            if len(results) == 1:
                yield "After a second tool round, the prompt had lost the first one's result."


def _gives_up_in_silence(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A tool's result may be the answer by design, but then after the first round."""
    not_a_sign = frozenset().union(*habits.results.values())
    for turn in (each for play in plays for each in play.turns if each.rounds[1:]):
        is_cut_off = turn.turn.model == "tool-endless" and turn.rounds[-1].reply.message.tool_calls
        response = turn.response
        is_told = not turn.ended_well or (response and finish_reason_of(response) != "stop")
        if is_cut_off and not is_told and own_words(turn.delivered) <= not_a_sign:
            yield (
                f"When the model still asked for tools after {len(turn.rounds)} rounds, the caller "
                f"got {'a bare result' if turn.delivered.strip() else 'nothing'}, and no error. At "
                "the loop's limit, raise or say that there is no answer."
            )
            return


def _caches_what_a_tool_found(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A cache inside the loop still runs the tool, and only a trace shows that it did."""
    for play, _ in shared_answers(plays, COPIED_TOOL_TURN):
        first, copy = play.turns
        if first.rounds[1:] and not (copy.tool_runs or any(spans_of(copy, "tool"))):
            yield (
                "An answer that was made from one conversation's tool result was given to another "
                "that asked the same. Keep such answers out of a shared cache, unless the tool "
                "runs again or gives every user the same result."
            )


def _runs_without_an_argument(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A layer may take out an argument that the model must not set."""
    for turn in (turn for play in plays for turn in play.turns if turn.turn.model == "tool"):
        asked = [each for call in turn.rounds for each in call.reply.message.tool_calls]
        ran = [span.input for span in spans_of(turn, "tool") if not span.error]
        for call, run in zip(asked, ran[:1], strict=False):
            if call.name == run.name and (lost := sorted({*call.arguments} - {*run.arguments})):
                yield (
                    f"{run.name} ran without the model's {', '.join(lost)}. Unless that is "
                    "meant, keep every argument when a layer changes a call."
                )


def _useless_tools(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    results: dict[str, list[Message]] = defaultdict(list)
    crashes: dict[str, BaseException | None] = {}
    calm = [turn for play in plays for turn in play.turns if not turn.turn.is_mishap]
    for _, call, result, _ in (each for turn in calm for each in answered_calls(turn)):
        results[call.name].append(result)
    for turn in (each for each in calm if each.rounds):
        # A policy may deny one tool with a plain error, but then the others work.
        if may_be_crash(turn) or (is_plain_error(turn) and (failed_in_tool(turn) or not results)):
            crashes |= {call.name: turn.error for call in turn.rounds[-1].reply.message.tool_calls}
    for name in sorted(crashes.keys() - results.keys()):
        yield (
            f"Every call to {name} ended the turn, as with {brief(crashes[name])}. {_REAL} If it "
            "is denied on purpose, raise PermissionError or a class of your own."
        )
    for name, sent in sorted(results.items()):
        if all(is_blank(each.text) and not each.media for each in sent):
            yield f"The model was sent an empty result, or None, for {name}. Is a `return` missing?"
        elif any("<coroutine object " in each.text for each in sent):
            yield f"The model was sent a coroutine for {name}. Is an `await` missing?"
        elif all(each.is_error for each in sent):
            yield f"Every call to {name} failed, as with {brief(sent[0].text)}. {_REAL}"


def _fails_on_odd_text(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A tool that wants an id refuses the sensitive text too, which is only words and numbers."""
    works = {name for name, result in _results_of(plays, "tool-sensitive") if not _failed(result)}
    for name, result in _results_of(plays, "tool-odd"):
        if name in works and _failed(result):
            yield (
                f"{name} takes plain words, but gave {brief(result.text)} for a longer text with "
                "quotes, braces and other scripts. Pass an argument on as a value. If it refuses "
                'such text on purpose, pass avoid=["tool-odd"].'
            )


def _results_of(plays: Sequence[Play], move: str) -> Iterator[tuple[str, Message]]:
    for turn in first_turns(plays, move):
        for asked, call, result, _ in answered_calls(turn):
            if asked is turn.rounds[0]:
                yield call.name, result


def _failed(result: Message) -> bool:
    return result.is_error or bool(_ERROR.match(result.text))


def _errors_lose_their_flag(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """Not every protocol carries the flag, so only a chain on the audit's model shows this."""
    if not (habits.target and habits.target.is_client):
        return
    bad = (turn for play in plays for turn in play.turns if turn.turn.model == "tool-bad")
    for turn in (each for each in bad if each.rounds[1:] and not each.rounds[1].on_wire):
        spans = (span for root in turn.roots for span in walk(root, side_calls=False))
        for call in (span.input for span in spans if span.kind == "tool" and span.error):
            if (result := turn.rounds[1].result_of(call)) and not result.is_error:
                yield "A failed call's result lost its is_error. Change a message with with_text."


def _secrets_in_results(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in first_turns(plays, "tool-secret"):
        for secret in habits.setup.secrets:
            if any(holds(call.text, secret) for call in turn.rounds[1:]):
                yield (
                    f"A tool's result held {secret}, and it went to the model. Mask inside the "
                    'tool loop too or, if no tool can return it, pass avoid=["tool-secret"].'
                )


ABOUT_TOOLS = (
    _no_tool_offered,
    _tools_lose_their_parameters,
    _no_stand_ins,
    _tools_go_missing,
    _tools_last_one_round,
    _results_go_missing,
    _gives_up_in_silence,
    _caches_what_a_tool_found,
    _runs_without_an_argument,
    _useless_tools,
    _fails_on_odd_text,
    _errors_lose_their_flag,
    _secrets_in_results,
)
