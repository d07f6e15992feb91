"""Records a real model's replies as a script file."""

import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from pytest_advisors.engine._model import ChatModel, aclosing, checked_model, closing
from pytest_advisors.values._chunks import Chunk, as_chunks
from pytest_advisors.values._requests import Prompt, Response

__tracebackhide__ = True


class RecordingChatModel(ChatModel):
    """Passes calls to `model`, and writes its replies to a script that `fake_model.load` replays.

    Prompts and error messages, which may hold a key, stay out.

    Args:
        model: The real model.
        path: A YAML or JSON file. The first whole reply replaces one that is there.
    """

    def __init__(self, model: ChatModel, path: str | PathLike[str]) -> None:
        self._model = checked_model(model)
        self._path = Path(path)
        self._entries: list[dict[str, Any]] = []
        self._lock = threading.Lock()
        self._may_write = not self._path.exists()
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
        # It imports yaml, which a program that only lists our names must not.
        from pytest_advisors.fakes.files._script_writer import script_entry, write_script

        # A call takes its place as it starts, which is when a fake hands out replies.
        entry: dict[str, Any] = {}
        self._entries.append(entry)
        chunks: list[Chunk] = []
        failure: BaseException | None = None
        try:
            yield chunks
        except BaseException as error:
            # A reader that leaves, or is cancelled, after the last chunk has had it all.
            if isinstance(error, Exception) or not any(each.finish_reason for each in chunks):
                failure = error
            raise
        finally:
            with self._lock:
                entry.update(script_entry(chunks, failure))
                self._may_write = self._may_write or not failure
                if self._may_write:
                    write_script(self._path, [each for each in self._entries if each])
