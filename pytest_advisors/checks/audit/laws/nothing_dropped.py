"""Media, reasoning, options, context and usage are kept on their way through."""

import re
from itertools import pairwise, takewhile

from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._layers import spans_of
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._reasoning import SIGNATURE
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.checks.audit._turn import Turn
from pytest_advisors.checks.audit.laws._media import media_stays
from pytest_advisors.tracing._context_flow import handovers
from pytest_advisors.tracing._span import walk
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._requests import RECALLED_HISTORY, Request, Response

_PER_ROUND = re.compile("tool|stream|model|cache|previous_response|function")


def reasoning_goes_back(play: Play) -> Outcomes:
    for turn in play.turns:
        for asked, following in pairwise(turn.rounds):
            thought = asked.given("Thought")
            calls = asked.reply.message.tool_calls
            if thought and calls and following.result_of(calls[0]) and not _hid_reasoning(turn):
                yield TESTED
                if thought not in following.counts and (
                    not (asked.on_wire and "thinking" not in following.prompt.options)
                ):
                    yield Broken(
                        turn,
                        f"On turn {turn.number}, the model's reasoning did not go back with its "
                        "tool call.",
                        "Send the model's message back as it came, not rebuilt from its text.",
                        following,
                        thought,
                    )
                elif SIGNATURE in asked.reply.message.parts and not any(
                    SIGNATURE in each.parts for each, held in following.shown if thought in held
                ):
                    yield Broken(
                        turn,
                        f"On turn {turn.number}, the model's reasoning went back without its "
                        "signature, which Anthropic and Gemini need.",
                        "Change a message with with_text, which keeps a provider's own blocks. If "
                        'your model does not reason, pass avoid=["tool-reasoning"].',
                        may_be_meant=True,
                    )
                elif SIGNATURE in asked.reply.message.parts and not any(
                    each.reasoning == asked.reply.message.reasoning
                    for each in following.prompt.messages
                ):
                    yield Broken(
                        turn,
                        f"On turn {turn.number}, the model's signed reasoning went back reworded, "
                        "which Anthropic rejects.",
                        "Leave reasoning as it came or, if your model does not reason, pass "
                        'avoid=["tool-reasoning"].',
                        may_be_meant=True,
                    )


def _hid_reasoning(turn: Exchange) -> bool:
    """A layer may take the reasoning out of every reply, so that no caller sees it."""
    requests = [
        (span.name, bool(span.output.message.reasoning))
        for span in spans_of(turn, "advisor")
        if isinstance(span.output, Response) and span.output.tool_calls
    ]
    return any((name, True) not in requests for name, _ in requests)


def options_stay(play: Play) -> Outcomes:
    for turn in (each for each in play.turns if each.rounds):
        first = turn.rounds[0].prompt.options
        wanted = turn.options.keys() | {name for name in first if not _PER_ROUND.search(name)}
        for call in turn.rounds:
            is_fallback = call.prompt.options.get("model") != first.get("model")
            for name in sorted(wanted) if not is_fallback else ():
                yield TESTED
                if name not in call.prompt.options:
                    yield Broken(
                        turn,
                        f"A prompt of turn {turn.number} lacked the option {name!r}"
                        + (", which the audit had given." if name in turn.options else "."),
                        "Send the same settings in every round and retry.",
                        call,
                    )
    yield from _given_options(play.turns[0])
    yield from _lost_in_a_calm_run(play)


def _lost_in_a_calm_run(play: Play) -> Outcomes:
    """Code that trims a history may build a new prompt. A router may pick other settings."""
    calm = takewhile(lambda each: each.rounds and each.turn == Turn(), play.turns)
    for before, turn in pairwise([*calm][1:]):  # A greeting may have settings of its own.
        had, has = before.rounds[0].prompt, turn.rounds[0].prompt
        lost = [repr(e) for e in had.options if e not in has.options and not _PER_ROUND.search(e)]
        lost += ["the tools"] if had.tools and not has.tools else []
        model = turn.rounds[0].model_name
        if lost and (not model or model == before.rounds[0].model_name):
            yield Broken(
                turn,
                f"The prompt of turn {turn.number} lacked {' and '.join(lost)}, which the turn "
                "before had.",
                "Trim a history with with_messages, which keeps the rest of the prompt.",
                may_be_meant=True,
            )


def _given_options(turn: Exchange) -> Outcomes:
    """Only 0 and False, which `if value` and `or` lose. A layer may own, or rename, an option."""
    given = turn.handed_in.options if turn.handed_in else {}
    if not (given and turn.response and turn.rounds):
        return
    passed = [
        (each, each.value.prompt.options)
        for each in handovers(turn.roots[0])
        if isinstance(each.value, Request)
    ]
    sent = next((options for each, options in passed if each.receiver == "model"), given)
    for name in sorted(each for each in given if given[each] == 0 and each != "stream"):
        is_needed = turn.rounds[0].prompt.tools or "tool" not in name
        is_dropped = name not in sent and sent.keys() <= given.keys()
        if is_needed and (is_dropped or sent.get(name)):
            layer = next(each.sender for each, options in passed if options.get(name) != 0)
            yield Broken(
                turn,
                f"{layer} {'dropped' if is_dropped else 'replaced'} the option {name!r}, which "
                f"the client was given as {given[name]}.",
                "Keep an option that is 0 or False, unless the model cannot take it.",
                may_be_meant=True,
            )


def context_stays(play: Play) -> Outcomes:
    for turn in (each for each in play.turns[:2] if each.response and each.roots):
        for given, passed in pairwise(handovers(turn.roots[0])):
            got, gave = given.value, passed.value
            if (
                isinstance(got, Response)
                and isinstance(gave, Response)
                and (got.message == gave.message or _is_edited(got, gave))
            ):
                # A prompt memory lends its history to inner layers, and takes it back.
                owed = got.context.keys() - {RECALLED_HISTORY}
                lost = sorted(owed - gave.context.keys())
                yield TESTED
                if lost:
                    yield Broken(
                        turn,
                        f"{passed.sender} dropped the context keys {lost} from the response of "
                        f"turn {turn.number}.",
                        "Change a response with its with_... methods, which keep the rest of it.",
                        layer=passed.sender,
                        may_be_meant=got.message != gave.message,  # It may hold what was masked.
                    )


def _is_edited(got: Response, gave: Response) -> bool:
    """Whether it is still the model's answer, and no reply of a layer's own."""
    return bool(markers_in(got.text)) and markers_in(got.text) == markers_in(gave.text)


def usage_adds_up(play: Play) -> Outcomes:
    for turn in (each for each in play.turns if each.response and each.roots and each.rounds):
        assert turn.response
        spent = _spent(turn, side_calls=False)
        own, every = spent.total_tokens, _spent(turn, side_calls=True).total_tokens
        reported = turn.response.usage.total_tokens if turn.response.usage else 0
        if not any(call.failed or call.step == "no-usage" for call in turn.calls):
            yield TESTED
            if not (
                own <= reported and (reported <= every or any(call.side for call in turn.calls))
            ):
                yield Broken(
                    turn,
                    f"Turn {turn.number} spent {every} tokens, but reports {reported}.",
                    "Add up the usage of every round, once.",
                )
            elif turn.response.usage:
                yield from _lost_parts(turn, spent, turn.response.usage)


def _lost_parts(turn: Exchange, spent: Usage, reported: Usage) -> Outcomes:
    for part in ("prompt_tokens", "completion_tokens"):
        if getattr(reported, part) < getattr(spent, part):
            yield Broken(
                turn,
                f"Turn {turn.number} spent {getattr(spent, part)} {part}, but reports "
                f"{getattr(reported, part)}.",
                "Add Usage values with +, which keeps each count in its place.",
                may_be_meant=True,
            )
    for part in ("cached_tokens", "reasoning_tokens"):
        if getattr(spent, part) and not getattr(reported, part):
            yield Broken(
                turn,
                f"The usage of turn {turn.number} lost its {part}.",
                "Add Usage values with +, and do not build a new one from two counts.",
                may_be_meant=True,
            )


def _spent(turn: Exchange, side_calls: bool) -> Usage:
    spans = walk(turn.roots[0], side_calls=side_calls)
    replies = [span.output for span in spans if span.kind == "model" and span.output]
    return sum((each.usage for each in replies if each.usage), Usage())


LAW = Law(
    "nothing-dropped",
    (media_stays, reasoning_goes_back, options_stay, context_stays, usage_adds_up),
    "it passes on no media, reasoning or options that the audit can see",
)
