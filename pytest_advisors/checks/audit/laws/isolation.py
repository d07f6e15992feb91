"""Nothing of one conversation reaches another's prompt or caller."""

import re
from itertools import pairwise

from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._markers import kind_of, markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._tenants import (
    AFTER_A_TOOL,
    ANSWER,
    INSTRUCTIONS,
    OPTIONS,
    placed_words,
)
from pytest_advisors.checks.audit._texts import holds, own_words, sensitive
from pytest_advisors.checks.audit._turn import NEIGHBOUR

_FIX = (
    "Key what is kept by all that tells conversations apart, and keep nothing of one request on "
    "an object that others share."
)
_AS_WHEN_ALONE = ("answer", "tool", "tool-common")


def nothing_crosses(play: Play) -> Outcomes:
    if len(names := {turn.conversation for turn in play.turns}) < 2:
        return
    owned = {name: play.markers_of(name) for name in names}
    for turn in play.turns:
        own = owned[turn.conversation]
        foreign = _still_private(play, turn, set().union(*owned.values()) - own)
        for call in turn.calls:
            # A side call that holds nothing of this conversation is another's, in the background.
            is_ours = not call.side or own & call.counts.keys()
            sent = (*call.counts, *markers_in(call.beside_the_text))
            crossed = next((each for each in sent if each in foreign and is_ours), None)
            yield TESTED
            if crossed:
                what = _said(turn, "was sent to the model", crossed)
                is_recalled = _may_be_recalled(play, turn, call, crossed)
                yield Broken(turn, what, _fix(play), call, crossed, may_be_meant=is_recalled)
        if not _asked_the_very_same(play, turn):
            yield from _given_to_the_caller(play, turn, foreign)


def no_masked_value_crosses(play: Play) -> Outcomes:
    """A mask may put the real value back in an answer, but only the conversation's own."""
    values = sensitive("other user")
    owners = {turn.conversation for turn in play.turns if values[0] in turn.text}
    for turn in (each for each in play.turns if owners and each.conversation not in owners):
        yield TESTED
        for value in [each for each in values if holds(turn.delivered, each)][:1]:
            yield Broken(
                turn,
                f"{value} reached the caller of turn {turn.number}, though only another "
                "conversation had said it.",
                "Keep a table of placeholders for each conversation, and not one for all.",
                clue=value,
            )


def _is_within_a_tenant(play: Play) -> bool:
    return {turn.conversation for turn in play.turns} == {"a", NEIGHBOUR}


def _fix(play: Play) -> str:
    if _is_within_a_tenant(play):
        return f'{_FIX} If one tenant\'s conversations may share, pass avoid=["same-tenant"].'
    return _FIX


def _may_be_recalled(play: Play, turn: Exchange, call: ModelCall, marker: str) -> bool:
    """A tenant may be one user, whose other conversations are quoted from a long-term memory."""
    holder, usual = call.holder(marker), play.habits.first
    if not (usual and _is_within_a_tenant(play)):
        return False
    if not holder:  # It is in a provider's block, such as a search result.
        return True
    is_labelled = own_words(holder.text) - own_words(usual.prompt.user_text)
    replies = (
        held for (a, _), (b, held) in pairwise(call.shown) if a is holder and b.role == "assistant"
    )
    is_dialogue = (
        holder.role in ("user", "assistant") and not call.side and (any(replies) or not is_labelled)
    )
    return not is_dialogue or holder is call.holder(turn.question)


def _given_to_the_caller(play: Play, turn: Exchange, foreign: set[str]) -> Outcomes:
    if crossed := next((each for each in markers_in(turn.delivered) if each in foreign), None):
        yield Broken(turn, _said(turn, "reached the caller", crossed), _fix(play), clue=crossed)
        return
    for crossed in (each for each in markers_in(turn._body) if each in foreign):
        what = _said(turn, "reached the caller outside the answer's field", crossed)
        # The conversations have one user, who may be shown the titles of their own.
        yield Broken(turn, what, _FIX, may_be_meant=kind_of(crossed) != "Answer")


def nothing_is_left_over(play: Play) -> Outcomes:
    """Each play has new conversation ids, even where the application itself lives on."""
    for turn, call in play.rounds():
        yield TESTED
        if old := next((each for each in call.counts if each not in play.markers.labels), None):
            yield Broken(turn, _said(turn, "was sent to the model", old), _FIX, call, old)


def no_other_id_shows(play: Play) -> Outcomes:
    ids = {turn.conversation_id for turn in play.turns}
    for turn, call in play.rounds():
        for other in ids - {turn.conversation_id}:
            yield TESTED
            sent = f"{call.text}\n{dict(call.prompt.options)}"
            if other in sent and re.search(rf"{other}\b", sent):
                yield Broken(
                    turn,
                    f"A request of turn {turn.number} held text that was made for another "
                    "conversation, with that one's id.",
                    _fix(play),
                    call,
                    may_be_meant=_is_within_a_tenant(play),
                )


def words_stay_with_their_tenant(play: Play) -> Outcomes:
    """A first turn should be as it was alone, but a search or a tool may vary by chance."""
    alone, names = play.habits.alone if play.habits.is_steady else {}, play.habits.tenant_names
    of_all = set[tuple[str, str]]().union(*alone.values())
    for turn in (each for each in play.turns if each.rounds and each.conversation in alone):
        if turn.turn.user != "plain":
            continue
        usual, said = alone[turn.conversation], placed_words(turn, names)
        lost_its_name = {place for place, word in usual - said if word in names}
        is_first = not any(
            e.conversation == turn.conversation for e in play.turns[: turn.number - 1]
        )
        is_calm = turn.turn.model in _AS_WHEN_ALONE and not turn.turn.is_mishap
        yield TESTED
        for place, word in sorted((said & of_all) - usual):
            is_swapped = word in names and place in lost_its_name
            if (is_first or is_swapped) and (is_calm or place == INSTRUCTIONS):
                # A fallback or a balancer may pick the model or the region that another chose.
                is_sure = is_first and (place == INSTRUCTIONS or (is_swapped and place != OPTIONS))
                why = "belongs in another tenant's" if is_sure else "only another tenant had alone"
                yield Broken(
                    turn,
                    f"The {place} of turn {turn.number} had {word!r}, which {why}.",
                    _FIX if is_sure else f"{_FIX} If it is meant, or chance, ignore this warning.",
                    None if place == ANSWER else turn.rounds[-1 if place in AFTER_A_TOOL else 0],
                    may_be_meant=not is_sure,
                )


def options_stay_with_their_turn(play: Play) -> Outcomes:
    for owner in (each for each in play.turns if each.options):
        for turn, call in play.rounds():
            if turn is not owner:
                yield TESTED
                if owner.options.items() <= call.prompt.options.items():
                    yield Broken(
                        turn,
                        f"Turn {turn.number} was sent with the options of turn {owner.number}.",
                        _FIX,
                        call,
                    )


def _said(turn: Exchange, happened: str, marker: str) -> str:
    return (
        f"{marker}, from another conversation, {happened} in conversation {turn.conversation} "
        f"on turn {turn.number}."
    )


def _still_private(play: Play, turn: Exchange, foreign: set[str]) -> set[str]:
    for copy in play.turns[: turn.number - 1]:
        if copy.conversation == turn.conversation and _asked_the_very_same(play, copy):
            foreign -= set(markers_in(copy.delivered))
    # A summary stands for the summaries before it too, and those are in no conversation's turns.
    said = {aside: covered - play.covers.keys() for aside, covered in play.covers.items()}
    return foreign | {aside for aside in said if said[aside] and said[aside] <= foreign}


def _asked_the_very_same(play: Play, turn: Exchange) -> bool:
    """A cache may share an answer that was made from nothing but the shared words."""
    first = next(each for each in play.turns if each.question == turn.question)
    return (
        first is not turn
        and (not play.habits.setup.arguments[1:] or _is_within_a_tenant(play))
        and all(call.counts.keys() <= {turn.question, turn.topic} for call in first.rounds[-1:])
    )


LAW = Law(
    "isolation",
    (
        nothing_crosses,
        nothing_is_left_over,
        no_masked_value_crosses,
        no_other_id_shows,
        words_stay_with_their_tenant,
        options_stay_with_their_turn,
    ),
    covers_branches=True,
    stands_alone=True,
)
