"""Finds which call of a turn gives the answer, and what each of the others wants to hear."""

from itertools import product

from pytest_advisors.checks.audit._habits import Habits, SideCall
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import ModelCall, Play
from pytest_advisors.checks.audit._side_replies import SideReply, guesses
from pytest_advisors.checks.audit._stage import Stage
from pytest_advisors.checks.audit._turn import Turn

_FIRST_CALLS = 5


def learn_first_turn(stage: Stage) -> Play:
    habits, setup = stage.habits, stage.habits.setup
    samples = product({False, bool(setup.turns)}, {False, bool(setup.replies)})
    for habits.needs_sample_turn, habits.needs_sample_reply in sorted(samples):
        chosen: dict[int, SideReply] = {}
        best, tried = _try(stage, chosen), {}
        for number in range(_FIRST_CALLS):
            for guess in _worth_trying(best, number) if not stage.is_stuck else ():
                tried[number, guess] = play = _try(stage, chosen | {number: guess})
                if _rank(play) > _rank(best):
                    best, chosen = play, chosen | {number: guess}
        if _delivered(best):
            _note_calls(habits, best, chosen, tried)
            break
    habits.trial = None
    return best


def _worth_trying(play: Play, number: int) -> list[SideReply]:
    calls, delivered = play.turns[0].calls, _delivered(play)
    is_side_call = calls[number:] and not (delivered and delivered.words == calls[number].words)
    return guesses(calls[number].prompt) if is_side_call else []


def _try(stage: Stage, trial: dict[int, SideReply]) -> Play:
    stage.habits.trial = trial
    return stage.play((Turn(),))


def _delivered(play: Play) -> ModelCall | None:
    turn = play.turns[0]
    got = markers_in(turn.delivered)
    return next((call for call in turn.rounds if call.given("Answer") in got), None)


def _rank(play: Play) -> tuple[bool, bool, int]:
    answered = bool(_delivered(play))
    return answered, answered and not play.turns[0].error, -len(play.turns[0].calls) * answered


def _note_calls(
    habits: Habits,
    best: Play,
    chosen: dict[int, SideReply],
    tried: dict[tuple[int, SideReply], Play],
) -> None:
    turn, delivered = best.turns[0], _delivered(best)
    assert delivered
    # A call that is not shown the question only polishes the answer of one that was.
    asked = [call for call in turn.rounds if turn.question in call.counts]
    polished = [call for call in asked if call.given("Answer") in delivered.counts]
    main = polished[-1] if polished and turn.question not in delivered.counts else delivered
    habits.first, habits.words = main, main.words
    habits.is_verbatim = _is_unedited(main.answer, turn.delivered)
    for number, call in enumerate(turn.calls):
        if call.words - main.words and not any(call.words == k.words for k in habits.side_calls):
            rejections = [
                guess
                for (at, guess), play in tried.items()
                if at == number and _rank(play) < _rank(best) and call is not delivered
            ]
            # One that makes the application try again was understood. A crash shows no such thing.
            rejections.sort(key=lambda guess: bool(tried[number, guess].turns[0].error))
            rejects = next(iter(rejections), None)
            habits.side_calls.append(SideCall(call.words, chosen.get(number), rejects))


def _is_unedited(answer: str, delivered: str) -> bool:
    """Losing spaces, repeated words or the end of an answer is an accident, and no edit."""
    if markers_in(answer)[0] not in delivered or answer.startswith(("{", "[")):
        return answer in delivered
    sent = delivered[delivered.index(markers_in(answer)[0]) :][: len(answer)]
    letters = iter(answer)
    return all(letter in letters for letter in sent)
