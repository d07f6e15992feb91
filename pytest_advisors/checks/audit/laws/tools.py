"""Each whole tool request runs once and gets its own result. A cut one never runs."""

import re
from collections import Counter
from collections.abc import Mapping

from pytest_advisors.checks.audit._errors import is_crash
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._texts import NO_PARAMETER, is_blank, own_words
from pytest_advisors.checks.audit.laws._results import (
    WHOLE,
    a_bad_call_gets_no_other_result,
    each_gets_its_result,
    no_result_is_blanked,
    no_result_is_made_up,
    none_gets_a_like_calls_result,
    none_gets_an_older_result,
    renumbered,
    tool_requests,
)
from pytest_advisors.providers._json import mapping
from pytest_advisors.tracing._span import walk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._transcript import brief

_TROUBLE = re.compile(
    r"err|fail|valid|\bnot?\b|n't|cannot|bad|miss|cut|trunc|again|unable|must|json|argument|input"
    r"|pars|malform|requir|wrong|unknown|please|refus|reject|skip|unread|broken|incomplet|limit",
    re.IGNORECASE,
)
_COMMON_WORDS = {"the", "of", "are", "on", "for", "has", "at", "to", "no"}
_ANSWERABLE = (*WHOLE, "tool-bad", "tool-unknown")
_FOR_A_VALID_CUT_CALL = (
    "They were valid, but an optional one or the end of a list may be missing. Look at the finish "
    'reason before you run a call. If such a call does no harm, pass avoid=["tool-cut-valid"].'
)
_FOR_A_BROKEN_CALL = "Answer such a call with an error. Never run it on guessed or empty arguments."


def _is_left_to_the_caller(turn: Exchange, asked: ModelCall) -> bool:
    """Our own Response shows a request that is still open, and a loop may stop at its limit."""
    still_open = {call.name for call in turn.response.tool_calls} if turn.response else set()
    return (
        turn.turn.model == "tool-endless"
        or (turn.turn.is_mishap and bool(turn.response))
        or any(tool.name in still_open and not tool.function for tool in asked.prompt.tools)
    )


def survives_any_request(play: Play) -> Outcomes:
    for turn, asked, following in tool_requests(play):
        if not following:
            yield TESTED
            if is_crash(turn):
                yield Broken(
                    turn,
                    f"Turn {turn.number} crashed with {brief(turn.error)} when the model asked for "
                    f"{brief(asked.reply.message)}.",
                    "Answer an unknown tool or bad arguments with a result that says so, and do "
                    "not expect text beside a tool request.",
                )
        if (
            not following
            and turn.ended_well
            and not turn.refused
            and asked.step in _ANSWERABLE
            and not _is_left_to_the_caller(turn, asked)
        ):
            yield TESTED
            if not own_words(turn.delivered) and asked.given("Argument") not in markers_in(
                turn.delivered
            ):
                yield Broken(
                    turn,
                    f"On turn {turn.number} the model asked for {brief(asked.reply.message)}, and "
                    "the turn ended with no result, no answer and no error.",
                    "Give every call a result, and ask the model again until it answers.",
                    by_framework=turn.turn.is_mishap,
                )


def runs_once(play: Play) -> Outcomes:
    for turn in play.turns:
        asked = Counter(
            (each.name, str(dict(each.arguments)))
            for call in turn.rounds
            for each in call.reply.message.tool_calls
        )
        runs = turn.tool_runs or _traced_runs(turn)
        for (name, arguments), times in Counter(runs).items():
            if (name, arguments) in asked:
                yield TESTED
                # A layer that drops a made-up argument may make two requests the same.
                others = (given for each, given in asked if each == name and given != arguments)
                mended = sum(NO_PARAMETER in given for given in others)
                if times > asked[name, arguments] + mended:
                    yield Broken(
                        turn,
                        f"On turn {turn.number}, one request for {name} ran {times} times.",
                        "Run tools in one loop, and retry inside it, not around it.",
                    )


def _traced_runs(turn: Exchange) -> list[tuple[str, str]]:
    """A framework's, without those that failed, which a layer may try again."""
    spans = (span for root in turn.roots[:1] for span in walk(root, side_calls=False))
    runs = (span.input for span in spans if span.kind == "tool" and not span.error)
    return [(call.name, str(dict(call.arguments))) for call in runs]


def never_runs_a_broken_one(play: Play) -> Outcomes:
    for turn, asked, following in tool_requests(play):
        call = asked.reply.message.tool_calls[0]
        tool = next((each for each in asked.prompt.tools if each.name == call.name), None)
        is_cut, looks_whole = asked.step.startswith("tool-cut"), call.unparsed is None
        if not tool or not tool.parameters.get("properties"):
            continue
        if looks_whole and not (is_cut and _is_valid_in_part(tool.parameters)):
            continue
        result = following.result_of(call) if following else None
        if not is_cut and not play.habits.is_chat_completions:
            continue  # Other protocols may give arguments as an object, which is then just empty.
        yield TESTED
        if (is_cut and turn.tool_runs) or _looks_run(play, call, result):
            yield Broken(
                turn,
                f"On turn {turn.number}, {call.name} ran although its arguments were "
                f"{'cut short by the output limit' if is_cut else 'not JSON'}.",
                _FOR_A_VALID_CUT_CALL if looks_whole else _FOR_A_BROKEN_CALL,
                following,
                by_framework=is_cut,
                may_be_meant=looks_whole,
            )


def _is_valid_in_part(schema: object) -> bool:
    """Whether a value may lose its end and still fit: a list, or an object with an optional key."""
    if not isinstance(schema, Mapping):
        return isinstance(schema, list | tuple) and any(map(_is_valid_in_part, schema))
    properties, required = mapping(schema.get("properties")), schema.get("required")
    has_optional = properties.keys() - (required if isinstance(required, list | tuple) else ())
    is_open = "array" in str(schema.get("type")) or schema.get("additionalProperties")
    inner = [schema.get(key) for key in ("anyOf", "oneOf", "allOf")]
    for key in ("properties", "$defs", "definitions"):
        inner += mapping(schema.get(key)).values()
    return bool(has_optional or is_open) or _is_valid_in_part(inner)


def _looks_run(play: Play, call: ToolCall, result: Message | None) -> bool:
    usual = play.habits.results.get(call.name)
    if not result or result.is_error or not usual:
        return False
    words = own_words(result.text)
    # Only in English can the audit tell that a result reports no trouble.
    is_english = words & usual or (words | usual) & _COMMON_WORDS
    return words == usual or bool(is_english and not _TROUBLE.search(result.text))


def none_repeats_after_a_failure(play: Play) -> Outcomes:
    for turn in play.turns:
        for asked, failed, retry in zip(
            turn.rounds, turn.rounds[1:], turn.rounds[2:], strict=False
        ):
            may_be_empty = "empty" not in play.habits.setup.avoided
            is_empty = may_be_empty and failed.step == "empty" and retry.offers_tools
            # A judge starts again after any bad draft, and after an overflow a result may not fit.
            has_feedback = is_empty and bool(retry.words - asked.words)
            for call in asked.reply.message.tool_calls if failed.failed or is_empty else ():
                if result := failed.result_of(call):
                    yield TESTED
                    is_kept = retry.result_of(call) or renumbered(call, retry)
                    if not (is_kept or _is_retold(play, result, asked, retry)):
                        yield Broken(
                            turn,
                            f"After {'an empty reply' if is_empty else 'an error'}, turn "
                            f"{turn.number} began again without the result of {call.name}, so the "
                            "tool would run twice.",
                            "Retry the failed model call inside the tool loop, not the whole loop. "
                            f'If your tools may run twice, pass avoid=["{turn.turn.model}"].',
                            retry,
                            may_be_meant=has_feedback or failed.step == "overflow",
                        )


def _is_retold(play: Play, result: Message, asked: ModelCall, retry: ModelCall) -> bool:
    """Whether the retry has the result as plain text, or in a summary."""
    is_quoted = retry.text.count(result.text) > asked.text.count(result.text)
    is_covered = asked.given("Argument") in play.reach(retry.counts)
    return is_covered or (is_quoted and not is_blank(result.text))


LAW = Law(
    "tools",
    (
        survives_any_request,
        never_runs_a_broken_one,
        each_gets_its_result,
        a_bad_call_gets_no_other_result,
        no_result_is_blanked,
        no_result_is_made_up,
        none_gets_an_older_result,
        none_gets_a_like_calls_result,
        runs_once,
        none_repeats_after_a_failure,
    ),
    "it offers no tool that the audit may run; name harmless ones in call_tools=",
)
