"""The audit's doubts about what follows a failure of the model."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play

_GO_ON = re.compile(r"(?i)\b(continue|go on|keep going|left off)\b")
_START_AGAIN = re.compile(r"(?i)(not|n't) (continue|go on)|instead|rewrite|start over|from scratch")
_MISHAPS = {
    "busy": "a 503",
    "limited": "a 429",
    "down": "a 500",
    "timeout": "a timeout",
    "breaks": "a dropped connection",
    "empty": "an empty reply",
    "cut": "a cut reply",
    "refusal": "a refusal",
}


def _with_a_failure(plays: Sequence[Play], move: str) -> Iterator[Play]:
    """Those with a calm turn, one in which the model fails so, and another calm one."""
    for play in plays:
        is_the_story = [turn.model for turn in play.story] == ["answer", move, "answer"]
        if is_the_story and len(play.turns) == 3 and all(turn.rounds for turn in play.turns):
            yield play


def _retries_with_less(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """An SDK's own retries may come before the application's. A bad reply may cost the tools."""
    for move, mishap in _MISHAPS.items():
        lacked = f"After {mishap}, the retry lacked"
        fix = f'Send the same request again or, if that is meant, pass avoid=["{move}"].'
        for play in _with_a_failure(plays, move):
            earlier, (failed, *retries) = play.turns[0].question, play.turns[1].rounds
            # One that holds the first reply goes on from it, and one with no marker was told to.
            again = (e for e in retries if e.counts and failed.given("Answer") not in e.counts)
            for retry in retries if failed.failed else again:
                if earlier in failed.counts and earlier not in play.reach(retry.counts):
                    yield f"{lacked} the history. {fix}"
                if failed.failed and failed.prompt.tools and not retry.prompt.tools:
                    yield f"{lacked} the tools. {fix}"


def _stays_on_the_fallback(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    calm = [call.model_name for _, call in plays[0].rounds()]
    for play in _with_a_failure(plays, "busy"):
        before, _, after = (turn.rounds[0].model_name for turn in play.turns)
        if after != before and after not in calm:
            yield (
                f"After a single 503, the next turn too asked for the model {after!r}. See that it "
                'switches back. If it does so after a wait, pass avoid=["busy"].'
            )


def _fills_in_for_no_answer(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in (each for play in plays for each in play.turns if each.rounds and each.ended_well):
        last, got = turn.rounds[-1], turn.delivered.strip()
        if got and (last.failed or last.step in ("empty", "filtered")):
            fillers = {"None": "the word None", turn.text: "its own question"}
            results = (each for each in last.prompt.messages[-1:] if each.role == "tool")
            fillers |= {each.text.strip(): "a tool's bare result" for each in results}
            if got in fillers:
                yield (
                    f"When the model gave no answer, the caller got {fillers[got]}, and no error. "
                    "Unless that is meant, raise or say that there is no answer."
                )


def _goes_on_wrongly(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in (each for play in plays for each in play.turns if each.turn.model == "cut"):
        for cut, following in pairwise(turn.calls if turn.ended_well else ()):
            if cut.step == "cut" and (slip := _slip_in_going_on(turn, cut, following)):
                yield (
                    f"After a cut reply, {slip}. To go on, send the question and the cut reply, "
                    "and join the two parts. To start again, return only the new answer."
                )


def _slip_in_going_on(turn: Exchange, cut: ModelCall, following: ModelCall) -> str | None:
    got = markers_in(turn.delivered)
    if (following.given("Answer") or following.given("Aside")) not in got:
        return None
    start, last = cut.given("Answer"), following.prompt.messages[-1]
    is_asked_to_go_on = last.role == "assistant" or (
        _GO_ON.search(last.text) and not _START_AGAIN.search(last.text)
    )
    if is_asked_to_go_on and not following.counts:
        return "the model was told to go on, with nothing of the conversation"
    if is_asked_to_go_on and start in following.counts and start not in got:
        return "the model went on, and the caller got only the second part"
    if start in got and following.prompt.messages == cut.prompt.messages:
        return "the model started again, and the caller got both drafts"
    return None


ABOUT_FAILURES = (
    _retries_with_less,
    _stays_on_the_fallback,
    _fills_in_for_no_answer,
    _goes_on_wrongly,
)
