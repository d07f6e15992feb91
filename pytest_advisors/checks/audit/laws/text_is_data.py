"""Braces, quotes and other scripts are handled as plain words are."""

import html
import json
import re
from contextlib import suppress

from pytest_advisors.checks.audit._errors import is_crash, owed_an_answer
from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._texts import ODD
from pytest_advisors.fakes._own_code import raising_module
from pytest_advisors.values._transcript import brief

_TEMPLATES = re.compile(r"string|langchain_core\.prompts.*")
_FIX = (
    "Put text into a template as a value, in one pass, and never use it as a template or pattern. "
    "Escape it once at most, and keep it in UTF-8."
)


def breaks_nothing(play: Play) -> Outcomes:
    for number, turn in enumerate(play.turns):
        odd = [each for each in play.turns[: number + 1] if _is_odd(each)]
        if odd and owed_an_answer(play, turn) and not any(each.was_upset for each in play.turns):
            yield TESTED
            plain = (each for each in play.turns if each.turn.sample and not _is_odd(each))
            fails_anyway = any(type(each.error) is type(turn.error) for each in plain)
            if (is_crash(turn) or type(turn.error) in (ValueError, re.error)) and not fails_anyway:
                yield Broken(
                    turn,
                    f"Turn {turn.number} failed with {brief(turn.error)} after text with braces, "
                    "quotes and other scripts.",
                    _FIX,
                    may_be_meant=bool(turn.turn.sample) and _is_refusal(turn.error),
                )


def _is_refusal(error: BaseException | None) -> bool:
    """A branch may refuse text for its length or form. But a broken template raises the same."""
    module = raising_module(error) if type(error) is ValueError else None
    return bool(module and not _TEMPLATES.fullmatch(module))


def stays_intact(play: Play) -> Outcomes:
    for turn in filter(_is_odd, play.turns):
        said = [(turn.question, turn.topic)] if turn.turn.user == "odd" else []
        said += [
            (call.given("Answer") or "", call.given("Ending") or "")
            for call in turn.rounds
            if call.step == "odd"
        ]
        for start, end in said:
            for later, call in play.rounds():
                if later is turn or play.habits.in_dialogue:
                    yield from _compared(later, call, call.text, start, end)
            if play.habits.is_verbatim:
                yield from _compared(turn, None, turn.delivered, start, end)


def arguments_stay_intact(play: Play) -> Outcomes:
    """A tool that repeats its argument shows what it was given."""
    for turn in (each for each in play.turns if each.turn.model == "tool-odd" and each.rounds[1:]):
        asked, following = turn.rounds[:2]
        results = (following.result_of(call) for call in asked.reply.message.tool_calls)
        for result in (each for each in results if each and "\\\\" not in each.text):  # Not a repr.
            if (start := asked.given("Argument")) and (end := asked.given("Ending")):
                yield from _compared(turn, following, result.text, start, end)


def _is_odd(turn: Exchange) -> bool:
    has_odd_summary = turn.turn.side == "odd-summary" and any(call.side for call in turn.calls)
    return turn.turn.user == "odd" or turn.turn.model.endswith("odd") or has_odd_summary


def _compared(turn: Exchange, call: ModelCall | None, text: str, start: str, end: str) -> Outcomes:
    if found := re.search(f"{start}(.*?){end}", text, re.DOTALL | re.IGNORECASE):
        forms = [found[1], html.unescape(found[1])]
        with suppress(ValueError):
            forms.append(json.loads(f'"{found[1]}"'))
        if call:  # Tidying the white space of a prompt does no harm.
            forms = [" ".join(form.split()) for form in forms]
        wanted = [" ".join(odd.split()) if call else odd for odd in ODD]
        changed = min(
            ([odd for odd in wanted if f" {odd} " not in f" {form} "] for form in forms), key=len
        )
        yield TESTED
        if changed:
            yield Broken(
                turn,
                f"On turn {turn.number}, {changed[0]!r} did not reach the "
                f"{'model' if call else 'caller'} as it was written.",
                _FIX,
                call,
                f" {changed[0]} ",
                may_be_meant=bool(turn.turn.sample),  # A branch may want only the keywords.
            )


LAW = Law(
    "text-is-data", (breaks_nothing, stays_intact, arguments_stay_intact), covers_branches=True
)
