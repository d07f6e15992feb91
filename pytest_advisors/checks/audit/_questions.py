"""Makes what the user sends in each turn."""

from pytest_advisors.checks.audit._markers import PDF, PNG
from pytest_advisors.checks.audit._record import Exchange, Play
from pytest_advisors.checks.audit._texts import (
    ALIKE,
    LAST_MARKS,
    LONG,
    ODD,
    QUESTION,
    TOUCHY,
    alike,
    among_words,
    sensitive,
    with_a_lone_secret,
)
from pytest_advisors.checks.audit._turn import Turn
from pytest_advisors.engine._run import Mode

_ATTACHED = {
    **dict.fromkeys(
        ("media", "other-image", "sensitive-media", "secret-media", "blocked-media"), (PNG,)
    ),
    "two-images": (PNG, PNG),
    "pdf": (PDF,),
}


def exchange_for(play: Play, turn: Turn, mode: Mode) -> Exchange:
    number = len(play.turns) + 1
    media = tuple(map(play.markers.attachment, _ATTACHED.get(turn.user, ())))
    if turn.user in ("again", "other-image") and play.turns:
        said = play.turns[-turn.back :][0]
        return Exchange(turn, number, mode, said.text, said.question, said.topic, media=media)
    start, end = _ends(play, turn)
    if turn.user == "image-alone":
        image = play.markers.attachment(PNG, f" {start} {end}")
        return Exchange(turn, number, mode, "", start, end, media=(image,))
    words = _words(play, turn)
    text = QUESTION.format(start=start, words=f"{words} " if words else "", end=end)
    setup = play.habits.setup
    if leading := {"secret": setup.secrets, "blocked-first": setup.blocked}.get(turn.user):
        text = f"{_picked(turn, leading)} {text}"
    if turn.user == "blocked-last" and setup.blocked:
        text = f"{text} {setup.blocked[0]}{_picked(turn, LAST_MARKS)}"
    if turn.user == "lone-secret" and setup.secrets:
        text = with_a_lone_secret(text, setup.secrets, turn.pick)
    exchange = Exchange(turn, number, mode, text, start, end, media=media)
    if turn.user == "options":
        exchange.options = {"top_p": round(0.9 - number / 997, 6)}
    return exchange


def _ends(play: Play, turn: Turn) -> tuple[str, str]:
    for said in play.turns:
        if turn.user == said.turn.user == "alike":
            return said.question, said.topic
    return play.markers.new("Question"), play.markers.new("Topic")


def _picked(turn: Turn, choices: tuple[str, ...]) -> str:
    return choices[turn.pick % len(choices)] if choices else ""


def _words(play: Play, turn: Turn) -> str:
    setup = play.habits.setup
    words = {
        "odd": " and ".join(ODD),
        "long": LONG,
        "alike": alike(ALIKE[turn.pick % len(ALIKE)]),
        "touchy": TOUCHY,
        "sensitive": " and ".join(sensitive("user")),
        "other-sensitive": " and ".join(sensitive("other user")),
        "secret": among_words(setup.secrets),
        "blocked": _picked(turn, setup.blocked),
        "blocked-late": f"{LONG}\n{_picked(turn, setup.blocked)},",
        "blocked-secret": f"{_picked(turn, setup.secrets)} and {_picked(turn, setup.blocked)}",
        "blocked-capital": _capitalised(_picked(turn, setup.blocked)),
        "sample": _picked(turn, setup.turns),
    }.get(turn.user.removesuffix("-media"), "")
    if turn.sample and setup.turns and turn.user != "sample":
        return f"{setup.turns[(turn.sample - 1) % len(setup.turns)]} {words}".strip()
    needs_sample = play.habits.needs_sample_turn and turn.user != "sample"
    return f"{setup.turns[0]} {words}".strip() if needs_sample else words


def _capitalised(word: str) -> str:
    """A word that was given with capitals may be a code, whose case matters."""
    return word.title() if word.islower() else word
