"""An application behaves alike in every mode, however replies are cut."""

from collections.abc import Iterator

from pytest_advisors.checks._difference import contrast
from pytest_advisors.checks.audit._errors import is_crash
from pytest_advisors.checks.audit._history import has_limit_words
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._layers import lacks_its_hook
from pytest_advisors.checks.audit._markers import kind_of, markers_in
from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.checks.audit._texts import SENSITIVE, own_words, sensitive
from pytest_advisors.fakes._forced_calls import fields_of
from pytest_advisors.tracing._span import Span, walk
from pytest_advisors.values._requests import Response
from pytest_advisors.values._transcript import brief

_VALUES = [value for speaker in SENSITIVE for value in sensitive(speaker)]
_VERDICTS = {
    **dict.fromkeys(("rejects", "rejects-all"), "gave a bad verdict"),
    "fails": "failed",
    "empty": "came back empty",
}


def alike(play: Play) -> Outcomes:
    for turn, usual in zip(play.turns, play.twin.turns, strict=False) if play.twin else ():
        assert play.twin
        if turn.was_upset or turn.beside:
            return  # A stream cannot take back what it has sent, so modes may part here.
        is_over = not (turn.rounds or usual.rounds or is_crash(turn)) and has_limit_words(usual)
        if play.habits.is_rationed and is_over:
            return  # Each mode tells of a quota in its own way.
        # A guard may stop a stream midway, where it replaces a whole reply.
        is_stopped = turn.turn.model == "touchy" and not any(
            "Ending" in map(kind_of, markers_in(each.delivered)) for each in (turn, usual)
        )
        if is_stopped:
            return
        theirs = dict(_seen(play.twin, usual))
        for what, mine in _seen(play, turn):
            other = theirs.get(what, mine)
            cut = "" if turn.turn.cut == "words" else f" with replies cut by {turn.turn.cut}"
            yield TESTED
            if mine != other:
                how = f"between {usual.mode} and {turn.mode}{cut}"
                if usual.mode == turn.mode and not cut:
                    how = "after an earlier turn in another mode, or with its reply cut another way"
                yield Broken(
                    turn,
                    f"On turn {turn.number}, {what} differed {how}: {_told_apart(other, mine)}.",
                    "Send every mode through the same code, and allow for a word that is cut "
                    "between two chunks.",
                    turn.rounds[-1] if turn.rounds and "prompt" in what else None,
                )


def _first_trouble(play: Play) -> list[tuple[Exchange, Exchange]]:
    """The first upset turn and its twin, if any. After it, the two histories may differ."""
    pairs = zip(play.turns, play.twin.turns, strict=False) if play.twin else ()
    return [(turn, usual) for turn, usual in pairs if turn.was_upset][:1]


def tell_of_trouble_alike(play: Play) -> Outcomes:
    for turn, usual in _first_trouble(play):
        for loud, quiet in ((usual, turn), (turn, usual)):
            yield TESTED
            if loud.error and quiet.ended_well and _passes_as_it_came(quiet):
                yield Broken(
                    turn,
                    f"On turn {turn.number}, {loud.mode} raised {brief(loud.error)} for a "
                    f"reply that {quiet.mode} passed on as if all were well.",
                    "Check how the reply ended in one place, which every mode goes through.",
                )
            elif _recovers_alone(loud, quiet):
                yield Broken(
                    turn,
                    f"When the model failed on turn {turn.number}, {loud.mode} tried again, "
                    f"and {quiet.mode} did not, though the model had sent no text yet.",
                    "Send every mode through the same retry, fallback and trim.",
                    by_framework=True,
                    may_be_meant=True,
                )


def _recovers_alone(one: Exchange, other: Exchange) -> bool:
    failures = [call for call in other.rounds if call.reply.status]
    gave_up = failures and failures[0] is other.rounds[-1]
    return bool(gave_up and len(one.rounds) > len(other.rounds) and one.mode != other.mode)


def obey_a_verdict_alike(play: Play) -> Outcomes:
    """An application may give a rejected draft as the best it has, but then in every mode."""
    if {"rejects", "rejects-all"} <= {*play.habits.setup.avoided}:
        return
    for turn, usual in _first_trouble(play):
        side = turn.turn.side
        verdicts = [call.step for call in turn.calls if call.side and call.side.rejects]
        is_judged = side in verdicts and side in _VERDICTS
        for lax, strict in ((usual, turn), (turn, usual)) if is_judged else ():
            drafts = zip(_drafts_delivered(lax), _drafts_delivered(strict) or [False], strict=False)
            yield TESTED
            if (True, False) in drafts and strict.was_upset and not is_crash(strict):
                yield Broken(
                    turn,
                    f"On turn {turn.number}, a side call {_VERDICTS[side]}. Then {strict.mode} "
                    f"kept the answer from the caller, but {lax.mode} delivered it.",
                    "Act on a verdict in one place, and hold a stream back until it is given. If "
                    'a stream may be judged after it was sent, pass avoid=["rejects", '
                    '"rejects-all"].',
                    may_be_meant=bool(lax.error) or not side.startswith("rejects"),
                )


def _drafts_delivered(turn: Exchange) -> list[bool]:
    got = markers_in(turn.delivered)
    return [call.given("Answer") in got for call in turn.rounds if call.is_whole_answer]


def skip_no_layer(play: Play) -> Outcomes:
    """A guard that a mode skips shows in no answer, unless the audit hits on its words."""
    for turn in () if play.habits.setup.may_skip else play.turns:
        roots = [*turn.roots[:1], *(each for each in turn.roots[1:] if _answered(each, turn))]
        for root, span in ((each, span) for each in roots for span in walk(each)):
            if span.kind == "advisor" and lacks_its_hook(span):
                run = root.name if span in walk(root, side_calls=False) else "a side call"
                yield Broken(
                    turn,
                    f"On turn {turn.number}, {run} skipped {span.name}: {span.skipped}.",
                    "Add that hook, or write `async def advise`, which runs in all four modes. "
                    "If it is meant, give the test a filter that ignores AdvisorSkippedWarning.",
                    layer=span.name,
                )


def _answered(root: Span, turn: Exchange) -> bool:
    """A service may run its chain for a title too, in a mode that it never answers in."""
    text = root.output.text if isinstance(root.output, Response) else ""
    return any(kind_of(each) == "Answer" and each in turn.delivered for each in markers_in(text))


def _passes_as_it_came(turn: Exchange) -> bool:
    last = turn.rounds[-1] if turn.rounds else None
    if not last or last.step not in ("cut", "empty", "filtered", "refusal"):
        return False
    return turn.delivered.strip() in (last.reply.message.text, "")


def _seen(play: Play, turn: Exchange) -> Iterator[tuple[str, object]]:
    """All that must not depend on the mode. Text beside a tool request may."""

    values = () if _has_preamble(play) else _VALUES

    def labels(text: str) -> list[str]:
        markers = (
            each for each in markers_in(text) if kind_of(each) not in ("Preamble", "Thought")
        )
        return [play.markers.labels.get(each, "") for each in markers] + [
            v for v in values if v in text
        ]

    yield "the error", turn.error and type(turn.error).__name__
    yield "the number of calls to the model", len(turn.calls)
    for number, call in enumerate(turn.rounds, 1):
        prompt, name = call.prompt, f"prompt {number}"
        yield f"the tools of {name}", {tool.name for tool in prompt.tools}
        parameters = {f"{tool.name}({each})" for tool in prompt.tools for each in fields_of(tool)}
        yield f"the tools' parameters in {name}", parameters
        yield (
            f"the options of {name}",
            {
                f"{key}={value}" if isinstance(value, int | float) or key == "model" else key
                for key, value in prompt.options.items()
                if "stream" not in key
            },
        )
        if not _has_preamble(play) or not play.habits.full_after:
            yield f"the history in {name}", labels(call.text)
            if play.habits.is_steady:
                yield f"the words of {name}", call.words
                unsteady = play.habits.unsteady_tools
                results = (text or "blank" for tool, text in call.results if tool not in unsteady)
                yield f"the tool results in {name}", frozenset().union(*map(own_words, results))
    yield "the answer", labels(turn.delivered)
    if not any(call.reply.message.tool_calls for call in turn.rounds) and play.habits.is_steady:
        yield "the answer's words", own_words(turn.delivered)


def _has_preamble(play: Play) -> bool:
    steps = (MOVES[turn.turn.model].steps[0] for turn in play.turns)
    return any(step in ("tool-preamble", "tool-sensitive") for step in steps)


def _told_apart(one: object, other: object) -> str:
    if isinstance(one, set | frozenset) and isinstance(other, set | frozenset):
        sides = (("the first", one - other), ("the second", other - one))
        return " and ".join(f"only {side} had {brief(sorted(own))}" for side, own in sides if own)
    path, first, second = contrast(one, other)
    return f"{first} against {second}{path and f', at {path}'}"


LAW = Law(
    "modes-agree",
    (alike, tell_of_trouble_alike, obey_a_verdict_alike, skip_no_layer),
    "it has only one mode",
)
