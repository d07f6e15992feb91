"""Answers from a recording, and asks the real provider for what that lacks."""

import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from textwrap import indent
from typing import Any

import httpx

from pytest_advisors.fakes._model import FakeChatModel
from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.fakes.files._script_writer import script_entry
from pytest_advisors.providers._codecs import codec_for
from pytest_advisors.providers._http import Answer, Json
from pytest_advisors.providers._protocol import Conversation
from pytest_advisors.tracing._drawing import count
from pytest_advisors.tracing._logs import log
from pytest_advisors.values._chunks import Chunk, Joiner
from pytest_advisors.values._conversation import prompt_tokens
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._requests import Prompt, Response
from pytest_advisors.values._transcript import brief, clip, excerpt
from pytest_advisors.wire._dispatch import Dispatcher, redacted
from pytest_advisors.wire.recording._prompt_text import prompt_text
from pytest_advisors.wire.recording._real_call import RealCall
from pytest_advisors.wire.recording._recording import Recording
from pytest_advisors.wire.recording._secrets import (
    keys_in,
    without_keys,
)

__tracebackhide__ = True

# Replayed for ever, these would hide a mistake in the set-up.
_NOT_RECORDED = {
    401: "Check the API key.",
    403: "Check the API key.",
    404: "Check the base URL and the model's name.",
    407: "Check the proxy.",
}


class _NotRecorded(BaseException):
    """Goes from where the prompt is known, past the handling of scripts' errors, to the request."""


class Replay(Dispatcher):
    """What the fixture and the server share. `_start` completes it."""

    _repeats = False
    """Whether a prompt's last reply serves further calls."""

    def _start(self, path: Path, records: bool, command: str) -> None:
        self._recording = Recording(path)
        self._records, self._command = records, command
        self._keys: set[str] = set()
        self._replayed = False
        self._noting = threading.RLock()
        self._unfinished: dict[RealCall, Callable[[], None]] = {}

    def _real_url(self, request: Any) -> str:
        return str(request.url)

    def _ended_a_call(self) -> None:
        """The recording has a new reply."""

    async def _faked(self, request: Any, timeout: float | None) -> Answer:
        self._keys = self._keys.union(keys_in(request))
        self._note_unfinished()
        try:
            return await super()._faked(request, timeout)
        except _NotRecorded as missed:
            asked, prompt, shown = missed.args
        try:
            return self._real_answer(request, timeout, asked, prompt, shown)
        except httpx.HTTPError as error:
            return self._unrecordable(request, f"it did not answer ({brief(error)}).")

    async def _reply(
        self, model: FakeChatModel, asked: Conversation, prompt: Prompt
    ) -> PreparedReply:
        if model is not self._model:
            return await super()._reply(model, asked, prompt)
        # The real provider has judged the request, so the fake's own rules do not apply.
        log(model.prompts, prompt)
        shown = prompt_text(asked, prompt, self._keys)
        if reply := self._recording.take(shown, again=self._repeats):
            self._replayed = asked.is_replayed = True
            return model._prepare(reply, prompt_tokens(prompt))
        if self._records:
            raise _NotRecorded(asked, prompt, shown)
        self._violations.append(message := self._missing(prompt, shown))
        raise ModelError(self._for_the_client(message), 400)

    def _for_the_client(self, message: str) -> str:
        return message

    def _missing(self, prompt: Prompt, shown: str) -> str:
        recording, number = self._recording, len(self._model.prompts)
        if not recording.entries:
            cause = f"There is no recording at {recording.path}."
            return f"{cause}\nTo make it from the real provider, run:\n  {self._command}"
        if same := recording.matching(shown, recording.entries):
            cause = f"Call {number} repeats a prompt that was recorded {count(len(same), 'time')}."
            details = excerpt(prompt)
        else:
            cause = f"The prompt of call {number} is not in the recording."
            details = recording.difference(shown)
        return f"{cause}\n{indent(details, '  ')}\n{self._how_to_update()}"

    def _how_to_update(self) -> str:
        return f"If that is meant, bring {self._recording.path} up to date with:\n  {self._command}"

    @cached_property
    def _client(self) -> httpx.Client:
        return httpx.Client()

    def _real_answer(
        self, request: Any, timeout: float | None, asked: Conversation, prompt: Prompt, shown: str
    ) -> Answer:
        entry, number = self._recording.add(shown), next(self._numbers)
        codec = codec_for(redacted(request))
        call = RealCall(self._client, request, self._real_url(request), timeout, codec)

        def note() -> None:
            with self._noting:  # Else a stream's start could be noted after its end.
                chunks, failure = call.so_far()
                if failure and (why := self._why_not_recorded(call.status, failure)):
                    self._unrecordable(request, why)
                    return
                entry.fill(_written(chunks, failure, self._keys))
                if not failure:
                    self._remember(call, asked, number, prompt, Joiner(chunks).response())

        def ended() -> None:
            if self._unfinished.pop(call, None):
                note()
                self._ended_a_call()

        if asked.stream and call.status == 200:
            self._unfinished[call] = note
            return call.streamed(ended)
        answer = call.whole()
        note()
        self._ended_a_call()
        return answer

    def _why_not_recorded(self, status: int, failure: ModelError) -> str:
        said = f"it answered {status}: {clip(str(failure), 300)}"
        if self._replayed and status in (400, 404):
            return (
                f"{said}\nEarlier calls were replayed, so it may not know their ids. "
                f"Delete {self._recording.path}, and record it afresh."
            )
        if status in _NOT_RECORDED:
            return f"{said}\n{_NOT_RECORDED[status]}"
        return said if failure.__cause__ else ""  # What came is no reply in this protocol.

    def _unrecordable(self, request: Any, why: str) -> Answer:
        host = httpx.URL(self._real_url(request)).netloc.decode()
        message = without_keys(f"Cannot record from {host}: {why}", self._keys)
        return self._violated(redacted(request), 400, message)

    def _remember(
        self, call: RealCall, asked: Conversation, number: int, prompt: Prompt, response: Response
    ) -> None:
        """A later request may name a stored response, or an item of it, by the provider's id."""
        if known := asked.to_remember(number, prompt, response):
            ours, theirs = _ids(asked.whole(number, response)), _ids(call.last_json())
            renamed = zip(ours, theirs, strict=False)
            self._remembered |= known | {real: known[own] for own, real in renamed if own in known}

    def _note_unfinished(self) -> None:
        """A reader may leave a stream open, having had all that it wants."""
        for note in list(self._unfinished.values()):
            note()

    def _finish(self) -> None:
        if self._unfinished:
            self._note_unfinished()
            self._unfinished.clear()
            self._ended_a_call()
        if "_client" in vars(self):
            self._client.close()


def _ids(body: Json) -> list[str]:
    """Of a Responses reply and its items. No other protocol refers back by id."""
    body = body.get("response", body)
    items = body.get("output")
    return [str(each.get("id")) for each in (body, *items)] if isinstance(items, list) else []


def _written(chunks: list[Chunk], failure: ModelError | None, keys: set[str]) -> Json:
    written = script_entry(chunks, failure)
    if "failure" in written:
        written["text"] = str(failure)
    text = "".join(written.get("chunks", ()))
    if without_keys(text, keys) != text:  # A key comes in many chunks.
        written = {"text": text} | {k: v for k, v in written.items() if k != "chunks"}
    return dict(without_keys(written, keys))
