"""What an audit saw that breaks no law, since it may be the design, but is most often a fault."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pytest_advisors.checks.audit._errors import is_crash
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._texts import is_blank, own_words
from pytest_advisors.checks.audit._turn import CHOICES
from pytest_advisors.tracing._span import walk
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import finish_reason_of
from pytest_advisors.values._transcript import brief

_MAKES_TEXT = re.compile("title|headline|rewrit|rephras|standalone|translat|keyword|queries")


def doubts(habits: Habits, plays: Sequence[Play]) -> list[str]:
    kinds = (
        _no_tool_offered,
        _no_stand_ins,
        _tools_go_missing,
        _tools_last_one_round,
        _results_go_missing,
        _gives_up_in_silence,
        _useless_tools,
        _secrets_in_results,
        _side_calls_come_first,
        _unused_samples,
        _forgets_all_at_once,
        _unplayed_tenants,
        _a_model_for_each_mode,
    )
    return list(dict.fromkeys(doubt for kind in kinds for doubt in kind(habits, plays)))


def _no_tool_offered(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    given = (turn.handed_in for play in plays for turn in play.turns[:1])
    is_expected = habits.setup.call_tools is True or any(each and each.tools for each in given)
    if is_expected and not any(call.prompt.tools for play in plays for _, call in play.rounds()):
        yield (
            "The model was never offered a tool, so the audit tried none. Look for a layer that "
            "drops them. If only some questions get tools, give one in turns=[...]."
        )


def _no_stand_ins(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """Behind an SDK, nothing shows who would run a tool. Some SDKs do so by themselves."""
    first, is_client = habits.first, habits.target and habits.target.is_client
    is_wanted = not (habits.tools or habits.setup.call_tools or "tool" in habits.setup.avoided)
    if is_client and is_wanted and first and first.on_wire and first.prompt.tools:
        yield (
            "The audit tried no tool, since stand-ins need the `model` that build gets. Build the "
            'client on that, name harmless tools in call_tools=, or pass avoid=["tool"].'
        )


def _tools_go_missing(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for play in plays[:1]:  # The calm conversation, whose questions are all alike.
        offers = [bool(turn.rounds[0].prompt.tools) for turn in play.turns if turn.rounds]
        if offers and offers[0] and not all(offers):
            number = offers.index(False) + 1
            yield f"The model was offered tools on turn 1, and none on turn {number}."


def _tools_last_one_round(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in (play.turns[0] for play in plays if play.turns[0].turn.model == "tool-rounds"):
        if [bool(call.prompt.tools) for call in turn.rounds[:2]] == [True, False]:
            yield (
                "The model was offered tools in a turn's first round only, so it can never use a "
                "second tool or correct a call. Send the tools in every round."
            )


def _results_go_missing(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in (play.turns[0] for play in plays if play.turns[0].turn.model == "tool-rounds"):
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


def _useless_tools(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    results: dict[str, list[Message]] = defaultdict(list)
    for turn in (turn for play in plays for turn in play.turns if not turn.turn.is_mishap):
        for asked, following in pairwise(turn.rounds):
            for call in asked.reply.message.tool_calls:
                if result := following.result_of(call):
                    results[call.name].append(result)
    for name, sent in sorted(results.items()):
        if all(is_blank(each.text) and not each.media for each in sent):
            yield f"The model was sent an empty result, or None, for {name}. Is a `return` missing?"
        elif all(each.is_error for each in sent):
            yield (
                f"Every call to {name} failed, as with {brief(sent[0].text)}. If it needs real "
                "arguments, give them in replies=[tool_call(...)]."
            )


def _secrets_in_results(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in (play.turns[0] for play in plays if play.turns[0].turn.model == "tool-secret"):
        for secret in habits.setup.secrets:
            if any(secret in call.text for call in turn.rounds[1:]):
                yield (
                    f"A tool's result held {secret}, and it went to the model. Mask inside the "
                    'tool loop too or, if no tool can return it, pass avoid=["tool-secret"].'
                )


def _side_calls_come_first(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A guard, a judge or a redactor has to see the text, so only other known jobs count."""
    calm = "\n".join(call.text for call in plays[0].turns[0].calls)
    for turn in (turn for play in plays for turn in play.turns):
        words = {"secret": habits.setup.secrets, "blocked": habits.setup.blocked}
        said = [word for word in words.get(turn.turn.user, ()) if word in turn.text]
        for call in (each for each in turn.calls if each.side and not each.side.rejects):
            word = next((w for w in said if w in call.text and w not in calm), None)
            if word and _only_makes_text(turn, call):
                yield (
                    f"{word!r} was sent to the model in a side call. Guard and mask the question "
                    "before a title, a translation or a search query is made from it."
                )
                return


def _only_makes_text(turn: Exchange, call: ModelCall) -> bool:
    spans = (span for root in turn.roots for span in walk(root))
    searched = markers_in(" ".join(span.input.query for span in spans if span.kind == "search"))
    return call.given("Aside") in searched or any(map(_MAKES_TEXT.match, call.words))


def _unused_samples(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    setup, turns = habits.setup, [turn for play in plays for turn in play.turns]
    for place, sample in enumerate(setup.turns):
        asked = [t for t in turns if t.turn.user == "sample" and t.turn.pick == place]
        if asked and not any(turn.calls for turn in asked):
            yield (
                f"The sample {brief(sample)} never reached the model. The caller got "
                f"{brief(asked[0].error or asked[0].delivered)}."
            )
    # The audit adds its markers to a sample reply, which may be why it is not understood.
    for turn in turns:
        if turn.turn.model == "sample" and not turn.was_upset and is_crash(turn):
            reply = setup.replies[turn.turn.pick % len(setup.replies)]
            yield f"The sample reply {brief(reply.message)} led to {type(turn.error).__name__}."


def _forgets_all_at_once(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    summarises = any(kind.is_summary for kind in habits.side_calls)
    if habits.full_after and not (habits.room[0] or summarises or habits.by_relevance):
        yield (
            f"After turn {habits.full_after}, a prompt had no history at all, not even the last "
            "turn. Drop the oldest turns only."
        )


def _unplayed_tenants(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    given, most = len(habits.setup.arguments), len(CHOICES["conversation"])
    if given > most:
        yield f"Only the first {most} of {given} tenants were played. Audit the others apart."


def _a_model_for_each_mode(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    asked: dict[str, set[str]] = defaultdict(set)
    for turn, call in (each for play in plays for each in play.rounds()):
        asked[turn.mode].add(call.model)
    for (one, names), (other, others) in pairwise(asked.items()):
        if names.isdisjoint(others):
            yield f"{one} asks for the model {min(names)!r}, and {other} for {min(others)!r}."
