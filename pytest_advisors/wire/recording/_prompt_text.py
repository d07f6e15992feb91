"""What a recording holds of a request, and finds its reply by."""

import json
from collections.abc import Collection

from pytest_advisors.providers._http import Json
from pytest_advisors.providers._json import mapping, without
from pytest_advisors.providers._protocol import Conversation
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Opaque
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import transcript
from pytest_advisors.wire.recording._secrets import without_keys, without_named_credentials


def prompt_text(asked: Conversation, prompt: Prompt, keys: Collection[str]) -> str:
    """The transcript, with more of the request and without credentials."""
    tools = tuple(
        each.model_copy(update={"parameters": without_named_credentials(each.parameters)})
        for each in prompt.tools
    )
    options = without_named_credentials({**prompt.options, **_beside_the_prompt(asked)})
    messages = tuple(map(_with_keys_sorted, prompt.messages))
    text = transcript(prompt._with(messages=messages, tools=tools, options=options))
    return str(without_keys(text, keys))


def _beside_the_prompt(asked: Conversation) -> Json:
    """If one of these changes, only the provider can tell whether it still takes the request."""
    given = (mapping(each) for each in asked.body.get("tools") or ())
    tools = (mapping(each.get("function")) or each for each in given)
    fields = {
        "model": asked.model,
        "strict tools": [each.get("name") for each in tools if each.get("strict")] or None,
        # A stream's own are left out, so that its reply also serves a plain call.
        "stream_options": None if asked.stream else asked.body.get("stream_options"),
    }
    return without(fields)


def _with_keys_sorted(message: Message) -> Message:
    """A replay orders the keys of a provider's own block in another way than the provider."""
    if not any(isinstance(part, Opaque) for part in message.parts):
        return message
    parts = (
        Opaque(part.provider, json.loads(json.dumps(part.block, sort_keys=True)))
        if isinstance(part, Opaque)
        else part
        for part in message.parts
    )
    return message.model_copy(update={"parts": tuple(parts)})
