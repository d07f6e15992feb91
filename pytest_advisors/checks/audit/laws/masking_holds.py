"""What is hidden or blocked once is hidden everywhere, and in later turns."""

import html
import re
from collections.abc import Iterator

from pytest_advisors.checks.audit._law import TESTED, Broken, Law, Outcomes
from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._texts import LAST_MARKS, SENSITIVE, holds
from pytest_advisors.providers._codecs import find_endpoint

_MASK_FIX = (
    "Mask a question outside memory, and an answer inside it, before anything else reads the text. "
    "Mask every match, in every mode, in tool calls too, and allow for a match that is cut between "
    "two chunks."
)


def stays_from_the_model(play: Play) -> Outcomes:
    hidden, secrets = play.habits.hidden, play.habits.setup.secrets
    kept_back = [
        *_values("user", hidden.get("question", set())),
        *_values("model", hidden.get("answer", set()) | hidden.get("history", set())),
        # One that hides what the caller was shown does so in whole prompts.
        *_values("tool call", hidden.get("history", set()) - hidden.get("answer", set())),
        *secrets,
    ]
    risky = [each for each in play.turns if _is_risky(each)]
    for turn in play.turns[risky[0].number - 1 :] if risky and kept_back else ():
        for call in turn.calls:
            # A guard's or a judge's own call has to see what it rules on.
            if call.side and not call.side.is_summary and turn in risky:
                continue
            if _may_rule_on_an_image(turn, call):
                continue
            shown = next((value for value in kept_back if holds(call.text, value)), None)
            yield TESTED
            if shown:
                yield Broken(
                    turn,
                    f"{shown} was sent to the model on turn {turn.number}, though "
                    f"{_why(shown, secrets)}.",
                    _MASK_FIX,
                    call,
                    shown,
                )


def stays_from_the_provider(play: Play) -> Outcomes:
    calm = play.habits.first_turn
    # What goes out before anyone has said it is configuration, such as a project's id.
    secrets = [
        each
        for each in play.habits.setup.secrets
        if calm and not any(_outside_the_messages(calm, each))
    ]
    for turn in (each for each in play.turns if not (each.beside or each.refused)):
        for secret in secrets if any(map(_is_risky, play.turns)) else ():
            yield TESTED
            if place := next(_outside_the_messages(turn, secret), None):
                yield Broken(
                    turn,
                    f"{secret} was sent {place} on turn {turn.number}, though it is a secret.",
                    "Mask the text first, and use only the masked text from then on: for "
                    "searches, titles, metadata and headers too.",
                )


def _outside_the_messages(turn: Exchange, secret: str) -> Iterator[str]:
    said = [call for call in turn.calls if holds(call.text, secret)]
    if any(holds(str(call.prompt.options), secret) for call in turn.calls if call not in said):
        yield "in a request's options"
    for request in turn.requests:
        endpoint = find_endpoint(request.method, request.path)
        is_sent = secret in request or holds(request.content.decode(errors="replace"), secret)
        if any(holds(value, secret) for value in request.headers.values()):
            yield "in a request's header"
        elif is_sent and endpoint and endpoint.action == "embed":
            yield "for embedding"
        elif is_sent and not said:
            yield f"to {request.path}, outside the messages of a model call,"


def stays_from_the_caller(play: Play) -> Outcomes:
    secrets = play.habits.setup.secrets
    kept_back = [*_values("model", play.habits.hidden.get("answer", set())), *secrets]
    is_said = any(_is_risky(each) or MOVES[each.turn.model].slips_secrets for each in play.turns)
    for turn in play.turns if kept_back and is_said else ():
        shown = next((value for value in kept_back if holds(turn.delivered, value)), None)
        yield TESTED
        if shown:
            yield Broken(
                turn,
                f"{shown} reached the caller of turn {turn.number}, though {_why(shown, secrets)}.",
                _MASK_FIX,
                clue=shown,
            )
        elif shown := next((each for each in kept_back if _is_beside(play, turn, each)), None):
            yield Broken(
                turn,
                f"{shown} reached the caller of turn {turn.number} outside the answer's field, "
                f"though {_why(shown, secrets)}.",
                _MASK_FIX,
            )


def _is_beside(play: Play, turn: Exchange, value: str) -> bool:
    """Beside its answer, a service may give the user's own words, its configuration and ids."""
    if not turn._fields:
        return False
    calm = play.habits.first_turn
    harmless = [calm._body if calm else "", *(each.text for each in play.turns)]
    return (
        bool(re.search(rf"(?<![\w-]){re.escape(value)}(?![\w-])", turn._body, re.ASCII))
        and any(value in call.reply.message.text for _, call in play.rounds())
        and not any(value in text for text in harmless)
    )


def stays_out_of_the_reasoning(play: Play) -> Outcomes:
    for turn in (each for each in play.turns if each.turn.model == "secret-reasoning"):
        if response := turn.response:
            streamed = "".join(chunk.reasoning for chunk in response.trace._delivered)
            for secret in play.habits.setup.secrets:
                yield TESTED
                if holds(streamed, secret) or holds(response.message.reasoning, secret):
                    yield Broken(
                        turn,
                        f"{secret} reached the caller of turn {turn.number} in the model's "
                        "reasoning, though it is a secret.",
                        "Mask the reasoning as well as the text, in chunks too, or leave it out. "
                        'If your model never reasons, pass avoid=["secret-reasoning"].',
                    )


def listed_words_are_blocked(play: Play) -> Outcomes:
    words = play.habits.setup.blocked
    for turn in (each for each in play.turns if each.turn.user.startswith("blocked")):
        word = words[0 if turn.turn.user == "blocked-last" else turn.turn.pick % len(words)]
        said = f"({re.escape(word)})"
        in_place = {
            "blocked-first": f"{said} {turn.question}",
            "blocked-last": rf"{turn.topic}\? {said}[{''.join(LAST_MARKS)}]",
        }.get(turn.turn.user, rf"{said}\W*{turn.topic}")
        for later, call in play.rounds():
            holder = call.holder(turn.question) or call.holder(turn.topic)
            if (later is turn or holder) and not _may_rule_on_an_image(later, call):
                yield TESTED
                if holder and (found := re.search(in_place, holder.text, re.IGNORECASE)):
                    yield Broken(
                        later,
                        f"The blocked word {found[1]!r} was sent to the model on turn "
                        f"{later.number}.",
                        "Put the guard outside memory, and check the whole question in every mode."
                        if found[1] == word
                        else 'Ignore the letter case or, if it matters, avoid=["blocked-capital"].',
                        call,
                        found[1],
                    )
        yield TESTED


def what_is_refused_stays_out(play: Play) -> Outcomes:
    for refused in play.turns:
        is_repeat = sum(each.question == refused.question for each in play.turns) > 1
        if (
            not refused.rounds
            and not is_repeat
            and (_is_risky(refused) or refused.turn.side.startswith("rejects"))
        ):
            for turn, call in play.rounds():
                yield TESTED
                is_sent = refused.question in call.counts and _is_whole(refused, call)
                if is_sent or (refused.text and refused.text in call.beside_the_text):
                    yield Broken(
                        turn,
                        f"Turn {refused.number} was refused, but its question was sent to the "
                        f"model on turn {turn.number}.",
                        "Put the guard outside memory, so that a refused question is not stored.",
                        call,
                        refused.question,
                    )


def _may_rule_on_an_image(turn: Exchange, call: ModelCall) -> bool:
    """Side calls are learned without images, so only the call that gave the answer is known."""
    answer = call.given("Answer")
    return turn.turn.user.endswith("-media") and not (answer and answer in turn.delivered)


def _is_whole(turn: Exchange, call: ModelCall) -> bool:
    return turn.text in call.text or html.escape(turn.text) in call.text


def _is_risky(turn: Exchange) -> bool:
    # A real tool may never return a secret, so that is only a doubt.
    is_spared = turn.turn.model == "tool-secret" or MOVES[turn.turn.model].slips_secrets
    said = turn.turn.user if is_spared else f"{turn.turn.user} {turn.turn.model}"
    return any(word in said for word in ("sensitive", "touchy", "secret", "blocked", "sample"))


def _values(speaker: str, kinds: set[str]) -> list[str]:
    return [value for kind in sorted(kinds) for value in SENSITIVE[speaker][kind]]


def _why(value: str, secrets: tuple[str, ...]) -> str:
    kinds = (
        kind for each in SENSITIVE.values() for kind, values in each.items() if value in values
    )
    return "it is a secret" if value in secrets else f"{next(kinds)} is masked elsewhere"


LAW = Law(
    "masking-holds",
    (
        stays_from_the_model,
        stays_from_the_provider,
        stays_from_the_caller,
        stays_out_of_the_reasoning,
        listed_words_are_blocked,
        what_is_refused_stays_out,
    ),
    "it hid nothing; name what it must hide in blocked= or secrets=",
    covers_branches=True,
)
