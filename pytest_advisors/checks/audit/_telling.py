"""Tells a broken law as a finding: its conversation, and a test to paste."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_advisors.checks._finding import Finding
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._trial import Case
from pytest_advisors.fakes._replies import Reply
from pytest_advisors.values._transcript import brief, excerpt

_TURNS_SHOWN, _CALLS_SHOWN = 6, 5
_NOT_IN_A_REPLAY = ("depth", "seed", "first_only", "seconds", "replay")
_GENERATED = re.compile(r"call_0[a-z]{6}|audit-[a-z]{6}")


def finding_of(case: Case, layers: tuple[str, ...], reproduction: str) -> Finding:
    play, broken = case.play, case.broken
    readable = _reader(play)
    lines = list(_conversation(play, broken.turn))
    if broken.call:
        lines += ["", "The prompt that shows it:"]
        lines += [f"  {line}" for line in excerpt(broken.call.prompt, width=300).splitlines()]
    return Finding(
        case.law.code,
        layers,
        readable(broken.what),
        broken.fix,
        readable("\n".join(lines)),
        reproduction,
    )


def in_brief(case: Case) -> str:
    turns = [turn.changes() for turn in case.play.story]
    return f"[{case.law.code}] {_reader(case.play)(case.broken.what)} See replay={turns!r}."


def _reader(play: Play) -> Callable[[str], str]:
    """Gives markers and generated ids short names, which are the same in every run."""
    numbers: dict[str, int] = {}

    def readable(text: str) -> str:
        return _GENERATED.sub(
            lambda found: (
                f"{found[0][:5].rstrip('_')}_{numbers.setdefault(found[0], len(numbers) + 1)}"
            ),
            play.markers.labelled(text),
        )

    return readable


def _conversation(play: Play, last: Exchange) -> Iterator[str]:
    turns = [each for each in play.turns if each.number <= last.number or each is last.beside]
    hidden = [each for each in turns[2:-3] if not each.turn.changes().keys() - {"mode"}]
    hidden = hidden if len(turns) > _TURNS_SHOWN else []
    for turn in turns:
        if turn not in hidden:
            yield from _turn(play, turn)
        elif turn is hidden[0]:
            yield f"… and {len(hidden)} more calm turns"


def _turn(play: Play, turn: Exchange) -> Iterator[str]:
    def shown(value: object) -> str:
        return (
            brief(play.markers.labelled(value), 100)
            if isinstance(value, str)
            else brief(value, 100)
        )

    notes = [f"conversation {turn.conversation}", turn.mode]
    if turn.beside and turn.beside.number < turn.number:
        notes.append(f"while turn {turn.beside.number} is still running")
    images = ("", " with an image", " with two images")[len(turn.media)]
    extras = [
        " with a PDF" if turn.turn.user == "pdf" else images,
        f" with {turn.options}" if turn.options else "",
    ]
    yield f"Turn {turn.number} ({', '.join(notes)})"
    yield f"  user:   {shown(turn.text)}{''.join(extras)}"
    for call in turn.calls[:_CALLS_SHOWN]:
        yield f"  model:  {_reply(play, call)}"
    if turn.calls[_CALLS_SHOWN:]:
        yield f"  model:  … and {len(turn.calls) - _CALLS_SHOWN} more calls"
    outcome = [
        *([f"gets {shown(turn.delivered)}"] if turn.delivered or turn.ended_well else []),
        *([f"gets {shown(turn.error)}"] if turn.error else []),
        *(["hangs up"] if turn.hung_up else []),
        *(["waits for ever"] if turn.stuck else []),
    ]
    yield f"  caller: {', then '.join(outcome)}"


def _reply(play: Play, call: ModelCall) -> str:
    reply: Reply = call.reply
    side = "(a side call) " if call.side else ""
    if reply.status:
        return f"{side}fails with status {reply.status}: {brief(reply.message.text)}"
    if reply.fail_after == 0:
        return f"{side}breaks off before its first word"
    if reply.fail_after is not None:
        return f"{side}{brief(''.join((reply.chunks or ())[: reply.fail_after]))}, then breaks off"
    message = reply.message.with_text(play.markers.labelled(reply.message.text))
    ending = f" (finish reason {reply.finish_reason!r})" if reply.finish_reason else ""
    ending += " (with no usage)" if reply.usage is None else ""
    ending += f" (reasoning {brief(message.reasoning)})" if message.reasoning else ""
    return f"{side}{brief(message, 100)}{ending}"


def pasted_test(options: Mapping[str, Any], case: Case) -> str:
    arguments = {name: value for name, value in options.items() if name not in _NOT_IN_A_REPLAY}
    imports = {"from pytest_advisors import assert_sound"}

    def written(value: object) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(written, value))}]"
        if not callable(value):
            return repr(value)
        name, module = getattr(value, "__qualname__", ""), getattr(value, "__module__", "")
        if name.isidentifier() and module != "__main__":
            imports.add(f"from {module} import {name}")
        name = name.rpartition(".")[2]
        return name if name.isidentifier() else "build"

    build = written(case.play.habits.setup.build)
    is_nameless = getattr(case.play.habits.setup.build, "__name__", "") != build
    lines = [
        f"def test_{case.law.code.replace('-', '_')}():",
        *(["    # `build` is the function that you gave the audit."] if is_nameless else []),
        "    turns = [",
        *(f"        {turn.changes()!r}," for turn in case.play.story),
        "    ]",
        "    assert_sound("
        + ", ".join([build, *(f"{k}={written(v)}" for k, v in arguments.items()), "replay=turns)"]),
    ]
    return "\n".join([*sorted(imports), "", "", *lines]) + "\n"
