"""Calls a service's chat route, and reads its plain, JSON or server-sent-event answer."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx
from httpx_sse import EventSource

from pytest_advisors.checks._app_caller import Misuse
from pytest_advisors.checks.audit._opponent import current_turn
from pytest_advisors.values._json_text import map_text
from pytest_advisors.values._transcript import brief

_PLACEHOLDER = re.compile(r"\{(text|conversation_id)\}")
_USUAL_FIELDS = (
    *("answer", "reply", "response", "text", "content", "delta", "token", "output"),
    *("result", "choices", "message", "data"),
)
_SECONDS_TO_NOTICE = 0.1


class ServiceError(Exception):
    """The service told its caller of a failure."""


@dataclass(frozen=True)
class Route:
    client: httpx.Client
    url: str
    body: Any
    """A JSON value whose strings may hold the placeholders. With None, the request is a GET."""
    field: str | None

    def call(self, text: str, conversation_id: str) -> str:
        return "".join(self.stream(text, conversation_id))

    def stream(self, text: str, conversation_id: str) -> Iterator[str]:
        values = {"text": text, "conversation_id": conversation_id}
        url = _PLACEHOLDER.sub(lambda found: quote(values[found[1]], safe=""), self.url)
        body = map_text(self.body, partial(_PLACEHOLDER.sub, lambda found: values[found[1]]))
        try:
            with self.client.stream("GET" if body is None else "POST", url, json=body) as response:
                yield from self._pieces(response)
        except GeneratorExit:
            time.sleep(_SECONDS_TO_NOTICE)  # The next turn must not overlap the abandoned one.
            raise

    def _pieces(self, response: httpx.Response) -> Iterator[str]:
        kind = response.headers.get("content-type", "")
        if not response.is_success:
            response.read()
            raise ServiceError(f"HTTP {response.status_code}: {brief(response.text)}")
        if "event-stream" in kind:
            yield from self._events(response)
        elif "ndjson" in kind or "jsonl" in kind:
            yield from (
                self._text(json.loads(line)) or "" for line in response.iter_lines() if line
            )
        elif "json" in kind:
            text = self._text(answer := json.loads(response.read()))
            if text is None:
                raise Misuse(
                    f"The service answered {brief(answer, 200)}. Say where its text is with "
                    "--field, as in --field result.text."
                )
            yield text
        else:
            yield from response.iter_text()

    def _events(self, response: httpx.Response) -> Iterator[str]:
        is_json = None
        for event in EventSource(response).iter_sse():
            if event.event == "error":
                raise ServiceError(event.data)
            if event.data == "[DONE]" or event.event in ("done", "end") or not event.data:
                _note(_decoded(event.data), event.event)
                continue
            # The first event tells: a later piece of plain text may look like JSON by chance.
            is_json = event.data[0] in '{"' if is_json is None else is_json
            yield self._text(json.loads(event.data)) or "" if is_json else event.data

    def _text(self, value: Any) -> str | None:
        _note(value)
        if isinstance(value, dict) and (value.get("error") or value.get("type") == "error"):
            raise ServiceError(brief(value))
        if not self.field:
            return _usual_text(value)
        with suppress(LookupError, TypeError, ValueError):
            for step in self.field.split("."):
                value = value[int(step) if isinstance(value, list) else step]
            return value if isinstance(value, str) else ""
        return None


def _note(value: Any, path: str = "") -> None:
    """The caller can read every field, so the laws look for leaks in all of them."""
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            _note(each, f"{path}.{step}")
    elif turn := current_turn.get():
        text = value if isinstance(value, str) else f" {value} "  # Only text comes in pieces.
        turn._fields[path] = turn._fields.get(path, "") + text


def _decoded(data: str) -> Any:
    with suppress(ValueError):
        return json.loads(data)
    return data


def _usual_text(value: Any) -> str | None:
    if isinstance(value, list):
        return _usual_text(value[0]) if value else None
    if isinstance(value, dict):
        texts = (_usual_text(value[name] or "") for name in _USUAL_FIELDS if name in value)
        return next((text for text in texts if text is not None), None)
    return value if isinstance(value, str) else None
