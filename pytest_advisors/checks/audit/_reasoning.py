"""Makes the model reason where a real one would."""

import re

from pytest_advisors.checks.audit._record import ModelCall, Play
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import mapping
from pytest_advisors.providers.responses._items import PROVIDER
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Opaque, Reasoning

SIGNATURE = Opaque("audit", {"signature": "signed"})
_SETTINGS = (
    *("thinking", "think", "thinkingConfig", "enable_thinking"),
    *("reasoning", "reasoning_effort", "reasoning_config", "reasoningConfig"),
)
_FOR_THE_MODEL = ("additionalModelRequestFields", "chat_template_kwargs")
_OFF = (None, False, "none", "disabled")
_SWITCHES = ("type", "effort", "enabled", "thinkingBudget", "thinking_budget")
_SHOWS_IT_UNASKED = re.compile("deepseek-(reasoner|r1)", re.IGNORECASE)
_HIDES_IT_UNASKED = re.compile(r"(^|/)(o[134]\b|gpt-5(?!\.[1-4]|-chat)|gpt-6)")
"""In Responses, these start their output with a reasoning item that has no summary."""


def _asks_for_it(options: Json) -> bool:
    places = [options, *(mapping(options.get(key)) for key in _FOR_THE_MODEL)]
    settings = (place.get(name) for place in places for name in _SETTINGS)
    return not all(map(_is_off, settings))


def _is_off(setting: object) -> bool:
    inner = (value for key, value in mapping(setting).items() if key in _SWITCHES)
    return setting in _OFF or any(each in _OFF and each is not None for each in inner)


def with_reasoning(play: Play, call: ModelCall, message: Message) -> Message:
    is_asked = not call.on_wire or _asks_for_it(call.prompt.options)
    if is_asked or _SHOWS_IT_UNASKED.search(call.model):
        secrets = play.habits.setup.secrets if call.step == "secret-reasoning" else ()
        thought = f"{' and '.join([play.markers.new('Thought'), *secrets])}."
        target = play.habits.target
        is_signed = message.tool_calls and target and target.is_client and not call.on_wire
        parts = (Reasoning(thought), *([SIGNATURE] if is_signed else []), *message.parts)
        return message.model_copy(update={"parts": parts})
    if _HIDES_IT_UNASKED.search(call.model):
        item = Opaque(PROVIDER, {"type": "reasoning"})  # The other protocols leave it out.
        return message.model_copy(update={"parts": (item, *message.parts)})
    return message
