"""A finished conversation, as a user's own law gets it."""

from dataclasses import dataclass

from pytest_advisors.checks.audit._record import Play
from pytest_advisors.engine._run import Mode
from pytest_advisors.values._requests import Prompt, Response


@dataclass(frozen=True)
class PlayedTurn:
    """One turn as it went.

    Attributes:
        text: What the user said.
        conversation_id: The id that the application was given.
        mode: How the caller asked.
        prompts: All that the model was sent in this turn, in side calls too.
        delivered: The text that the caller received.
        response: The whole response, if the application gave one.
        error: What the caller got raised, if anything.
        hung_up: Whether the caller left early.
    """

    text: str
    conversation_id: str
    mode: Mode
    prompts: list[Prompt]
    delivered: str
    response: Response | None
    error: BaseException | None
    hung_up: bool


@dataclass(frozen=True)
class Played:
    """What happened to one new application. Its `turns` are listed as they began."""

    turns: list[PlayedTurn]


def played(play: Play) -> Played:
    names = PlayedTurn.__annotations__
    return Played([PlayedTurn(*(getattr(turn, name) for name in names)) for turn in play.turns])
