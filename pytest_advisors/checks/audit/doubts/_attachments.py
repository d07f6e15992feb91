"""The audit's doubts about images and files in a question."""

from collections.abc import Iterator, Sequence

from pytest_advisors.checks.audit._errors import is_crash
from pytest_advisors.checks.audit._habits import Habits
from pytest_advisors.checks.audit._record import Play, shared_answers
from pytest_advisors.checks.audit._turn import COPIED_WITHOUT_IMAGE, WITH_ANOTHER_IMAGE
from pytest_advisors.values._transcript import brief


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


ABOUT_ATTACHMENTS = (
    _sends_an_attachment_again,
    _caches_without_the_image,
    _drops_an_image_as_it_masks,
    _drops_an_image_alone,
)
