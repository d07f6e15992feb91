"""Attachments and a reply's images arrive as they were."""

import re

from pytest_advisors.checks.audit._law import TESTED, Broken, Outcomes
from pytest_advisors.checks.audit._layers import steps_of
from pytest_advisors.checks.audit._markers import FIRST_BYTES, PDF, kind_of, markers_in
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._texts import own_words

_NAMES_AN_IMAGE = re.compile(
    r"image|picture|photo|screenshot|attach|(?<![a-z])(media|files?)(?![a-z])", re.IGNORECASE
)


def media_stays(play: Play) -> Outcomes:
    for owner, attached in ((turn, each) for turn in play.turns for each in turn.media):
        marker, is_pdf = markers_in(str(attached.data))[0], attached.mime_type == PDF
        what = "its PDF" if is_pdf else "one of its images" if owner.media[1:] else "its image"
        for turn, call in play.rounds():
            holder = call.holder(owner.question)
            is_repeat = (
                turn is not owner and sum(t.question == owner.question for t in play.turns) > 1
            )
            # Words in its place say that a PDF or an old image was left out on purpose.
            is_owed = holder and (turn is owner or holder.text == owner.text)
            if is_owed and not (is_repeat or (is_pdf and call.words - play.habits.words)):
                yield TESTED
                if marker not in play.reach(call.counts):
                    yield Broken(
                        turn,
                        f"On turn {turn.number}, the question of turn {owner.number} was sent "
                        f"without {what}.",
                        "Change a message with with_text, and store all of its parts."
                        + (' If you take no PDFs, pass avoid=["pdf"].' if is_pdf else ""),
                        call,
                        marker,
                        may_be_meant=is_pdf or bool(owner.media[1:]) or _asks_anew(turn, call),
                    )
    yield from _altered_media(play)
    yield from _changed_bytes(play)
    yield from _media_of_replies(play)


def _asks_anew(turn: Exchange, call: ModelCall) -> bool:
    """A later prompt may have words in the image's place, ask to rework a draft, or go to a model
    that takes only text.
    """
    first = turn.rounds[0]
    had, has = (getattr(each.holder(turn.question), "text", "") for each in (first, call))
    models = {(span.name, span._is_rerouted) for span in steps_of(turn) if span.kind == "model"}
    return call is not first and (
        len(_NAMES_AN_IMAGE.findall(has)) > len(_NAMES_AN_IMAGE.findall(had))
        or "Answer" in map(kind_of, {*markers_in(has)} - {*markers_in(had)})
        or call.model_name != first.model_name
        or len(models) > 1
    )


def _altered_media(play: Play) -> Outcomes:
    for turn, call in play.rounds():
        if not (turn.media and (question := call.holder(turn.question))):
            continue
        for attached in turn.media:
            types = [each.mime_type for each in question.media if each.data == attached.data]
            if types[1:] or (types and types[0] != attached.mime_type):
                yield Broken(
                    turn,
                    f"One attachment of turn {turn.number}, of type {attached.mime_type}, was sent "
                    f"as {' and '.join(map(repr, types))}.",
                    "Send each attachment once, with its own MIME type.",
                    may_be_meant=True,
                )


def _changed_bytes(play: Play) -> Outcomes:
    """A layer may add to a file or strip it, but no model reads one that has lost its header."""
    given = {markers_in(str(m.data))[0]: m for turn in play.turns for m in turn.media}
    for turn, call in play.rounds() if given else ():
        for sent in (media for message in call.prompt.messages for media in message.media):
            marker = next(iter(markers_in(str(sent.data))), "")
            attached = given.get(marker)
            if attached and sent.data != attached.data and not sent.mime_type.startswith("text/"):
                yield Broken(
                    turn,
                    f"On turn {turn.number}, an attachment of type {attached.mime_type} was sent "
                    "with other bytes than it came with.",
                    "Keep a file's bytes as they are, and decode only those of a text file.",
                    call,
                    marker,
                    may_be_meant=(sent.data or b"").startswith(FIRST_BYTES[attached.mime_type]),
                )


def _media_of_replies(play: Play) -> Outcomes:
    for turn in (each for each in play.turns if each.turn.model == "image"):
        usual = own_words(play.habits.first_turn.delivered if play.habits.first_turn else "")
        # Words in its place may be a link to it.
        if turn.response and play.answer_of(turn) and own_words(turn.delivered) <= usual:
            yield TESTED
            if not turn.response.message.media:
                yield Broken(
                    turn,
                    f"The answer to turn {turn.number} reached the caller without its image.",
                    "Change a reply with with_text or, if your model makes no images, pass "
                    'avoid=["image"].',
                    may_be_meant=True,
                )
