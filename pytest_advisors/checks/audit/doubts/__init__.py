"""What an audit saw that breaks no law, since it may be the design, but is most often a fault."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pytest_advisors.checks.audit._errors import is_crash, may_be_crash
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._history import Recall, messages_in, remembered_in
from pytest_advisors.checks.audit._layers import spans_of
from pytest_advisors.checks.audit._markers import MARKER, kind_of, markers_in
from pytest_advisors.checks.audit._record import (
    Exchange,
    ModelCall,
    Play,
    first_turns,
    shared_answers,
)
from pytest_advisors.checks.audit._turn import COPIED_WITHOUT_IMAGE, TENANTS, WITH_ANOTHER_IMAGE
from pytest_advisors.checks.audit.doubts._failures import ABOUT_FAILURES
from pytest_advisors.checks.audit.doubts._instructions import lost_instructions
from pytest_advisors.checks.audit.doubts._modes import ABOUT_MODES
from pytest_advisors.checks.audit.doubts._tools import ABOUT_TOOLS
from pytest_advisors.values._transcript import brief

_MAKES_TEXT = re.compile("title|headline|standalone|translat")
_MAY_COST_THE_ANSWER = {
    ("plain", "long"): "an answer of about 1,200 characters",
    ("long", "answer"): "a question of about 1,200 characters",
    ("sample", "answer"): "a sample question",
}
_GROWING = 4
"""How many prompts in a row must show a message growing."""
_MAY_COST_THE_HISTORY = {
    ("media", "answer"): "For a question with an image",
    ("plain", "tool-rounds"): "In a turn with two tool rounds",
    ("plain", "tool-parallel"): "In a turn with parallel tool calls",
    ("plain", "tool-unknown"): "In a turn with a failed tool call",
}
_TAG = re.compile(r"</|\[/|<\|")


def doubts(habits: Habits, plays: Sequence[Play]) -> list[str]:
    kinds = (
        *ABOUT_TOOLS,
        _side_calls_come_first,
        _unused_samples,
        _loses_an_answer,
        lost_instructions,
        _forgets_all_at_once,
        _remembers_only_the_first,
        _forgets_for_one_prompt,
        _trusts_a_cut_summary,
        _rewrites_what_is_stored,
        _stores_the_reasoning_as_text,
        _sends_an_attachment_again,
        _caches_without_the_history,
        _caches_without_the_image,
        _drops_an_image_as_it_masks,
        _drops_an_image_alone,
        *ABOUT_FAILURES,
        _answers_in_json,
        _shows_its_instructions,
        _unplayed_tenants,
        *ABOUT_MODES,
    )
    return list(dict.fromkeys(doubt for kind in kinds for doubt in kind(habits, plays)))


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
    searched = markers_in(" ".join(span.input.query for span in spans_of(turn, "search")))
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
        if turn.turn.model == "sample" and not turn.was_upset and may_be_crash(turn):
            reply = setup.replies[turn.turn.pick % len(setup.replies)]
            yield f"The sample reply {brief(reply.message)} led to {type(turn.error).__name__}."


def _loses_an_answer(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """The laws let these turns be refused, but a refusal says something, and is no crash."""
    for turn in (each for play in plays for each in play.turns):
        cause = _MAY_COST_THE_ANSWER.get((turn.turn.user, turn.turn.model))
        if cause and not (turn.was_upset or turn.beside):
            is_answered = turn.rounds and turn.rounds[-1].is_whole_answer
            if may_be_crash(turn) or (is_answered and not (turn.error or turn.delivered.strip())):
                got = type(turn.error).__name__ if turn.error else "nothing"
                yield f"After {cause}, the caller got {got}. Deliver the answer, or say why not."


def _forgets_all_at_once(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    if habits.full_after and not (habits.room[0] or habits.summarises or habits.by_relevance):
        yield (
            f"After turn {habits.full_after}, a prompt had no history at all, not even the last "
            "turn. Keep the newest turn, and drop only the oldest."
        )


def _remembers_only_the_first(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    recalls = [] if habits.by_relevance else remembered_in(plays[0])[1:]
    if recalls and all(each.kept == each.earlier[:1] and not each.summarised for each in recalls):
        yield (
            "Every prompt held the first turn, and none held a later one. Store each turn, and "
            "drop the oldest first."
        )


def _forgets_for_one_prompt(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """Only where a window of messages had room to spare. A branch may need no history."""
    for play in () if habits.by_relevance or habits.token_budget else plays:
        for first in (each for each in remembered_in(play) if each.earlier):
            turn, newest = first.turn, first.earlier[-1]
            when = _MAY_COST_THE_HISTORY.get((turn.turn.user, turn.turn.model))
            has_room = messages_in([newest, turn]) + 2 <= habits.room[0]
            if when and has_room and not (turn.beside or any(e.turn.is_long for e in first.before)):
                asking = (call for call in turn.rounds if call.results or call is first.call)
                if not all(Recall(play, turn, call).holds(newest) for call in asking):
                    yield (
                        f"{when}, a prompt lacked the turn before. Unless that is meant, or a "
                        "limit on tokens left no room, build every prompt with the history."
                    )


def _trusts_a_cut_summary(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for play in plays:
        later = [call.counts for _, call in play.rounds()]
        for cut in (c for turn in play.turns for c in turn.calls if c.step == "cut-summary"):
            asked = {each for each in cut.counts if kind_of(each) == "Question"}
            if any(cut.given("Aside") in c and asked - c.keys() for c in later):
                yield (
                    "A summary that was cut at its limit on tokens took the place of "
                    "older turns. Read its finish reason, and keep the turns if it was cut. If "
                    'that loss is meant, pass avoid=["cut-summary"].'
                )


def _rewrites_what_is_stored(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A label, such as an age, may change. Text that is wrapped anew keeps all that it had."""
    for play in plays:
        copies: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for recall in remembered_in(play):
            for message, markers in recall.call.shown:
                if markers and message.role != "system":
                    (texts := copies[markers]).append(message.text)
                    steps = pairwise(texts[-_GROWING:])
                    if len(texts) >= _GROWING and all(a in b and a != b for a, b in steps):
                        yield (
                            "An old message grew on every turn, to "
                            f"{brief(play.markers.labelled(message.text))}. Change a copy of each "
                            "stored message: a copy of the list still holds the stored ones."
                        )
                        return


def _stores_the_reasoning_as_text(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """Some servers want it back in tags, such as <think>."""
    for play in plays:
        hidden = {
            thought
            for turn, call in play.rounds()
            if (thought := call.given("Thought")) and thought not in turn.delivered
        }
        for _, call in play.rounds() if hidden else ():
            said = (each.text for each in call.prompt.messages if each.role == "assistant")
            if any(hidden.intersection(markers_in(t)) and not _TAG.search(t) for t in said):
                yield (
                    "The model's reasoning came back to it as words of its answer, which the "
                    "caller never got. Store the text alone, or keep the reasoning as reasoning."
                )


def _sends_an_attachment_again(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for play in plays:
        for turn, call in play.rounds():
            earlier = (media for each in play.before(turn) for media in each.media)
            sent = [media.data for each in call.prompt.messages for media in each.media]
            if any(sent.count(media.data) > 1 for media in earlier):
                yield (
                    "An earlier turn's attachment was sent twice in one prompt. Unless that is "
                    "meant, attach a file only to the question that it came with."
                )


def _caches_without_the_history(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """To repeat a question at once may be a second click, so a turn must lie between."""
    for play in plays:
        for turn in (each for each in play.turns if each.turn.back > 1 and not each.rounds):
            if "Answer" in map(kind_of, markers_in(turn.delivered)):
                yield (
                    "Words that were said again, after another turn, got their old answer. A "
                    "second 'yes' means something else, so put the history in the cache's key. If "
                    "it never keeps such words, or only for a moment, ignore this warning."
                )


def _caches_without_the_image(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    stories = (COPIED_WITHOUT_IMAGE, *WITH_ANOTHER_IMAGE)
    for play, call in (each for story in stories for each in shared_answers(plays, story)):
        if any(each.media for each in call.prompt.messages):
            other = "with another image" if play.turns[1].media else "with no image"
            yield (
                f"An answer about one conversation's image was given for the same words {other}. "
                "Put each attachment's bytes or address in the cache's key or, if you take none, "
                'pass avoid=["media"].'
            )
            return


def _drops_an_image_as_it_masks(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """The image may show the same secret, so a guard may take it out on purpose."""
    plain = (turn for play in plays for turn in play.turns if turn.turn.user == "media")
    keeps_images = any(m.media for turn in plain for c in turn.rounds for m in c.prompt.messages)
    for play, turn in ((each, turn) for each in plays for turn in each.turns):
        call = play.answer_of(turn) if turn.turn.user.endswith("-media") else None
        if call and keeps_images and not any(each.media for each in call.prompt.messages):
            yield (
                "A question lost its image when it held text to be masked. Change a message with "
                'with_text or, if that is meant, pass avoid=["secret-media", "blocked-media", '
                '"sensitive-media"].'
            )
            return


def _drops_an_image_alone(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in (each for play in plays for each in play.turns if each.turn.user == "image-alone"):
        if is_crash(turn):
            yield (
                f"A question that was an image with no words crashed with {brief(turn.error)}. "
                'If there are always words, pass avoid=["image-alone"].'
            )
        # Words or an address may stand in its place.
        said = [m for call in turn.rounds[:1] for m in call.prompt.messages if m.role != "system"]
        is_sent = any(each.role == "user" and each.parts for each in said[-1:])
        if (turn.rounds or turn.refused) and not is_sent:
            yield (
                "A question that was an image with no words was left out, and the model was asked "
                "all the same. Judge whether a message is empty by its parts, and not its text. "
                'If there are always words, pass avoid=["image-alone"].'
            )


def _answers_in_json(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    for turn in first_turns(plays, "odd"):
        is_escaped = '\\"quoted' in turn.delivered
        if turn.delivered.startswith('"') and is_escaped and not habits.needs_sample_reply:
            yield "The caller got the answer as a JSON string, with its quotes and escapes."


def _shows_its_instructions(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    """A short line may be the bot's name, and one after the answer a disclaimer."""
    opening = MARKER.split(plays[0].turns[0].delivered)[0]
    if habits.instruction.split()[3:] and habits.instruction in opening:
        yield (
            f"The caller got the instructions, {brief(habits.instruction)}, with the answer. Give "
            "the caller only the model's last message."
        )


def _unplayed_tenants(habits: Habits, plays: Sequence[Play]) -> Iterator[str]:
    given, most = len(habits.setup.arguments), len(TENANTS)
    if given > most:
        yield f"Only the first {most} of {given} tenants were played. Audit the others apart."
