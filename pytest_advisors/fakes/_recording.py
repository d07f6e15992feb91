"""Records a real model's replies as a script file."""

import json
import re
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from pytest_advisors.engine._model import ChatModel, aclosing, checked_model, closing
from pytest_advisors.fakes._prepared_reply import by_word
from pytest_advisors.values._chunks import Chunk, Joiner, as_chunks
from pytest_advisors.values._errors import ModelError
from pytest_advisors.values._parts import Media, Part, Reasoning, ToolCall, is_usual, media_as_json
from pytest_advisors.values._requests import Prompt, Response

__tracebackhide__ = True


class RecordingChatModel(ChatModel):
    """Passes calls to `model`, and writes its replies to a script that `fake_model.load` replays.

    The first reply replaces the file. Prompts and error messages, which may hold a key, stay out.
    """

    def __init__(self, model: ChatModel, path: str | PathLike[str]) -> None:
        self._model = checked_model(model)
        self._path = Path(path)
        self._entries: list[dict[str, Any]] = []
        self._lock = threading.Lock()
        self.name = model.name
        if self._path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file, such as replies.yaml.")
        self._path.parent.mkdir(parents=True, exist_ok=True)

    def call(self, prompt: Prompt) -> Response:
        with self._recording() as chunks:
            response = self._model.call(prompt)
            chunks += as_chunks(response)
            return response

    async def acall(self, prompt: Prompt) -> Response:
        with self._recording() as chunks:
            response = await self._model.acall(prompt)
            chunks += as_chunks(response)
            return response

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        with self._recording() as chunks, closing(self._model.stream(prompt)) as stream:
            for chunk in stream:
                chunks.append(chunk)
                yield chunk

    async def astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        with self._recording() as chunks:
            async with aclosing(self._model.astream(prompt)) as stream:
                async for chunk in stream:
                    chunks.append(chunk)
                    yield chunk

    @contextmanager
    def _recording(self) -> Iterator[list[Chunk]]:
        # A call takes its place as it starts, which is when a fake hands out replies.
        entry: dict[str, Any] = {}
        self._entries.append(entry)
        chunks: list[Chunk] = []
        failure = None
        try:
            yield chunks
        except Exception as error:
            failure = error
            raise
        finally:
            with self._lock:
                entry.update(_entry(chunks, failure))
                self._save()

    def _save(self) -> None:
        script = {"version": 1, "replies": [entry for entry in self._entries if entry]}
        is_json = self._path.suffix.lower() == ".json"
        text = json.dumps(script, ensure_ascii=False, indent=2) + "\n" if is_json else _yaml(script)
        draft = self._path.with_name(f".{self._path.name}.new")
        draft.write_text(text, encoding="utf-8")
        draft.replace(self._path)


def _entry(chunks: list[Chunk], failure: Exception | None) -> dict[str, Any]:
    pieces = [chunk.text for chunk in chunks if chunk.text]
    entry: dict[str, Any] = {"chunks": pieces} if pieces[1:] else {"text": "".join(pieces)}
    if isinstance(failure, ModelError) and not pieces and 400 <= (failure.status or 0) <= 599:
        details = {"code": failure.code, "retry_after": failure.retry_after}
        return {"failure": failure.status} | {k: v for k, v in details.items() if v is not None}
    response = Joiner(chunks).response()
    message = response.message
    if message.reasoning:
        entry["reasoning"] = message.reasoning
    if failure:
        # A fake gives recorded reasoning word by word, before the text.
        given = len(by_word(message.reasoning)) + len(pieces)
        entry = {"chunks": pieces} | entry if pieces else entry
        return entry | {"fail_after": given}
    if message.media or not is_usual(message.parts):
        entry = {"parts": list(map(_part, message.parts))}
    elif message.tool_calls:
        entry["tool_calls"] = [_part(call)["tool_call"] for call in message.tool_calls]
    if response.finish_reason not in (None, "tool_calls" if response.tool_calls else "stop"):
        entry["finish_reason"] = response.finish_reason
    return entry | {"usage": response.usage and response.usage.model_dump()}


def _part(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    if isinstance(part, Reasoning):
        return {"reasoning": part.text}
    if isinstance(part, Media):
        return {"media": media_as_json(part)}
    key = "tool_call" if isinstance(part, ToolCall) else "opaque"
    return {key: part.model_dump(mode="json", exclude_defaults=True)}


def _yaml(script: object) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    def text(dumper: Dumper, value: str) -> yaml.Node:
        # YAML would leave 1e5 or TRUE bare, and a script reads them as a number and a truth.
        style = None if re.fullmatch(r"[a-z_][a-z0-9_]*", value) else '"'
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    return yaml.dump(script, Dumper=Dumper, allow_unicode=True, sort_keys=False, width=100)
