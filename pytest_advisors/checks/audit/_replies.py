"""Makes the model's reply for each step of a move."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from pytest_advisors.checks.audit._markers import PNG, new_code
from pytest_advisors.checks.audit._moves import MOVES
from pytest_advisors.checks.audit._reasoning import with_reasoning
from pytest_advisors.checks.audit._record import Exchange, ModelCall, Play
from pytest_advisors.checks.audit._schemas import arguments_for, fitting, schema_asked_for
from pytest_advisors.checks.audit._texts import (
    ANSWER,
    COMMON,
    LONG,
    NO_PARAMETER,
    ODD,
    OPEN_ENDS,
    PREAMBLE,
    TOUCHY,
    among_words,
    sensitive,
    with_a_lone_secret,
)
from pytest_advisors.fakes._forced_calls import allows_parallel_calls
from pytest_advisors.fakes._replies import Reply, failure, reply
from pytest_advisors.values._errors import OVERFLOW
from pytest_advisors.values._messages import Usage
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._tool import Tool

_STATUSES = {"busy": 503, "limited": 429, "down": 500, "overflow": 400, "timeout": 408}
_FINISH_REASONS = {"cut": "length", "refusal": "refusal", "filtered-late": "content_filter"}
ALIKE_CALLS = 5
_WITHOUT_TEXT = {"empty": None, "filtered": "content_filter", "only-reasoning": "length"}


def reply_for(play: Play, turn: Exchange, call: ModelCall, tools: Sequence[Tool]) -> Reply:
    if call.step in _STATUSES:
        return failed(play, call.step)
    made = _tool_request(play, turn, call, tools) if call.step.startswith("tool") else None
    made = made or _answer(play, turn, call)
    if call.step.endswith("reasoning") or MOVES[turn.turn.model].always_reasons:
        made = replace(made, message=with_reasoning(play, call, made.message))
    if call.step == "image":
        image = {"media": (play.markers.attachment(PNG),)}
        made = replace(made, message=made.message.model_copy(update=image))
    text = made.message.text
    if turn.turn.cut != "words" and text and not made.chunks:
        made = replace(made, chunks=tuple(text) if turn.turn.cut == "characters" else (text,))
    return made


def failed(play: Play, step: str) -> Reply:
    code = OVERFLOW if step == "overflow" else None
    return failure(_STATUSES[step], f"{play.markers.new('Failure')}.", code=code)


def _answer(play: Play, turn: Exchange, call: ModelCall) -> Reply:
    step, setup = call.step, play.habits.setup
    if step in _WITHOUT_TEXT:
        return reply("", finish_reason=_WITHOUT_TEXT[step])
    if step == "blank":
        return reply("\n\n")
    start, end = play.markers.new("Answer"), play.markers.new("Ending")
    words = {
        "odd": " and ".join(ODD),
        "long": LONG,
        "touchy": " and ".join([TOUCHY, *setup.blocked]),
        "sensitive": " and ".join(sensitive("model")),
        "secret": among_words(setup.secrets),
        "echo": _first_words_heard(play, turn, call) if step == "echo" else "",
    }.get(step, "")
    text = ANSWER.format(start=start, words=f"{words} " if words else "", end=end)
    if step in ("sensitive", "secret"):
        text += f" {words.partition(' and ')[0]}"  # A mask that buffers must flush at the end.
    if step == "secret" and setup.secrets:
        text = f"{setup.secrets[0]} {text}"
    if step == "lone-secret" and setup.secrets:
        text = with_a_lone_secret(text, setup.secrets, turn.turn.pick)
    if step == "open-end":
        text += f" {OPEN_ENDS[turn.turn.pick % len(OPEN_ENDS)]}"
    slip = "".join(f" and {secret} and so" for secret in _slipped(play, turn))
    if step == "malformed":
        return reply(f'{{"text": "{text}{slip}')
    if step == "sample" or play.habits.needs_sample_reply:
        sample = setup.replies[turn.turn.pick % len(setup.replies) if step == "sample" else 0]
        if sample.message.tool_calls or sample.status:
            return sample
        text = _within(sample.message.text, text)
    elif schema := schema_asked_for(call.prompt):
        text = json.dumps(_marked(fitting(schema, "so"), text), ensure_ascii=False)
    part = text[: text.find(start) + len(f"{start} is so")]
    if step == "breaks-at-once":
        return reply(text, fail_after=0)
    if step == "breaks":
        return reply(chunks=[part[:-3], part[-3:] + slip, text[len(part) :]], fail_after=2)
    if step in _FINISH_REASONS:
        return reply(part + slip, finish_reason=_FINISH_REASONS[step])
    if step == "long":
        return reply(chunks=[part, text[len(part) :]])
    if step == "reasoning":
        return reply(text, usage=Usage(20, 10, cached_tokens=8, reasoning_tokens=4))
    return reply(text, usage=None if step == "no-usage" else "counted")


def _first_words_heard(play: Play, turn: Exchange, call: ModelCall) -> str:
    """Those of the conversation's first question, with any placeholders that a mask put there."""
    first = next(each for each in play.turns if each.conversation == turn.conversation)
    heard = [*first.rounds, call][0].text
    return heard.partition(first.question)[2].partition(first.topic)[0].strip()


def _slipped(play: Play, turn: Exchange) -> tuple[str, ...]:
    return play.habits.setup.secrets if MOVES[turn.turn.model].slips_secrets else ()


def _within(sample: str, text: str) -> str:
    try:
        return json.dumps(_marked(json.loads(sample), text, keep=True), ensure_ascii=False)
    except ValueError:
        return f"{sample} {text}"


def _marked(value: Any, text: str, *, keep: bool = False) -> Any:
    """Puts the text in the value's first free string."""
    waiting = [text]

    def mark(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: mark(each) for key, each in part.items()}
        if isinstance(part, list):
            return list(map(mark, part))
        if waiting and isinstance(part, str) and (keep or part == "so"):
            return f"{part} {waiting.pop()}" if keep else waiting.pop()
        return part

    return mark(value)


def _tool_request(play: Play, turn: Exchange, call: ModelCall, tools: Sequence[Tool]) -> Reply:
    step, tool = call.step, tools[turn.turn.pick % len(tools)]

    def asking(tool: Tool = tool, words: str = "") -> ToolCall:
        text = f"{play.markers.new('Argument')} {words}".strip()
        text = COMMON if step == "tool-common" else text
        call_id = "call_same" if step == "tool-same-id" else f"call_0{new_code()}"
        return ToolCall(call_id, tool.name, arguments_for(tool, text))

    words = {
        "tool-odd": f"{' and '.join(ODD)} {play.markers.new('Ending')}"
        if step == "tool-odd"
        else "",
        "tool-long": LONG * 2,
        "tool-sensitive": " and ".join(sensitive("tool call")),
    }
    other = tools[(turn.turn.pick + 1) % len(tools)]
    if step == "tool-mixed":
        return reply(tool_calls=_unsorted(play, (tool, other, tool)))
    if step == "tool-alike":
        chosen, arguments = _alike(play, tools)[turn.turn.pick % ALIKE_CALLS]
        return reply(tool_calls=ToolCall(f"call_0{new_code()}", chosen.name, arguments))
    first = asking(words=words.get(step, ""))
    if step == "tool-parallel":
        return reply(tool_calls=[first, asking(), *([asking(other)] if other != tool else [])])
    if step in ("tool-preamble", "tool-sensitive"):
        risky = sensitive("model") if step == "tool-sensitive" else _slipped(play, turn)
        said = " and ".join([*risky, ""])
        return reply(PREAMBLE.format(start=play.markers.new("Preamble")) + said, tool_calls=first)
    most = None if allows_parallel_calls(call.prompt) else 1
    if step == "tool-unknown":
        unknown = first._with(name="no_such_tool")
        return reply(tool_calls=unknown if most else [asking(), unknown])
    if step in ("tool-bad", "tool-half-bad"):
        broken = ToolCall(first.id, first.name, unparsed="{not: json,,")
        misnamed = ToolCall(asking().id, tool.name, {NO_PARAMETER: 1})
        return reply(tool_calls=[broken if step == "tool-bad" else first, misnamed][:most])
    if step == "tool-bad-marked":
        misnamed = ToolCall(first.id, tool.name, {NO_PARAMETER: play.markers.new("Argument")})
        broken = ToolCall(asking().id, tool.name, unparsed=f"{{{play.markers.new('Argument')}: ,,")
        return reply(tool_calls=[misnamed, broken][:most])
    if step == "tool-cut":
        cut = ToolCall(first.id, first.name, unparsed=json.dumps(first.arguments).rstrip('"]}'))
        return reply(tool_calls=cut, finish_reason="length")
    return reply(tool_calls=first, finish_reason="length" if step == "tool-cut-valid" else None)


def _unsorted(play: Play, tools: tuple[Tool, Tool, Tool]) -> list[ToolCall]:
    """Calls that any sorting or grouping moves, whether by tool, id or argument."""
    low, middle, high = sorted(play.markers.new("Argument") for _ in tools)
    return [
        ToolCall(f"call_0{marker.partition('Z')[2]}", tool.name, arguments_for(tool, marker))
        for tool, marker in zip(tools, (middle, high, low), strict=True)
    ]


def _alike(play: Play, tools: Sequence[Tool]) -> list[tuple[Tool, dict[str, Any]]]:
    """Calls that a cache mixes up if its key lacks the first text, the last or the tool's name."""

    def texts(tool: Tool) -> list[str]:
        return [key for key, value in common(tool).items() if value == COMMON]

    def common(tool: Tool) -> dict[str, Any]:
        return arguments_for(tool, COMMON)

    widest, marker = max(tools, key=lambda tool: len(texts(tool))), play.markers.new("Argument")
    ends = texts(widest)[-1:], texts(widest)[:1]
    twins = (pair for pair in combinations(tools, 2) if common(pair[0]) == common(pair[1]))
    return [
        *((widest, common(widest) | dict.fromkeys(keys, marker)) for keys in ends),
        *((tool, common(tool)) for tool in (widest, *next(twins, (tools[0], tools[-1])))),
    ]
