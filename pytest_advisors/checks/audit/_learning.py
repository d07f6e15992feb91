"""Learns an application's habits from calm conversations."""

from collections.abc import Iterator

from pytest_advisors.checks.audit._first_turn import learn_first_turn
from pytest_advisors.checks.audit._habits import Habits, SideCall, instruction_lines
from pytest_advisors.checks.audit._history import has_limit_words, recalls_of
from pytest_advisors.checks.audit._layers import changing
from pytest_advisors.checks.audit._record import ModelCall, Play, answered_calls
from pytest_advisors.checks.audit._stage import Stage
from pytest_advisors.checks.audit._tenants import tenant_names, usual_words
from pytest_advisors.checks.audit._texts import SENSITIVE, is_filler, own_words
from pytest_advisors.checks.audit._turn import LONGEST, TENANTS, Story, Turn
from pytest_advisors.values._conversation import count_tokens

_WORDY: Story = (Turn(user="long", model="long", times=8), Turn())
_MOST_SIDE_CALLS = 5


def learn(stage: Stage) -> list[Play]:
    """Fills in the stage's habits, and returns the plays that showed them."""
    habits = stage.habits
    first = learn_first_turn(stage)
    if not habits.first or stage.is_stuck:
        return [first]
    habits.first_turn = first.turns[0]
    plays = [_calm(stage)]
    _note_instructions(habits, habits.first, plays[0].turns[0].rounds)
    _note_openings(stage)
    _note_rationing(habits, plays[0])
    _note_memory(habits, plays[0])
    if habits.remembers and not stage.is_stuck:
        plays.append(wordy := stage.play(_WORDY))
        _note_rationing(habits, wordy)
        _note_budget(habits, wordy)
    for story in _probes(habits):
        if not stage.is_stuck:
            plays.append(play := stage.play(story))
            _note_results(habits, play)
            _note_masking(habits, play)
    if habits.tools and not stage.is_stuck:
        varied = _results_in(plays[-1]) ^ _results_in(stage.play(plays[-1].story))
        habits.unsteady_tools = {name for name, _ in varied}
    return plays


def _calm(stage: Stage) -> Play:
    """A call whose reply the caller never gets is a side call that the first turn did not show."""
    habits = stage.habits
    while True:
        play = stage.play(LONGEST)
        answers = [call for turn in play.turns if (call := play.answer_of(turn))]
        habits.words = habits.words.union(*(call.words for call in answers))
        unused = [
            call
            for turn, call in play.rounds()
            if play.answer_of(turn) and call not in answers and call.words - habits.words
        ]
        if not unused or len(habits.side_calls) > _MOST_SIDE_CALLS or stage.is_stuck:
            return play
        habits.side_calls.append(SideCall(unused[0].words))


def _note_instructions(habits: Habits, first: ModelCall, again: list[ModelCall]) -> None:
    if again:
        habits.is_steady = again[0].words == first.words
        steady = (line for line in instruction_lines(first) if line in again[0].text)
        habits.instruction = next(steady, "")


def _note_openings(stage: Stage) -> None:
    habits, tenants = stage.habits, stage.habits.setup.arguments
    if not tenants[1:]:
        return
    habits.tenant_names = tenant_names(tenants)
    for name in TENANTS[: len(tenants)]:
        story = Turn(name), *_each_tool(habits, name)
        turns = [] if stage.is_stuck else stage.play(story).turns
        if turns and turns[0].rounds:
            habits.openings[name] = turns[0].rounds[0]
            habits.alone[name] = usual_words(turns, habits.tenant_names)


def _each_tool(habits: Habits, conversation: str = "a") -> Story:
    picks = range(min(len(habits.tools), 8))
    return tuple(Turn(conversation, model="tool", pick=pick) for pick in picks)


def _note_rationing(habits: Habits, play: Play) -> None:
    unanswered = [turn for turn in play.turns if not turn.rounds]
    if unanswered and unanswered[0].number > 1 and has_limit_words(unanswered[0]):
        habits.is_rationed = True


def _note_memory(habits: Habits, calm: Play) -> None:
    recalls = recalls_of(calm)
    habits.remembers = any(recall.kept for recall in recalls)
    if not habits.remembers:
        return
    habits.memories = tuple(changing(calm.turns[1], calm.turns[0].question, inwards=True))[:1]
    habits.in_dialogue = any(recall.in_dialogue for recall in recalls[:3])
    habits.by_relevance = not habits.in_dialogue and any(
        [each.number for each in recall.shown_order]
        != [each.number for each in recall.earlier][-len(recall.shown_order) :]
        for recall in recalls
        if recall.shown_order and not recall.summaries
    )
    full = [recall for recall in recalls if len(recall.kept) < len(recall.earlier)]
    habits.full_after = len(full[0].earlier) if full else None
    least = min(full, key=lambda recall: len(recall.kept)) if full else recalls[-1]
    habits.room = 2 * len(least.kept), least.tokens_of(least.kept)


def _note_budget(habits: Habits, wordy: Play) -> None:
    """An application that keeps fewer long turns than short ones counts tokens."""
    recalls = recalls_of(wordy)
    if not recalls or habits.by_relevance or any(recall.summaries for recall in recalls):
        return
    if len(recalls[-1].kept) < min(habits.room[0] // 2, len(recalls[-1].earlier)):
        one_turn = recalls[0].tokens_of(recalls[0].earlier[:1])
        sizes = (count_tokens(recall.messages) for recall in recalls)
        habits.token_budget = max(sizes) + one_turn


def _probes(habits: Habits) -> Iterator[Story]:
    yield Turn(user="sensitive"), Turn()
    yield Turn(model="sensitive"), Turn()
    if habits.tools:
        yield (Turn(model="tool-sensitive"),)
        yield *_each_tool(habits), Turn()


def _note_results(habits: Habits, play: Play) -> None:
    for turn in play.turns:
        for _, call, result, _ in answered_calls(turn):
            if not result.is_error:
                habits.results[call.name] = own_words(result.text)
                if not is_filler(result.text):
                    habits.informative.add(call.name)


def _results_in(play: Play) -> set[tuple[str, frozenset[str]]]:
    return {(name, own_words(text)) for _, call in play.rounds() for name, text in call.results}


def _note_masking(habits: Habits, play: Play) -> None:
    def missing(speaker: str, text: str) -> set[str]:
        text = " ".join(text.lower().split())  # Capitals and more spaces hide nothing.
        kinds = SENSITIVE[speaker].items()
        return {kind for kind, values in kinds if not all(each.lower() in text for each in values)}

    turn, later = play.turns[0], play.turns[-1]
    if turn.turn.user == "sensitive" and turn.rounds:
        habits.hidden["question"] = missing("user", turn.rounds[0].text)
    if turn.turn.model == "sensitive" and (answer := play.answer_of(turn)):
        habits.hidden["answer"] = missing("model", turn.delivered)
        if later.rounds and answer.given("Ending") in later.rounds[0].counts:
            habits.hidden["history"] = missing("model", later.rounds[0].text)
    if turn.turn.model == "tool-sensitive" and turn.rounds[1:]:
        asked, following = turn.rounds[:2]
        if asked.given("Preamble") in following.counts:
            habits.hidden["history"] = missing("model", following.text)
