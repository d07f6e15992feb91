"""The instructions are sent in every round, once, and first."""

from collections import Counter
from itertools import takewhile

from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._markers import markers_in
from pytest_advisors.checks.audit._record import ModelCall, Play
from pytest_advisors.checks.audit._texts import own_words
from pytest_advisors.values._requests import system_texts
from pytest_advisors.values._transcript import brief

_SHORTEST_LINE = 3


def are_sent(play: Play) -> Outcomes:
    usual = play.habits.first
    for turn, call in play.rounds() if usual and play.habits.instruction else ():
        assert usual
        line = play.habits.instruction_in(turn.conversation)
        yield TESTED
        if line not in call.text:
            yield Broken(
                turn,
                f"A prompt of turn {turn.number} lacked the instructions ({brief(line, 40)}).",
                "Add the instructions to every request, apart from the history that is trimmed.",
                call,
                line,
            )
        if usual.prompt.messages[0].role == "system" and line in call.text:
            leading = takewhile(lambda each: each.role == "system", call.prompt.messages)
            yield TESTED
            if not any(line in each.text for each in leading):
                yield Broken(
                    turn,
                    f"On turn {turn.number}, the instructions were not in a system message at the "
                    "start of the prompt.",
                    "Put system messages first, then the history, then the question.",
                    call,
                )


def are_those_given(play: Play) -> Outcomes:
    """A loss on every turn looks like the design, but a client shows what it was given."""
    turn, target = play.turns[0], play.habits.target
    text = turn.handed_in.system_text if turn.handed_in and target and target.is_client else ""
    if (given := own_words(text)) and turn.rounds:
        yield TESTED
        # A layer may move them into the question or options, or put its own in their place.
        has_others = any(call.prompt.system_text for call in turn.rounds)
        sent = (call.words | own_words(str(call.prompt.options)) for call in turn.rounds)
        if not has_others and not any(given <= words for words in sent):
            yield Broken(
                turn,
                f"The client's instructions ({brief(text, 40)}) never reached the model.",
                "Keep the system message when you trim or rebuild the messages.",
                turn.rounds[0],
                text,
            )


def are_sent_once(play: Play) -> Outcomes:
    usual = play.habits.first
    system = system_texts(usual.prompt) if usual else []
    lines = {line.strip() for text in system for line in text.splitlines() if not markers_in(line)}
    lines = {line for line in lines if len(own_words(line)) >= _SHORTEST_LINE}
    for line in sorted(lines | {play.habits.instruction} - {""}):
        assert usual
        for turn, call in play.rounds():
            yield TESTED
            if call.text.count(line) > _usual_times(usual, line):
                yield Broken(
                    turn,
                    f"A prompt of turn {turn.number} had {brief(line, 40)} "
                    f"{call.text.count(line)} times.",
                    "Add instructions to a copy of the request, and keep them out of history.",
                    call,
                    line,
                )


def do_not_grow(play: Play) -> Outcomes:
    """The same words take more room on each of three turns, with no history among them."""
    turns = [each for each in play.turns if each.rounds]
    for three in zip(turns, turns[1:], turns[2:], strict=False):
        texts = [turn.rounds[0].prompt.system_text for turn in three]
        if texts[0] and not any(map(markers_in, texts)) and len(set(map(own_words, texts))) == 1:
            first, second, third = (sum(map(bool, map(own_words, text.split()))) for text in texts)
            yield TESTED
            if first < second < third:
                yield Broken(
                    three[-1],
                    f"By turn {three[-1].number}, the instructions had grown from {first} words to "
                    f"{third}, by repeating themselves.",
                    "Add instructions to a copy of the request, and keep no part of them.",
                    three[-1].rounds[0],
                )


def _usual_times(usual: ModelCall, line: str) -> int:
    """A rule may be repeated for weight, but whole instructions come twice only by accident."""
    system = "\n".join(system_texts(usual.prompt))
    lines = Counter(filter(None, map(str.strip, system.splitlines())))
    return 1 if min(lines.values()) > 1 else usual.text.count(line)


LAW = Law(
    "instructions-stay",
    (are_sent, are_those_given, are_sent_once, do_not_grow),
    "it sends no system message",
)
